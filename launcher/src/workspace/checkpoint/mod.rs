//! How the files were before each session, kept where no agent can reach. `diff` and `undo` are views of that.

pub mod contents;
pub mod diff;
pub mod git_view;
pub mod retention;
pub mod saves;
pub mod session;
pub mod summary;
#[cfg(test)]
mod tests;
pub mod undo;
