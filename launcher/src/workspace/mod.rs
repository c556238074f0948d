//! The user's files in a session: which the sandbox gets, and how the host is kept safe from what it does to them.
//! `life` puts the other modules together.

pub mod checkpoint;
pub mod covers;
pub mod guard;
pub mod life;
pub mod outside;
pub mod shares;
pub mod tree;
pub mod uncommitted;
