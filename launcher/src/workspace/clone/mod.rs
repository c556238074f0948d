//! A branch sandbox's clone. The sync's server works on it, but the host keeps no tree of it, and runs one step at a time:
//! `fill` carries commits and files in, and `fetch` commits out. The host's git never opens the agent's repository.

mod end;
mod fetch;
mod fill;
#[cfg(test)]
mod tests;

pub use end::CloneEnd;
pub use fetch::Fetched;
pub use fill::starts_at_head;
