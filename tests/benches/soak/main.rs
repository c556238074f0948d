//! Kills each part of yolo at many moments, and then runs mixed traffic for `MINUTES` (30). It fails at the first
//! promise that does not hold. Arguments choose the parts.

mod interruptions;
mod kills;
mod traffic;

use std::{env, thread};
use yolo_tests::{Engine, Kind, take_turns};

type Part = fn(u64);

const PARTS: [(&str, Part); 10] = [
    ("boot", kills::during_boot),
    ("session", kills::during_a_session),
    ("branch", kills::in_a_branch_sandbox),
    ("turns", turns),
    ("sync", interruptions::during_a_sync),
    ("undo", interruptions::during_an_undo),
    ("migration", interruptions::during_a_migration),
    ("install", interruptions::during_an_install),
    ("refresh", interruptions::during_a_refresh),
    ("traffic", traffic::run),
];

fn turns(minutes: u64) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    for seed in 0..minutes {
        engine.sh("rm -rf .git ./*");
        engine.init_repository();
        take_turns(&engine, seed, 40);
    }
    println!("The user and the agent took {} turns", minutes * 40);
}

fn main() {
    let minutes: u64 = env::var("MINUTES").map_or(30, |minutes| minutes.parse().unwrap());
    for part in yolo_tests::parts_in_arguments(&PARTS) {
        // Each part gets its own thread, because a thread never leaves a bed's namespaces.
        thread::spawn(move || part(minutes)).join().unwrap();
    }
}
