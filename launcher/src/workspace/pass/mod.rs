//! One pass: look at both sides, plan, judge, and carry the changes across. Nothing here waits for the copy while the
//! checkout is locked.

mod facts;
mod files;
mod objects;
mod offers;
mod state;
mod whole;

pub use facts::reserve_branches;
pub use objects::{add_pack, is_partial, lacking, pack_with_index, receive_large_files, receive_pack, send_pack};
pub use state::{Lane, Moment, Session, Stage, Syncer};
