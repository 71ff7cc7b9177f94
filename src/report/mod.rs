//! A session's results, for people and for programs.
//!
//! Each form reads a timeline: [`text`] for a terminal, [`json`] and [`csv`] for programs, and [`html`] for a
//! browser. [`compare`] matches the loads of several targets for all of them.

mod compare;
pub mod csv;
pub mod html;
pub mod json;
pub mod live;
pub mod text;
