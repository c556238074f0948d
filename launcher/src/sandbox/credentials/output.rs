//! Reads what a credential's command has printed, and works out when to run it again.

use crate::config::{HostCommand, Output};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use std::time::Duration;
use yolo_protocol::Secret;

/// A token that does not say when it expires may last only a minute.
const FOR_UNKNOWN_TOKENS: Duration = Duration::from_secs(30);
/// An AWS key with no expiry is a lasting one, unless another program writes new ones to the profile.
const FOR_UNKNOWN_AWS_KEYS: Duration = Duration::from_secs(120);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// Returns the value, and how long to wait before the next run. No error quotes `text`, which may be a secret.
pub fn read(command: &HostCommand, text: &str, now: Timestamp) -> Result<(Secret, Duration)> {
    let json = || serde_json::from_str::<Value>(text).ok();
    let (value, expiry) = match command.output {
        Output::Token => (text.trim().to_owned(), expiry_of_jwt(text.trim())),
        Output::Aws => json().as_ref().and_then(aws_key).context("it printed no JSON with an AWS key")?,
        Output::Azure => json().as_ref().and_then(azure_token).context("it printed no JSON with an accessToken")?,
    };
    let value = Secret::from(value.as_str());
    ensure!(!value.is_empty(), "it printed nothing");
    ensure!(value.fits_in_a_header(), "it printed more than one line, or a character that no header can carry");
    ensure!(expiry.is_none_or(|expiry| expiry > now), "what it printed has expired");

    // Some commands print the same value until shortly before it expires, so each wait is half of what is left.
    let half_left = expiry.map(|expiry| expiry.duration_since(now).unsigned_abs() / 2);
    let unknown = if command.output == Output::Aws { FOR_UNKNOWN_AWS_KEYS } else { FOR_UNKNOWN_TOKENS };
    let wait = half_left.into_iter().chain(command.refresh).min().unwrap_or(unknown);
    Ok((value, wait.max(SHORTEST_WAIT)))
}

/// Whether `text` has a temporary AWS key, and does not say when that expires. Tools such as saml2aws leave those.
pub fn may_have_expired(text: &str) -> bool {
    let key = serde_json::from_str(text).ok().as_ref().and_then(aws_key);
    key.is_some_and(|(value, expiry)| value.split(' ').count() == 3 && expiry.is_none())
}

pub fn expiry_of_jwt(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? as i64).ok()
}

/// The value has the form that `yolo_policy::Model` describes.
fn aws_key(json: &Value) -> Option<(String, Option<Timestamp>)> {
    let key = json.get("Credentials").unwrap_or(json);
    let part = |name: &str| key[name].as_str().filter(|text| !text.is_empty());
    let parts: Vec<_> =
        [part("AccessKeyId")?, part("SecretAccessKey")?].into_iter().chain(part("SessionToken")).collect();
    Some((parts.join(" "), part("Expiration").and_then(|time| time.parse().ok())))
}

fn azure_token(json: &Value) -> Option<(String, Option<Timestamp>)> {
    let token = json["accessToken"].as_str()?;
    let expiry = json["expires_on"].as_i64().and_then(|second| Timestamp::from_second(second).ok());
    Some((token.to_owned(), expiry.or_else(|| expiry_of_jwt(token))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use secrecy::ExposeSecret;

    /// It is the first second of 1970.
    fn value_and_wait(output: Output, text: &str) -> Result<(String, u64)> {
        let (value, wait) = read(&HostCommand::program("NAME", "program", output), text, Timestamp::UNIX_EPOCH)?;
        Ok((value.expose_secret().to_owned(), wait.as_secs()))
    }

    #[test]
    fn command_runs_again_when_half_of_the_values_life_is_over() {
        let jwt = format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 20}"#));
        let key = r#"{"AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": "c", "Expiration": "1970-01-01T01:00:00+00:00"}"#;
        for (output, text, value, seconds) in [
            (Output::Token, "word\r\n", "word", 30),
            (Output::Token, &jwt, &jwt, 10),
            (Output::Aws, key, "a b c", 1800),
            (Output::Aws, r#"{"Credentials": {"AccessKeyId": "a", "SecretAccessKey": "b"}}"#, "a b", 120),
            (Output::Azure, r#"{"accessToken": "word", "expires_on": 100}"#, "word", 50),
        ] {
            assert_eq!(value_and_wait(output, text).unwrap(), (value.to_owned(), seconds));
        }
    }

    #[test]
    fn unusable_output_is_refused_without_being_quoted() {
        let expired = r#"{"accessToken": "word", "expires_on": 0}"#;
        for (output, text) in
            [(Output::Token, "\n"), (Output::Token, "word\nword"), (Output::Aws, "word"), (Output::Azure, expired)]
        {
            let error = value_and_wait(output, text).unwrap_err();
            assert!(!format!("{error:#}").contains("word"), "{error:#}");
        }
    }
}
