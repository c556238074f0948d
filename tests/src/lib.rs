//! A small internet in namespaces, for yolo's tests and benchmarks. It needs root, and has no route out.
//!
//! A `Bed` moves its thread into new network and mount namespaces, so all that the test starts is there too. The
//! bed is at once the user's machine, their LAN and the internet; a `Sandbox` or an `Engine` hangs off it.

pub mod anthropic;
mod assertions;
mod bed;
pub mod clouds;
pub mod cluster;
mod containers;
mod docker;
mod engine;
pub mod first_release;
pub mod git;
pub mod github;
pub mod gitlab;
pub mod go;
mod kind;
mod line;
mod negation;
mod outage;
pub mod pki;
mod places;
mod process;
mod promises;
pub mod providers;
mod random_steps;
pub mod registry;
mod resolver;
mod sandbox;
mod storage;
pub mod subscription;
mod tap;
mod tmux;
mod turns;
pub mod web;

pub use assertions::*;
pub use bed::*;
pub use containers::Containers;
pub use docker::REMOTE_DOCKER;
pub use engine::{BASE_IMAGE, Engine, online};
pub use kind::Kind;
pub use line::Line;
pub use outage::Outage;
pub use places::*;
pub use process::{Background, Daemon, Ran, Run, binary, command, eventually, parts_in_arguments, sh};
pub use promises::Promises;
pub use sandbox::{Boot, Sandbox, Usage};
pub use tmux::Tmux;
pub use turns::take_turns;
