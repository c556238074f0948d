//! The user and the agent take random steps in turns, and a plain directory takes the same.

use crate::{
    Engine, Run,
    random_steps::{WHOLE_STATE, random_step},
};

/// With these fixed, the same steps make the same commits.
const SETTINGS: &str = "export GIT_EDITOR=true LC_ALL=C GIT_{AUTHOR,COMMITTER}_DATE=2000-01-01T00:00:00Z; umask 022";

/// The project must be a repository. Each of the agent's turns is a session.
pub fn take_turns(engine: &Engine, seed: u64, turns: usize) {
    let (random, mut log) = (&mut fastrand::Rng::with_seed(seed), format!("seed {seed}\n"));
    engine.sh("rm -rf ../plain; cp -a . ../plain");
    for turn in 0..turns {
        let steps: String =
            (0..random.usize(1..6)).map(|_| format!("({}) >/dev/null 2>&1; echo $?\n", random_step(random))).collect();
        let script = format!("{SETTINGS}\n{steps}{WHOLE_STATE}");
        log += &format!("turn {turn}:\n{steps}");
        let shell =
            |place: &str| engine.command("bash").args(["-c", &script]).current_dir(engine.home.join(place)).run();
        let ran = if turn % 2 == 0 { engine.exec(&script).run() } else { shell("project") };
        assert_eq!(ran.stdout, shell("plain").stdout, "{log}{}", ran.stderr);
    }
}
