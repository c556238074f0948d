//! A file for each command. Each takes its arguments, prints its text, and returns its exit status.

pub mod attach;
pub mod claude;
pub mod clean;
pub mod create;
pub mod delete;
pub mod diff;
pub mod doctor;
mod each_branch;
pub mod exec;
pub mod fetch;
pub mod grant;
pub mod list;
pub mod log;
pub mod login;
mod paths;
pub mod policy;
pub mod port_forward;
pub mod prompt;
pub mod pull;
pub mod review;
pub mod shell;
pub mod stop;
pub mod trust;
pub mod undo;
pub mod undo_list;
pub mod wait;
pub mod watch;
