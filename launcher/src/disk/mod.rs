//! What takes space on the user's disk, and how that is bounded. What can be made again is dropped once it has long been
//! unused. What may be the only copy of someone's work is only ever listed.

pub mod homes;
mod inventory;
mod tidy;

pub use inventory::{Item, Thing, inventory};
pub use tidy::{drop_item, tidy};
