//! The user's machine: its paths, files, programs, git and terminal.

pub mod bounded;
pub mod clipboard;
mod clipboard_replies;
pub mod company;
pub mod files;
pub mod git;
pub mod git_layout;
pub mod keyboard;
pub mod keys;
pub mod notification;
mod output;
mod paths;
pub mod program;
pub mod secrets;
pub mod terminal;
pub mod watchdog;
pub mod web;

pub use output::{
    OutputClosed, escape_json, json_line, one_line, page, pretty_json, print, progress, say, short_duration,
};
pub use paths::{Host, agent_ids, real_path, without_dots};
