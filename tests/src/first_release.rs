//! What the first release has stored.

use crate::{
    Engine, Kind,
    process::{Run, sh},
};
use std::{fs::File, path::Path, process::Command};

/// Commit 20708c9 wrote this archive: a home, and the volume of its branch `fix`. In it `yolo trust`, `allow --save`,
/// `login`, `create` and two sessions were run, of which the second was ended as by a power cut.
const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/state-v1.tar.gz");
pub const HOME: &str = "/run/first-release";

/// Unpacks it as if it had been written with this engine. Returns the name of the branch's sandbox.
pub fn restore(engine: &Engine) -> String {
    let runtime = format!("{:?}", engine.kind).to_lowercase().replace("rootless", "");
    let (state, uid) = (format!("{HOME}/.local/state/yolo"), engine.uid);
    let name = sh(&format!(
        r#"tar -xpzf {ARCHIVE:?} -C /run; cd {state}; sed -i 's/"docker"/"{runtime}"/' branches/*/*.json run/*/*.json
           sed -i -E 's/("expiresAt":)[0-9]+/\11/; s/(TokenExpiresAt":)[0-9]+/\19000000000000/' login/store/.credentials.json
           touch {HOME}/.container-service; chown -R {uid}:{uid} {HOME}; ls branches"#
    ));
    if engine.kind == Kind::Vm {
        sh(&format!(
            "mkdir -p {state}/vm/volumes; cp -a {:?}/.local/state/yolo/vm/cache {state}/vm
             mkfs.ext4 -q -d /run/volume {state}/vm/volumes/{name} 1G; chown -R {uid}:{uid} {state}/vm",
            engine.home
        ));
        return name;
    }
    // Root's agent has uid 1000.
    sh(&format!(
        "chown -hR {0}:{0} /run/volume/home; tar -cf /run/volume.tar -C /run/volume .",
        if uid == 0 { 1000 } else { uid }
    ));
    let mut fill = engine.client();
    fill.args([
        "run",
        "--rm",
        "-i",
        "--user=0:0",
        "--ulimit=nofile=1024:1024",
        "--ulimit=nproc=1024:1024",
        "--network=none",
    ]);
    fill.args((engine.kind == Kind::RootlessPodman).then_some("--userns=keep-id"));
    fill.args([
        &format!("--volume={name}:/volume"),
        "--entrypoint=tar",
        &engine.image(),
        "--numeric-owner",
        "-xpC",
        "/volume",
    ]);
    fill.stdin(File::open("/run/volume.tar").unwrap()).run().ok();
    name
}

pub fn in_its_project(mut command: Command) -> Command {
    command.env("HOME", HOME).current_dir(Path::new(HOME).join("project"));
    command
}
