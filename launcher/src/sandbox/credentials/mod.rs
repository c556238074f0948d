//! Keeps a sandbox's proxy supplied with the credentials that commands on the host print.

mod output;
mod runner;
mod supply;

pub use output::expiry_of_jwt;
pub use runner::{Attendance, Runner};
pub use supply::{Due, Supply, describe};
