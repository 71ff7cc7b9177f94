//! A session's results, for people and for programs.

mod compare;
pub mod csv;
pub mod html;
pub mod json;
pub mod text;
