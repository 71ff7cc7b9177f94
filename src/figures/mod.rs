//! The one way from records to results. The run judges by these, and every screen and report shows them.
//!
//! A [`segment`]'s records add up to its figures, a [`step`]'s segments to the step's, and a load's [`repeats`] to those
//! that are quoted. [`shortfall`] says whether a load was carried, and [`identity`] whether two loads are the same.
//! [`gathered`] brings together those that are.

mod followed;
mod gathered;
mod identity;
mod repeats;
mod segment;
mod shortfall;
mod step;

pub use followed::Followed;
pub use gathered::Gathered;
pub use identity::LoadIdentity;
pub use repeats::LoadFigures;
pub use segment::SegmentFigures;
pub use shortfall::{DEPTH_REACHED, MissedLoad, Shortfall};
pub use step::StepFigures;
