//! Decides whether a change of the agent's may land. It reads the host's side, and writes nothing.
//!
//! `paths` gives each path its treatment, and `named` adds to the guarded ones. `history` knows the versions that the user
//! has had. `files` judges the work tree with those, and `commits` and `facts` apply the same rules to git.

mod commits;
mod facts;
mod files;
mod history;
mod ignored;
mod named;
mod operation;
mod paths;
mod settings;
mod verdict;

pub use commits::MOST_PATHS;
pub use history::known_commits;
pub use ignored::is_gitignore;
pub use verdict::{Judge, Verdict};
