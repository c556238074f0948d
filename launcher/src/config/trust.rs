//! What comes with a repository, and so may be the agent's or a stranger's: `.yolo.toml` and the remotes. Each
//! counts as the user has trusted it.

use super::project_limits;
use crate::{
    host::{git, real_path, say},
    state::{
        Project,
        store::NewerVersion,
        trust::{Remotes, TrustRecord},
    },
};
use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use std::{collections::BTreeSet, path::Path};
use yolo_policy::{Content, Layer, List, Repository, SandboxTable, Workspace};
use yolo_protocol::policy_file;

pub const FILE: &str = ".yolo.toml";

/// A project's `.yolo.toml`, as it stands.
pub struct ProjectFile {
    pub layer: Layer,
    pub dockerfile: Option<String>,
    hash: String,
}

impl ProjectFile {
    pub fn read(project: &Project) -> Result<Option<Self>> {
        let Some((text, layer)) = read_policy(project)? else { return Ok(None) };
        project_limits::check_has_no_command(&layer)?;
        let dockerfile = layer.content.image.dockerfile.as_ref().map(|path| read_text(project, path)).transpose()?;
        let hash = format!("{:x}", Sha256::digest(serde_json::to_vec(&(text, &dockerfile))?));
        Ok(Some(Self { layer, dockerfile, hash }))
    }

    fn hash_and_limits(&self) -> (String, Content) {
        (self.hash.clone(), restrictions(self.layer.content.clone()))
    }
}

fn read_policy(project: &Project) -> Result<Option<(String, Layer)>> {
    if project.workspace.join(FILE).symlink_metadata().is_err() {
        return Ok(None);
    }
    let text = read_text(project, FILE)?;
    let layer = Layer::from_toml(FILE, &text)?;
    Ok(Some((text, layer)))
}

fn read_text(project: &Project, name: impl AsRef<Path>) -> Result<String> {
    let path = project.workspace.join(name);
    ensure!(
        path.is_file() && real_path(&path).starts_with(&project.workspace),
        "{path:?} is not a file in the project"
    );
    Ok(policy_file::read_text(&path)?.replace("\r\n", "\n"))
}

/// All of a policy file that restricts the agent.
fn restrictions(content: Content) -> Content {
    let Content { mut network, mut credentials, secrets, git, image: _, tools: _, sandbox, workspace, kubernetes: _ } =
        content;
    network.retain(|list, _| ![List::Allow, List::Passthrough, List::Storage].contains(list));
    credentials.values_mut().for_each(|credential| credential.writes = false);
    let SandboxTable { runtime, memory, cpus, ssh, host_login, containers, sign, .. } = sandbox;
    let [ssh, host_login, containers, sign] =
        [ssh, host_login, containers, sign].map(|switch| switch.filter(|is_on| !is_on));
    let sandbox = SandboxTable { runtime, memory, cpus, ssh, host_login, containers, sign, ..SandboxTable::default() };
    let mut limits = Content { network, credentials, sandbox, ..Content::default() };
    limits.secrets.patterns = secrets.patterns;
    limits.workspace = Workspace { shared: Vec::new(), ..workspace };
    limits.git.hosts = git.hosts;
    limits.git.branches = git.branches;
    limits.git.pre_push = git.pre_push;
    limits
}

/// What counts of a project's file and remotes.
pub(super) struct Trusted {
    pub layers: Vec<Layer>,
    pub dockerfile: Option<String>,
    pub remotes: Remotes,
}

impl Trusted {
    /// The first run in a project makes its record.
    pub fn read(project: &Project, dry_run: bool) -> Result<Self> {
        let (stored, remotes) = (TrustRecord::load(project)?, current_remotes(project));
        // A repository inside another project may be that project's agent's work.
        let mut first_remotes = if project.enclosing.is_empty() { remotes.clone() } else { Remotes::default() };
        // A stranger's archive can name both another repository of the user's, and a remote to send that to.
        if !project.git_places.granted.is_empty() {
            first_remotes.push.clear();
        }
        // It can also have a remote for each: one that the user's token reads, and one that it writes to.
        let is_pushed_to = |url: &String| {
            let repository = |url: &String| Repository::try_from(url.clone()).ok();
            first_remotes.push.iter().any(|pushed| repository(pushed) == repository(url))
        };
        let unread = Vec::from_iter(
            first_remotes.fetch.iter().filter(|url| !first_remotes.push.is_empty() && !is_pushed_to(url)).cloned(),
        );
        first_remotes.fetch.retain(|url| !unread.contains(url));
        if let Some(url) = unread.first().filter(|_| stored.is_none()) {
            say(&format!(
                "the agent reads {url} without your token, since it pushes elsewhere. To let it have that: yolo trust"
            ));
        }
        let mut record = stored.clone().unwrap_or(TrustRecord { remotes: first_remotes, ..TrustRecord::default() });
        if !remotes.push.iter().all(|url| record.remotes.push.contains(url)) {
            say("this project's push remote is new, and the agent can't push to it. To let it: yolo trust");
        }
        let (file, closings) = match record.policies.is_empty() {
            true => (None, closings_of_untrusted_file(project)?),
            false => (trusted_file(&record, project)?, None),
        };
        let is_newly_in_use = file.as_ref().is_some_and(|file| !record.limits.contains_key(&file.hash));
        if (stored.is_none() || is_newly_in_use) && !dry_run && project.scratch.is_none() {
            let lock = TrustRecord::lock(project)?;
            record = TrustRecord::load(project)?.unwrap_or(record);
            record.limits.extend(file.iter().map(ProjectFile::hash_and_limits));
            record.save(project, &lock)?;
        }
        record.limits.retain(|hash, _| file.as_ref().is_none_or(|file| file.hash != *hash));
        let limits =
            record.limits.into_values().map(|content| Layer { source: format!("{FILE}, as you trusted it"), content });
        let (layer, dockerfile) = file.map_or((None, None), |file| (Some(file.layer), file.dockerfile));
        let mut layers = Vec::from_iter(closings);
        layers.extend(hosts_of(&remotes));
        for around in project.enclosing.iter().filter(|around| around.shared_state != project.shared_state) {
            let its_limits = TrustRecord::load(around)?.unwrap_or_default().limits.into_values();
            layers.extend(
                its_limits.map(|content| Layer { source: format!("the {FILE} of a project around this one"), content }),
            );
        }
        layers.extend(with_strictest_settings(layer.into_iter().chain(limits).collect())?);
        Ok(Self { layers, dockerfile, remotes: record.remotes })
    }
}

/// Of the versions of one file, none outranks another, since the agent can choose which is there.
fn with_strictest_settings(mut versions: Vec<Layer>) -> Result<Vec<Layer>> {
    let tables = || versions.iter().map(|layer| &layer.content.sandbox);
    let runtimes: BTreeSet<_> = tables().filter_map(|table| table.runtime.as_ref()).collect();
    ensure!(
        runtimes.len() <= 1,
        "the versions of {FILE} that you have trusted name different runtimes. Run: yolo trust"
    );
    let memory = tables().filter_map(|table| table.memory).min_by_key(|memory| memory.mebibytes);
    let cpus = tables().filter_map(|table| table.cpus).min_by(|one, other| one.0.total_cmp(&other.0));
    if let Some(last) = versions.last_mut() {
        (last.content.sandbox.memory, last.content.sandbox.cpus) = (memory, cpus);
    }
    Ok(versions)
}

fn trusted_file(record: &TrustRecord, project: &Project) -> Result<Option<ProjectFile>> {
    match ProjectFile::read(project) {
        Ok(None) => Ok(None),
        Ok(Some(file)) if record.policies.contains(&file.hash) => Ok(Some(file)),
        _ => bail!("this project's {FILE} has changed since you trusted it. To see it: yolo trust"),
    }
}

/// A credential for one of these makes no write but a push, whether or not its remote is trusted.
fn hosts_of(remotes: &Remotes) -> Option<Layer> {
    let mut layer = Layer::empty("the hosts of the project's remotes");
    let repositories =
        remotes.fetch.iter().chain(&remotes.push).filter_map(|url| Repository::try_from(url.clone()).ok());
    layer.content.git.hosts = repositories.map(|repository| repository.host()).collect();
    Some(layer).filter(|layer| !layer.content.git.hosts.is_empty())
}

/// These two can open nothing, whoever has written them. A team's must hold from the first session in a new clone.
fn closings_of_untrusted_file(project: &Project) -> Result<Option<Layer>> {
    let advice = || format!("this project's {FILE} may hide a file or deny a host, so correct or remove it");
    let Some((_, Layer { mut content, .. })) = read_policy(project).with_context(advice)? else { return Ok(None) };
    say(&format!("this project's {FILE} is not trusted, so only its `hide` and `deny` count. To see it: yolo trust"));
    let denied = content.network.remove(&List::Deny).unwrap_or_default();
    let mut layer = Layer::of_list(&format!("{FILE}, which is not trusted"), List::Deny, denied);
    // A pattern with a `!` would take back one of the user's own.
    layer.content.workspace.hide =
        content.workspace.hide.into_iter().filter(|it| !it.trim_start().starts_with('!')).collect();
    Ok(Some(layer))
}

pub fn current_remotes(project: &Project) -> Remotes {
    if project.git.is_none() {
        return Remotes::default();
    }
    let clean = |urls: Vec<String>| urls.iter().filter_map(|url| git::without_credentials(url)).collect();
    let (fetch, push) = git::fetch_and_push_urls(&project.workspace);
    Remotes { push: clean(push), fetch: clean(fetch) }
}

/// Records that the user trusts `file` and `remotes`, which they have been shown.
pub fn record(project: &Project, file: Option<&ProjectFile>, remotes: Remotes) -> Result<()> {
    let lock = TrustRecord::lock(project)?;
    let mut policies = match TrustRecord::load(project) {
        Ok(record) => record.unwrap_or_default().policies,
        Err(error) if error.is::<NewerVersion>() => return Err(error),
        // This is the cure for a damaged record.
        Err(_) => Default::default(),
    };
    policies.extend(file.map(|file| file.hash.clone()));
    let limits = file.map(ProjectFile::hash_and_limits).into_iter().collect();
    TrustRecord { policies, limits, remotes }.save(project, &lock)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restrictions_have_all_that_limits_the_agent_and_nothing_that_opens_the_host() {
        let file = "network = { allow = ['a.example'], read_only = ['b.example'], deny = ['c.example'] }
                    secrets = { patterns = ['corp'], waive = ['00'] }
                    git = { repositories = ['team/name'], branches = ['fix'], allow_push = ['main'] }
                    sandbox = { runtime = 'vm', memory = '1g', mounts = ['/data'], ssh = true, allow = ['*'], setup = 'x' }";
        let content = restrictions(Layer::from_toml("", file).unwrap().content);
        let keys: Vec<_> = Layer { source: String::new(), content }.lines().into_iter().map(|(key, _)| key).collect();
        assert_eq!(keys, ["read_only", "deny", "secret", "branches", "runtime", "memory"]);
    }
}
