//! The hosts that serve the model: Anthropic's own, or a gateway or a cloud in their place.

use crate::request::Request;
use yolo_policy::{Model, Policy};

pub const SIGN_IN: &str = "platform.claude.com";

/// One of Anthropic's own hosts.
#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Api,
    SignIn,
}

/// The model's endpoints, if the request is for the user's gateway or cloud.
pub fn gateway_for<'a>(request: &Request, policy: &'a Policy) -> Option<&'a Model> {
    policy.credentials_for(request.name()?, request.port).find_map(|(_, credential)| credential.model.as_ref())
}
