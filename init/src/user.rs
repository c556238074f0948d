//! The agent's user. The image is built for no particular uid, so an unknown one is added to `/etc/passwd` and
//! `/etc/group` here, and a known one gets its real home there.

use crate::paths::RUN_DIRECTORY;
use anyhow::{Context, Result, ensure};
use nix::unistd::{self, Gid, Uid};
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::lchown,
    path::{Path, PathBuf},
};
use yolo_protocol::variables;

/// The uids of the guards, the link and the spawner, which the agent can't have. They are within the 65,536 ids of a rootless engine.
pub const GATE_UID: u32 = 65001;
pub const PROXY_UID: u32 = 65002;
pub const LINK_UID: u32 = 65003;
pub const SPAWNER_UID: u32 = 65004;
pub const RESERVED_IDS: [u32; 4] = [GATE_UID, PROXY_UID, LINK_UID, SPAWNER_UID];

const NEW_NAME: &str = "agent";

#[derive(Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: PathBuf,
}

impl User {
    /// The user that `YOLO_USER` names, living in `home` if that is given.
    pub fn prepare(home: Option<&Path>) -> Result<Self> {
        let text = variables::get(variables::USER).unwrap_or_else(|| "node".to_owned());
        let (uid, gid) = ids(&text).with_context(|| format!("{}: can't use {text:?}", variables::USER))?;
        let known = unistd::User::from_uid(uid)?;
        let fallback_home = Path::new(RUN_DIRECTORY).join("home");
        let user = Self {
            name: known.as_ref().map_or(NEW_NAME, |known| &known.name).to_owned(),
            uid: uid.as_raw(),
            gid: gid.as_raw(),
            home: home
                .or(known.as_ref().map(|known| &*known.dir).filter(|dir| dir.is_dir()))
                .unwrap_or(&fallback_home)
                .into(),
        };
        if fs::create_dir(&user.home).is_ok() {
            lchown(&user.home, Some(user.uid), Some(user.gid))?;
        }
        let listed_home = user.home.to_str().filter(|home| !home.contains([':', '\n'])).unwrap_or("/");
        let entry = format!("{}:x:{uid}:{gid}::{listed_home}:/bin/bash", user.name);
        match known {
            None => append("/etc/passwd", &entry)?,
            // OpenSSH and Java take the home from here, and not from `HOME`.
            Some(known) if home.is_some_and(|home| home != known.dir) => replace_entry(&user.name, &entry)?,
            Some(_) => {}
        }
        if unistd::Group::from_gid(gid)?.is_none() {
            append("/etc/group", &format!("{NEW_NAME}:x:{gid}:"))?;
        }
        Ok(user)
    }

    pub fn uid(&self) -> Uid {
        Uid::from_raw(self.uid)
    }

    pub fn gid(&self) -> Gid {
        Gid::from_raw(self.gid)
    }
}

fn ids(text: &str) -> Result<(Uid, Gid)> {
    let (uid, gid) = match text.split_once(':') {
        Some((uid, gid)) => uid.parse().ok().zip(gid.parse().ok()),
        None => unistd::User::from_name(text)?.map(|user| (user.uid.as_raw(), user.gid.as_raw())),
    }
    .context("it is neither a user's name nor a uid:gid such as 1000:1000")?;
    // To setresuid, the largest id means "leave unchanged".
    ensure!(![uid, gid].iter().any(|&id| id == 0 || id == u32::MAX), "the agent never runs as root or in its group");
    ensure!(![GATE_UID, PROXY_UID, LINK_UID, SPAWNER_UID].contains(&uid), "that uid belongs to one of yolo's guards");
    ensure!(gid != LINK_UID, "that gid belongs to yolo's link");
    Ok((Uid::from_raw(uid), Gid::from_raw(gid)))
}

/// The file is written in place, since Podman mounts it.
fn replace_entry(name: &str, entry: &str) -> Result<()> {
    let entries = fs::read_to_string("/etc/passwd").context("/etc/passwd")?;
    let replaced = entries.lines().map(|line| if line.split(':').next() == Some(name) { entry } else { line });
    fs::write("/etc/passwd", replaced.flat_map(|line| [line, "\n"]).collect::<String>())
        .context("can't set the agent's home in /etc/passwd")
}

fn append(path: &str, line: &str) -> Result<()> {
    let written = File::options().append(true).open(path).and_then(|mut file| writeln!(file, "{line}"));
    written.with_context(|| format!("can't add the agent to {path}; set YOLO_USER to a user that is in it"))
}
