//! The same steps, taken in turns on both sides, end as they would in one plain directory.

use super::helpers::*;
use crate::workspace::rig::{sh, try_sh};

include!("../../../../tests/src/random_steps.rs");

#[test]
fn random_steps_in_turns_end_as_in_a_plain_directory() {
    for seed in seeds(6) {
        let (rig, plain, random) = (repository(""), repository(""), &mut fastrand::Rng::with_seed(seed));
        let (mut session, mut log) = (rig.start("home"), String::new());
        for _ in 0..40 {
            let (step, is_agents) = (random_step(random), random.bool());
            log += &format!("{}: {step}\n", if is_agents { "agent" } else { "user" });
            let (has_succeeded, output) = try_sh(&if is_agents { session.copy.clone() } else { rig.project() }, &step);
            assert_eq!(has_succeeded, try_sh(&plain.project(), &step).0, "seed {seed}:\n{log}{output}");
            session.sync();
            if random.u8(..15) == 0 {
                assert_eq!(session.end(), [""; 0], "seed {seed}:\n{log}");
                session = rig.start("home");
            }
        }
        let expected = plain.user(WHOLE_STATE);
        assert_eq!(rig.user(WHOLE_STATE), expected, "seed {seed}, on the host:\n{log}");
        assert_eq!(sh(&session.copy, WHOLE_STATE), expected, "seed {seed}, in the copy:\n{log}");
        assert_eq!(rig.waiting(), [""; 0], "seed {seed}:\n{log}");
    }
}
