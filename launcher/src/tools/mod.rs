//! The toolchains that a project declares, and those under `[tools]`.

pub mod containers;
mod declared;
mod mirrors;
mod part;
mod subprojects;

pub use declared::{among, from_files, in_checkout, of_agent, request, with_policy};
pub use part::{key, layer_of_registries, part, store_mount};
