//! Does for the agent what only the host can: it signs a commit, or installs a well-known tool.

use super::{install, signer::Signer};
use crate::{config::Config, link::Running};
use anyhow::{Context, Result};
use yolo_protocol::{Request, link::Favour};

pub struct Favours {
    config: Config,
    sandbox: Running,
    signer: Option<Signer>,
}

impl Favours {
    /// A session calls this before its agent starts, which could change who the repository takes the user for.
    pub fn new(config: &Config, sandbox: &Running) -> Result<Self> {
        let signer = config.settings.sign.then(|| Signer::of(config)).transpose()?;
        Ok(Self { config: config.for_tools(), sandbox: sandbox.clone(), signer })
    }

    pub fn grant(&self, favour: Favour) -> Result<String> {
        match favour {
            Favour::Install(package) => {
                install::on_demand(&self.config, &self.sandbox, &package).map(|()| String::new())
            }
            Favour::Sign(commit) => {
                let signer = self.signer.as_ref().context("commits are not signed here. To permit it: yolo --sign")?;
                let (signature, description) = signer.sign(&commit)?;
                self.sandbox.request(&Request::Signed(description)).map(|()| signature)
            }
        }
    }
}
