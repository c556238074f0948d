//! Where a sandbox is, and whose. That is stored with it, so it is still found after the user has changed context.

use super::{
    kubectl::{self, Kubectl},
    owner,
};
use crate::{
    host::{Host, git, program, real_path},
    state::{
        places::Projects,
        store::{self, Stored},
    },
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::{env, path::Path};
use yolo_policy::Kubernetes as Settings;
use yolo_protocol::{policy_file, variables};

const FILE: &str = "cluster.json";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    #[serde(flatten)]
    pub kubectl: Kubectl,
    /// Its address, and a digest of its CA. Local clusters often have the same address.
    server: String,
    /// A digest of the user's name, since a label can't hold every name.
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

/// A kubeconfig names programs to run and the server that gets the keys, so it must be out of every agent's reach.
pub fn check_kubeconfig(host: &Host) -> Result<()> {
    let (list, projects) = (env::var_os("KUBECONFIG").unwrap_or_default(), Projects::new(&host.state));
    for file in env::split_paths(&list).filter(|file| !file.as_os_str().is_empty()) {
        ensure!(file.is_absolute(), "KUBECONFIG has {file:?}. Write its whole path");
        let is_in_a_project =
            file.ancestors().any(|part| real_path(part).ancestors().any(|path| projects.is_known(path)));
        ensure!(
            !is_in_a_project,
            "KUBECONFIG has {file:?}, which is in a project, where an agent can change it. Move it to ~/.kube"
        );
    }
    Ok(())
}

/// The context and namespace that `settings` name, or else kubectl's own, and the server that they lead to.
pub fn context(settings: &Settings) -> Result<(Kubectl, String)> {
    let mut view = kubectl::bare();
    view.args(["config", "view", "--minify", "--flatten", "--output=json"]);
    view.args(settings.context.iter().map(|name| format!("--context={name}")));
    let view = kubectl::ask(&mut view, b"").context("can't find your cluster in kubectl's configuration")?;
    let view: Value = serde_json::from_str(&view)?;
    let text = |path: &str| view.pointer(path).and_then(Value::as_str).map(str::to_owned);
    let namespace = settings.namespace.clone().or(text("/contexts/0/context/namespace"));
    let kubectl = Kubectl {
        context: text("/contexts/0/name").context("kubectl has no current context")?,
        namespace: namespace.unwrap_or("default".to_owned()),
    };
    let [address, authority] = ["server", "certificate-authority-data"]
        .map(|key| text(&format!("/clusters/0/cluster/{key}")).unwrap_or_default());
    Ok((kubectl, format!("{address} (CA {:.16x})", Sha256::digest(authority))))
}

impl Place {
    pub fn for_new(settings: &Settings) -> Result<Self> {
        let (kubectl, server) = context(settings)?;
        let email = || {
            let email = program::ask(git::command("/".as_ref()).args(["config", "user.email"])).ok()?;
            Some(email.trim().to_owned()).filter(|email| !email.is_empty())
        };
        let user = match &settings.owner {
            Some(owner) => owner.trim().to_owned(),
            None => owner::name(&kubectl.json(&["auth", "whoami"])?["status"]["userInfo"], email)?,
        };
        Ok(Self { kubectl, server, owner: format!("{:.32x}", Sha256::digest(user)) })
    }

    pub fn of(sandbox: &Path) -> Result<Option<Self>> {
        store::load(&sandbox.join(FILE))
    }

    pub fn save(&self, sandbox: &Path) -> Result<()> {
        store::save(&sandbox.join(FILE), self)
    }

    /// Its context may have any name.
    pub fn location(&self) -> String {
        format!("{} at {}", self.kubectl.namespace, self.server)
    }

    /// Two kubeconfigs may have contexts of one name. A sandbox must not be taken for gone because the other is in use.
    pub fn check_server(&self) -> Result<()> {
        let (_, now) = context(&Settings { context: Some(self.kubectl.context.clone()), ..Settings::default() })?;
        let Self { kubectl: Kubectl { context, .. }, server, .. } = self;
        ensure!(
            now == *server,
            "the context {context:?} now leads to {now}, but the sandbox is on {server}. Check KUBECONFIG. If the cluster has moved, run: yolo list"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_place_is_read_and_written_with_the_same_keys() {
        let sandbox = tempfile::tempdir().unwrap();
        let stored = serde_json::json!({ "context": "a", "namespace": "b", "server": "c", "owner": "d", "version": 1 });
        store::write(&sandbox.path().join(FILE), stored.to_string().as_bytes()).unwrap();
        Place::of(sandbox.path()).unwrap().unwrap().save(sandbox.path()).unwrap();
        assert_eq!(crate::host::files::read_json(&sandbox.path().join(FILE)).unwrap(), Some(stored));
    }
}
