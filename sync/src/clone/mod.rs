//! What the server does for a branch sandbox, whose copy is a clone that the host fills once and then only asks about.
//!
//! `task` has what the host can ask. `survey` finds all that exists only in the sandbox, with the help of `commits` and
//! `work_tree`.

mod commits;
mod survey;
mod task;
mod work_tree;

pub use commits::{Commits, MOST_TIPS, Tip};
pub use survey::{Paths, Survey};
pub use task::Task;
