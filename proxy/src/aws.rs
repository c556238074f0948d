//! Signs a request to Bedrock with the user's AWS key, by Signature Version 4.

use crate::request::Request;
use anyhow::{Context, Result};
use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{self, SignableBody, SignableRequest, SigningSettings},
    sign::v4::SigningParams,
};
use hyper::header::{self, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use std::time::SystemTime;

pub struct Signer {
    /// The key's id, its secret and perhaps a session token, separated by spaces.
    pub key: SecretString,
    pub region: String,
}

impl Signer {
    pub fn sign(&self, request: &mut Request, body: &[u8]) -> Result<()> {
        let mut parts = self.key.expose_secret().split(' ');
        let (id, secret) = parts.next().zip(parts.next()).context("the AWS key has no secret")?;
        let identity = Credentials::new(id, secret, parts.next().map(str::to_owned), None, "yolo").into();
        let (host, url) = (request.host.to_string(), request.outgoing(())?.uri().to_string());

        let is_signed = |name: &HeaderName| {
            [header::HOST, header::CONTENT_TYPE].contains(name) || name.as_str().starts_with("x-amz")
        };
        let signed = request.headers.iter().filter(|(name, _)| is_signed(name));
        let signed = signed.map(|(name, value)| Ok((name.as_str(), value.to_str()?))).collect::<Result<Vec<_>>>()?;
        let signable =
            SignableRequest::new(request.method.as_str(), url, signed.into_iter(), SignableBody::Bytes(body))?;
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(region_of(&host).unwrap_or(&self.region))
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let (instructions, _) = http_request::sign(signable, &parameters.into())?.into_parts();
        for (name, value) in instructions.headers() {
            let mut value = HeaderValue::try_from(value)?;
            value.set_sensitive(true);
            request.headers.insert(HeaderName::try_from(name)?, value);
        }
        Ok(())
    }
}

/// The label that follows the service's, in a name of AWS's.
fn region_of(host: &str) -> Option<&str> {
    host.strip_suffix(".amazonaws.com")?.split('.').skip_while(|label| !label.starts_with("bedrock")).nth(1)
}
