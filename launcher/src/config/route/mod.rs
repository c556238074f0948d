//! The way to the model: Anthropic, a gateway or a cloud. It is a pure function of what the host's Claude Code would
//! read, and ends in ordinary credentials, each with its hosts and its source.

mod choose;
mod clouds;
mod inputs;
#[cfg(test)]
mod tests;
mod way;

pub use choose::{HELPER, choose};
pub use inputs::{Inputs, decides_route, is_for_the_model};
pub use way::{KEYS, Route};
