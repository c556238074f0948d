//! The directory and record of each branch sandbox, in `branches/`.

use super::{
    runs,
    store::{self, Lock, Stored},
};
use crate::host::{Host, files};
use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::PathBuf;
use yolo_policy::SandboxTable;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BranchRecord {
    pub branch: String,
    /// The clone's `origin`, if it has one.
    pub remote: Option<String>,
    /// The name of the project that it was created in, if any. It has that project's policy.
    pub project: Option<String>,
    /// Where that project was then.
    pub workspace: Option<PathBuf>,
    pub runtime: String,
    /// In seconds since 1970.
    pub created: i64,
    /// The flags of `yolo create`.
    pub flags: SandboxTable,
    pub incognito: bool,
    /// The dotenv files that it got from the project. The proxy holds the credentials that they have there.
    #[serde(default)]
    pub dotenv: Vec<PathBuf>,
}

impl Stored for BranchRecord {
    const VERSION: u64 = 3;

    fn migrate(version: u64, fields: &mut Map<String, Value>) {
        if version == 1 {
            return runs::add_project_name(fields);
        }
        // Version 2 had the flags in a form of their own.
        let Some(old) = fields.get("flags").cloned() else { return };
        let list = |key: &str| old[key].as_array().cloned().unwrap_or_default();
        let (passed, given): (Vec<_>, Vec<_>) = list("variables").into_iter().partition(|pair| pair[1].is_null());
        let env: Map<_, _> =
            given.iter().filter_map(|pair| Some((pair[0].as_str()?.to_owned(), pair[1].clone()))).collect();
        let mounts: Vec<_> =
            list("mounts").iter().filter_map(|pair| Some(format!("{}:ro", pair[0].as_str()?))).collect();
        let flags = json!({
            "allow": list("allow"), "allow_push": list("allow_push"), "env": env, "mounts": mounts, "cpus": old["cpus"],
            "pass_env": passed.iter().map(|pair| pair[0].clone()).collect::<Value>(),
            "memory": old["mebibytes"].as_u64().map(|size| format!("{size}m")),
        });
        fields.insert("flags".to_owned(), flags);
        fields.insert("incognito".to_owned(), (old["incognito"] == true).into());
    }
}

#[derive(Clone)]
pub struct BranchDirectory {
    /// The sandbox has this name too.
    pub name: String,
    pub path: PathBuf,
}

impl BranchDirectory {
    pub fn named(host: &Host, name: &str) -> Self {
        Self { name: name.to_owned(), path: host.state.join("branches").join(name) }
    }

    /// Every branch sandbox, with its record or the reason why that is damaged.
    pub fn all(host: &Host) -> Vec<(Self, Result<BranchRecord>)> {
        let with_record = |path: PathBuf| {
            let directory = Self::named(host, path.file_name().filter(|_| path.is_dir())?.to_str()?);
            let missing =
                || directory.disk().exists().then(|| Err(anyhow!("{:?} is missing", directory.record_file())));
            let record = store::load(&directory.record_file()).transpose().or_else(missing)?;
            Some((directory, record))
        };
        files::children(&host.state.join("branches")).into_iter().filter_map(with_record).collect()
    }

    /// Whoever adds a sandbox holds this, so that no two get the same branch.
    pub fn lock_all(host: &Host) -> Result<Lock> {
        Lock::wait(&host.state.join("branches.lock"))
    }

    /// Whoever starts, stops or moves the sandbox holds this. Returns `None` if the sandbox has been deleted.
    pub fn lock(&self) -> Result<Option<Lock>> {
        let lock = self.path.is_dir().then(|| Lock::wait(&self.path)).transpose()?;
        Ok(lock.filter(|_| self.path.is_dir()))
    }

    pub fn save(&self, record: &BranchRecord) -> Result<()> {
        store::save(&self.record_file(), record)
    }

    pub fn load(&self) -> Result<BranchRecord> {
        store::load(&self.record_file())?.with_context(|| format!("{:?} is missing", self.record_file()))
    }

    pub fn is_on_record(&self) -> bool {
        self.record_file().exists()
    }

    /// Records that another machine has made the sandbox.
    pub fn mark_as_adopted(&self) -> Result<()> {
        store::write(&self.path.join("adopted"), b"made on another machine\n")
    }

    /// This file is there once a sandbox from another machine is owed the denies that were saved here.
    pub fn saved_denies_mark(&self) -> PathBuf {
        self.path.join("has-saved-denies")
    }

    pub fn is_adopted(&self) -> bool {
        self.path.join("adopted").exists()
    }

    /// It has the agent's home with the clone, and the log; unless the runtime has a place of its own for those.
    pub fn disk(&self) -> PathBuf {
        self.path.join("disk")
    }

    /// This file is there while the sandbox is being created or deleted.
    pub fn unfinished_mark(&self) -> PathBuf {
        self.path.join("unfinished")
    }

    pub fn tools_file(&self) -> PathBuf {
        self.path.join("tools.json")
    }

    fn record_file(&self) -> PathBuf {
        self.path.join("branch.json")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn record_of_the_first_release_opens_whole() {
        let stored = json!({
            "name": "yolo-0123456789ab", "branch": "fix", "remote": "https://github.com/team/name", "workspace": "/work",
            "runtime": "podman", "created": 1798711200,
            "flags": {
                "runtime": "podman", "allow": ["example.com"], "allow_push": ["main"], "variables": [["A", "1"], ["B", null]],
                "mounts": [["/data:rw", false]], "mebibytes": 4096, "cpus": 2.0,
                "ssh": false, "host_login": false, "incognito": true, "dry_run": false
            }
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, stored.to_string()).unwrap();
        let flags = json!({
            "allow": ["example.com"], "allow_push": ["main"], "env": { "A": "1" }, "pass_env": ["B"],
            "mounts": ["/data:rw:ro"], "memory": "4g", "cpus": 2,
        });
        let expected = BranchRecord {
            dotenv: Vec::new(),
            branch: "fix".into(),
            remote: Some("https://github.com/team/name".into()),
            project: Some(super::super::places::name_for_path("/work".as_ref())),
            workspace: Some("/work".into()),
            runtime: "podman".into(),
            created: 1798711200,
            flags: serde_json::from_value(flags).unwrap(),
            incognito: true,
        };
        assert_eq!(store::load(file.path()).unwrap(), Some(expected));
    }
}
