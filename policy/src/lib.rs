//! What a sandbox may do: entries, the layers that list them, and the decisions that follow. It does no I/O.
#![forbid(unsafe_code)]

mod address;
mod change;
mod closed;
mod destination;
mod domain;
mod entry;
mod error;
mod explain;
mod git;
mod git_rules;
mod index;
mod kubernetes;
mod layer;
mod model;
mod policy;
mod refusal;
mod sandbox;
mod secret_scan;
mod tools;
mod variable;

pub use address::Site;
pub use change::Change;
pub use destination::Destination;
pub use domain::Domain;
pub use entry::{Entry, Target};
pub use error::Error;
pub use git::{GITHUB, Git, GitApi, Repository};
pub use index::Rule;
pub use kubernetes::Kubernetes;
pub use layer::{Content, Credential, Layer, List, Workspace};
pub use model::{ANTHROPIC_API, Api, BaseUrl, Endpoint, Model};
pub use policy::{Policy, Port};
pub use refusal::{Refusal, RefusalKind};
pub use sandbox::{Cpus, Memory, Publish, SandboxTable, Text};
pub use secret_scan::waiver_line;
pub use tools::{ToolName, ToolVersions};
pub use variable::Variable;
