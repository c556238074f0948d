//! The part of a subscription's login that a sandbox gets.

use crate::Secret;
use serde::{Deserialize, Serialize};

/// Where `yolo-init` puts the login for Claude Code. The directory is in memory, and the agent can't change it.
pub const DIRECTORY: &str = "/dev/shm/.yolo-login";

/// What a sandbox has to do with the user's subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum LoginMode {
    #[default]
    None,
    /// The launcher hands it each access token.
    TakesTokens,
    /// It has no agent, and is there for Claude Code to sign in or refresh its login.
    SignsIn,
}

/// These fields of Claude Code's own record, and no others: the refresh token is not among them. It has no `Debug`, so
/// that it is not printed by mistake.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub access_token: Secret,
    /// In milliseconds since 1970.
    pub expires_at: Option<i64>,
    #[serde(default)]
    pub scopes: Vec<String>,
    pub subscription_type: Option<String>,
    pub rate_limit_tier: Option<String>,
}

/// The format of Claude Code's `.credentials.json`.
#[derive(Serialize, Deserialize)]
pub struct CredentialsFile {
    #[serde(rename = "claudeAiOauth")]
    pub login: Login,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn access_token_is_written_back_and_the_refresh_token_is_not() {
        let text = r#"{"claudeAiOauth": {"accessToken": "short-lived", "refreshToken": "lasting"}}"#;
        let written = serde_json::to_value(serde_json::from_str::<CredentialsFile>(text).unwrap()).unwrap();
        assert_eq!(written["claudeAiOauth"]["accessToken"], "short-lived");
        assert_eq!(written["claudeAiOauth"].get("refreshToken"), None);
    }
}
