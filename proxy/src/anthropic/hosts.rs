//! Which hosts serve the model: Anthropic's own, or a gateway or a cloud in their place.

use crate::request::Request;
pub use yolo_policy::ANTHROPIC_API as API;
use yolo_policy::{Api, Model, Policy};

pub const SIGN_IN: &str = "platform.claude.com";

/// The model's endpoints, if the request is for the user's gateway or cloud.
pub fn model_at<'a>(request: &Request, policy: &'a Policy) -> Option<&'a Model> {
    policy.credentials_for(request.name()?, request.port).find_map(|(_, credential)| credential.model.as_ref())
}

/// Whether the request is for Anthropic's API, or for a gateway to it.
pub fn takes_a_subscription(request: &Request, policy: &Policy) -> bool {
    request.is_for(API) || model_at(request, policy).is_some_and(|model| model.api == Api::Anthropic)
}
