//! A reader for each file that `files.rs` lists.

pub mod dotnet;
pub mod go;
pub mod java;
pub mod managers;
pub mod native;
pub mod node;
pub mod php;
pub mod python;
pub mod ruby;
pub mod rust;

mod browsers;
mod jdk;
mod pin;
