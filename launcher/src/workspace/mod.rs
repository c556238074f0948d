//! The user's files in a session. The agent works on a copy, and each of its changes is judged before it lands.
//!
//! Read from the bottom up. `patterns`, `table`, `mask` and `links` say what a path is. A `share` is one directory with
//! its three trees. `judge` decides what may land, and `land` writes that and its journal. A `pass` does all of this once,
//! and `live` whenever something happens. `start` comes before the sandbox, and `past` and `review` after it.
//! A branch sandbox gets the same steps one at a time, from `clone`.

pub mod clone;
mod copy_end;
pub mod describe;
pub mod earlier;
mod filters;
mod judge;
mod kept_refs;
mod land;
pub mod leftovers;
mod links;
pub mod live;
pub mod mask;
pub mod outside;
mod pass;
pub mod past;
mod patterns;
pub mod places;
mod private;
pub mod review;
mod revisions;
#[cfg(any(test, feature = "fuzz"))]
pub mod rig;
mod share;
pub mod start;
mod table;
#[cfg(test)]
mod tests;
pub mod trial;
pub mod uncommitted;
