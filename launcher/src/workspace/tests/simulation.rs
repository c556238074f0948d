//! Both sides write at random, also in the middle of a pass. Events come late, out of order or never, the link breaks, both
//! ends crash, and the copy lies. No version that the user wrote may be lost, and nothing that is held may land.

use super::helpers::*;
use crate::{
    state::{held::Held, journal::Journal, objects::Hash},
    workspace::{
        pass::Moment,
        rig::{Rig, Session},
    },
};
use bstr::ByteSlice;
use fastrand::Rng;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs, mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};
use yolo_sync::{RelPath, Side};

const SHARED: [&str; 8] = ["plain.txt", "a", "d", "d/a", "d/e", "d/e/a", "x.db", "x.db-wal"];
const UNSHARED: [&str; 5] = [".mcp.json", "d/.vscode/tasks.json", ".env", "hidden/a", "node_modules/a"];
/// What a lying copy calls `plain.txt`.
const LIES: [&str; 6] = [".mcp.json", ".MCP.JSON", "../escape", ".git/HEAD", "hidden/aa", "/tmp/root"];

/// Each file's text, by its path.
fn files(top: &Path) -> BTreeMap<String, String> {
    let all = walkdir::WalkDir::new(top).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let all = all.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".ntfs-3g-"));
    let name = |path: &Path| path.strip_prefix(top).unwrap().display().to_string();
    all.map(|entry| (name(entry.path()), fs::read(entry.path()).unwrap().to_str_lossy().into_owned())).collect()
}

struct World {
    random: Rng,
    host: PathBuf,
    copy: PathBuf,
    /// The user's versions that they have not replaced or removed themselves.
    users: BTreeSet<String>,
    /// What the copy has had while the agent was at work.
    seen_by_agent: BTreeSet<String>,
    log: Vec<String>,
}

impl World {
    fn act(&mut self, is_user: bool) {
        let (top, who) = if is_user { (&self.host, "user") } else { (&self.copy, "agent") };
        let path = *SHARED.iter().chain(&UNSHARED).nth(self.random.usize(..SHARED.len() + UNSHARED.len())).unwrap();
        let secret = if is_user && path == ".env" { TOKEN } else { "" };
        let (before, whole, text) = (files(top), top.join(path), format!("A={who}-{}\nKEY={secret}\n", self.log.len()));
        let kind = self.random.u8(..6);
        self.log.push(format!("{who} {} {path}", if kind < 2 { "removes" } else { "writes" }));
        // Whatever is in the way goes.
        whole.ancestors().skip(1).take_while(|above| above != top).for_each(|above| drop(fs::remove_file(above)));
        let _ = fs::remove_dir_all(&whole);
        if kind < 3 {
            let _ = fs::remove_file(&whole);
        }
        if kind >= 2 {
            fs::create_dir_all(whole.parent().unwrap()).and_then(|()| fs::write(&whole, &text)).unwrap();
        }
        if is_user {
            let after = BTreeSet::from_iter(files(top).into_values());
            self.users.retain(|text| after.contains(text) || !before.values().any(|old| old == text));
            self.users.extend((kind >= 2).then_some(text));
        } else {
            self.seen_by_agent.extend(before.into_values());
        }
    }
}

/// Takes the events that have come, and gives back some of those that were taken so far.
fn delay_events(side: &mut Side, late: &mut Vec<RelPath>, random: &mut Rng) {
    side.hear();
    late.extend(mem::take(&mut side.suspects.paths));
    random.shuffle(late);
    late.truncate(late.len() - usize::from(!late.is_empty() && random.u8(..4) == 0));
    side.suspects.paths.extend(late.split_off(random.usize(..=late.len())));
}

/// Has both act while a request is on its way, and may break the link or make the copy lie.
fn disturb(session: &Session, world: &Arc<Mutex<World>>, lie: Option<&'static str>) {
    let (for_requests, for_answers) = (world.clone(), world.clone());
    session.wire().change_requests = Box::new(move |bytes| {
        let world = &mut *for_requests.lock().unwrap();
        if world.random.u8(..4) == 0 {
            let is_user = world.random.bool();
            world.act(is_user);
        }
        *bytes = lie.map_or(bytes.clone(), |lie| bytes.replace(lie, "plain.txt"));
    });
    session.wire().change_answers = Box::new(move |bytes| {
        let random = &mut for_answers.lock().unwrap().random;
        *bytes = lie.map_or(bytes.clone(), |lie| bytes.replace("plain.txt", lie));
        match (random.u8(..60), random.usize(..=bytes.len())) {
            (0, at) => bytes.truncate(at),
            (1..6, at) if lie.is_some() && at < bytes.len() => bytes[at] = random.u8(..),
            _ => {}
        }
    });
}

fn check(rig: &Rig, world: &World, has_lied: bool) {
    let (on_host, log) = (files(&world.host), world.log.join("\n"));
    for text in world.users.iter().filter(|text| !on_host.values().any(|own| own == *text)) {
        let is_kept =
            Journal::all(&rig.config.project.state).any(|journal| journal.kept.read(Hash::of(text.as_bytes())).is_ok());
        assert!(is_kept, "{text:?} is lost:\n{log}");
        assert!(
            has_lied || world.seen_by_agent.contains(text),
            "{text:?} was replaced by an agent that had not seen it:\n{log}"
        );
    }
    for (path, text) in &on_host {
        let is_unshared =
            UNSHARED.iter().chain(&LIES).any(|unshared| unshared.eq_ignore_ascii_case(path)) && path != ".env";
        assert!(!(is_unshared && text.contains("agent")), "{path} has landed:\n{log}");
        assert!(!path.contains(".yolo-"), "{path} was left behind:\n{log}");
        assert!(!text.contains("placeholder"), "{path} has lost its key:\n{log}");
    }
    assert!(!world.host.with_file_name("escape").exists(), "{log}");
    for (path, text) in files(&world.copy) {
        assert!(
            !(text.contains(TOKEN) || (path.starts_with("hidden") && text.contains("user"))),
            "{path} has leaked:\n{log}"
        );
    }
}

#[test]
fn no_version_of_the_users_is_lost_and_nothing_held_lands() {
    for seed in seeds(60) {
        let rig = Rig::new("").with_policy("workspace.hide = ['hidden']");
        let (random, log) = (&mut Rng::with_seed(seed), vec![format!("seed {seed}")]);
        let (users, seen_by_agent) = Default::default();
        let world =
            World { random: random.fork(), host: rig.project(), copy: rig.copy_in("home"), users, seen_by_agent, log };
        let (world, mut has_lied) = (Arc::new(Mutex::new(world)), false);
        for _ in 0..4 {
            let lie = (seed % 3 == 0).then(|| LIES[random.usize(..LIES.len())]);
            has_lied |= lie.is_some();
            let (mut session, mut late) = (rig.start("home"), [Vec::new(), Vec::new()]);
            world.lock().unwrap().log.push("a session starts".to_owned());
            disturb(&session, &world, lie);
            let mut outcome = Ok(());
            for _ in 0..random.u8(..15) {
                (0..random.u8(..4)).for_each(|_| world.lock().unwrap().act(random.bool()));
                delay_events(&mut session.syncer.lanes[0].share.side, &mut late[0], random);
                delay_events(&mut session.wire().server.copies[0].side, &mut late[1], random);
                world.lock().unwrap().log.push("a pass".to_owned());
                outcome = session.syncer.settle(Moment::Awaited);
                check(&rig, &world.lock().unwrap(), has_lied);
                if outcome.is_err() {
                    break;
                }
            }
            // Otherwise both ends crash.
            if random.bool() {
                // As `yolo-init copy` does once the agent has ended.
                session.wire().change_requests = Box::new(|_| {});
                session.wire().server.copies[0].side.suspects.everything = true;
                let outcome = outcome.and_then(|()| session.syncer.finish());
                let _ = session.syncer.close(outcome);
            }
            check(&rig, &world.lock().unwrap(), has_lied);
        }

        // Once all is quiet, the two sides are the same, and none of the agent's last work is gone.
        let world = world.lock().unwrap();
        let (left, log) = (files(&world.copy), world.log.join("\n"));
        rig.start("home").end();
        check(&rig, &world, has_lied);
        let [on_host, in_copy] = [&world.host, &world.copy].map(|top| files(top));
        let held = Held::load(&rig.config.project).unwrap();
        for path in SHARED.into_iter().filter(|path| {
            !has_lied && !in_copy.keys().chain(on_host.keys()).any(|own| own.starts_with(&format!("{path}/.")))
        }) {
            assert_eq!(on_host.get(path), in_copy.get(path), "{path}:\n{log}");
            let has_landed = |text: &String| {
                Journal::all(&rig.config.project.state).any(|it| {
                    it.entries()
                        .unwrap()
                        .iter()
                        .any(|entry| format!("{entry:?}").contains(&format!("{:?}", Hash::of(text.as_bytes()))))
                })
            };
            if let Some(text) = left.get(path).filter(|text| text.contains("agent") && !has_landed(text)) {
                assert!(held.objects.read(Hash::of(text.as_bytes())).is_ok(), "{path} has lost {text:?}:\n{log}");
            }
        }
    }
}
