//! What the agent has changed, as the journals have it: `yolo diff`, `yolo undo`, and the lines at a session's end.

mod changes;
mod checkpoint;
pub mod diff;
pub mod retention;
pub mod summary;
pub mod undo;
mod undo_facts;

pub use changes::Past;
