//! Where a sandbox is, and whose. That is stored with it, so it is still found after the user has changed context.

use super::kubectl::{self, Kubectl};
use crate::{
    host::Host,
    state::{
        branches::BranchDirectory,
        store::{self, Stored},
    },
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use yolo_policy::Kubernetes as Settings;
use yolo_protocol::{policy_file, variables};

const FILE: &str = "cluster.json";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub context: String,
    pub namespace: String,
    server: String,
    /// A digest of the name by which the cluster knows the user, since a label can't hold every name.
    pub owner: String,
}

impl Stored for Place {
    const VERSION: u64 = 1;
}

/// `[kubernetes]` decides where the user's keys go, so a project's file has no say in it.
pub fn users_settings(host: &Host) -> Result<Settings> {
    let own = Some(host.config.join("config.toml")).filter(|file| file.symlink_metadata().is_ok());
    let mut files = own.into_iter().chain(variables::get(variables::POLICY).map(Into::into));
    files.try_fold(Settings::default(), |earlier, file| Ok(policy_file::read(&file)?.content.kubernetes.or(earlier)))
}

/// The context and namespace that `settings` name, or else kubectl's own, and the server that they lead to.
pub fn context(settings: &Settings) -> Result<(Kubectl, String)> {
    let mut view = kubectl::bare();
    view.args(["config", "view", "--minify", "--output=json"]);
    view.args(settings.context.iter().map(|name| format!("--context={name}")));
    let view = kubectl::ask(&mut view, b"").context("can't find your cluster in kubectl's configuration")?;
    let view: Value = serde_json::from_str(&view)?;
    let text = |path: &str| view.pointer(path).and_then(Value::as_str).map(str::to_owned);
    let namespace = settings.namespace.clone().or(text("/contexts/0/context/namespace"));
    let kubectl = Kubectl {
        context: text("/contexts/0/name").context("kubectl has no current context")?,
        namespace: namespace.unwrap_or("default".to_owned()),
    };
    Ok((kubectl, text("/clusters/0/cluster/server").unwrap_or_default()))
}

impl Place {
    pub fn for_new(settings: &Settings) -> Result<Self> {
        let (kubectl, server) = context(settings)?;
        let review = kubectl.json(&["auth", "whoami"])?;
        let user = review["status"]["userInfo"]["username"].as_str().context("the cluster does not say who you are")?;
        let Kubectl { context, namespace } = kubectl;
        Ok(Self { context, namespace, server, owner: format!("{:.32x}", Sha256::digest(user)) })
    }

    pub fn of(branch: &BranchDirectory) -> Result<Option<Self>> {
        store::load(&branch.path.join(FILE))
    }

    pub fn save(&self, branch: &BranchDirectory) -> Result<()> {
        store::save(&branch.path.join(FILE), self)
    }

    pub fn kubectl(&self) -> Kubectl {
        Kubectl { context: self.context.clone(), namespace: self.namespace.clone() }
    }

    /// Two kubeconfigs may have contexts of one name. A sandbox must not be taken for gone because the other is in use.
    pub fn check_server(&self) -> Result<()> {
        let (_, now) = context(&Settings { context: Some(self.context.clone()), ..Settings::default() })?;
        let Self { context, server, .. } = self;
        ensure!(
            now == *server,
            "the context {context:?} now leads to {now}, but the sandbox is on {server}. Check KUBECONFIG"
        );
        Ok(())
    }
}
