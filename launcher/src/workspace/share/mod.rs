//! One directory of the host's that the sandbox has a copy of, with its three trees. The host's tree is the side's index.
//! The other two are kept only where they differ from that, so a pass takes no longer in a larger project.

mod look;
mod masks;
mod record;
mod report;
mod rules;
mod trees;

pub use rules::Rules;
pub use trees::Share;
