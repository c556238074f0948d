//! Finds secrets in data that is about to leave a sandbox. `tokens` and `shapes` say what a secret looks like, and
//! `stream` decodes and decompresses the data. `mask` and `settings` keep the user's secrets from entering one.
//! This crate does no I/O.
#![forbid(unsafe_code)]

mod archive;
mod decode;
mod decompress;
pub mod dotenv;
mod finding;
mod home;
mod kind;
mod lookalikes;
mod markers;
pub mod mask;
pub mod names;
mod plain;
mod runs;
mod scanner;
mod settings;
mod shapes;
mod stream;
mod tokens;

pub use finding::{Finding, MAX_MATCHES, Match};
pub use home::Place;
pub use kind::Kind;
pub use scanner::{Pattern, Scanner};
pub use settings::{has_secret, may_be_secret, without_secrets};
pub use shapes::kinds_allowed_at;
pub use stream::Scan;
pub use tokens::{TOKENS, Token};
