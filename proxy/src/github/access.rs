//! What the rules for REST and for GraphQL have in common: the hosts, the access that a request needs, and refusals.

use serde_json::Value;
use yolo_policy::Refusal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    /// It serves git, LFS and the web pages.
    Web,
    /// It serves REST and GraphQL.
    Api,
}

/// What a request would do.
#[derive(Default, PartialEq)]
pub struct Access {
    pub writes: bool,
    /// The request may have the token if all of these are in listed repositories, and `out_of_scope` is `None`.
    pub subjects: Vec<Subject>,
    /// The part of the request that reaches outside any one repository, in words for the refusal.
    pub out_of_scope: Option<String>,
    /// Whether it reads no more than a repository's summary. That may have the token for any public repository.
    pub is_summary: bool,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    /// A repository's `OWNER/NAME`.
    Named(String),
    /// A GraphQL id, of a repository or of something in one.
    Node(String),
    /// A repository's numeric id, which GitHub uses in links to further pages.
    Number(String),
}

pub fn forbidden_write(what: &str) -> Refusal {
    Refusal::with(
        format!(
            "on GitHub the agent may open and edit pull requests and issues, comment and label, and {what} is none of those"
        ),
        "do it yourself, outside the sandbox",
    )
}

/// Refuses an approval. A review with no event is a draft, which is allowed.
pub fn check_review(event: &Value) -> Result<(), Refusal> {
    let is_allowed = event.is_null() || event == "COMMENT" || event == "REQUEST_CHANGES";
    if is_allowed { Ok(()) } else { Err(forbidden_write("an approval")) }
}
