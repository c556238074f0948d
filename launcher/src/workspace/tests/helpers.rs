use crate::{
    state::held::Held,
    workspace::{
        describe,
        mask::Masker,
        past::{Past, diff, undo::Undo},
        review::{self, Answer},
        rig::Rig,
    },
};

pub const TOKEN: &str = concat!("ghp_", "R8kq2Vn7XwL4pZt9Ym3Bc6Hd1Js5Fg0AeUoI");
pub const REPOSITORY: &str = "git init -qb main; echo one >file; git add .; git commit -qm one";

pub fn repository(script: &str) -> Rig {
    Rig::new(&format!("{REPOSITORY}; {script}"))
}

/// How many seeds a random test tries. The soak asks for more.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().unwrap());
    number("YOLO_TEST_SEED").map_or(0..usual * number("YOLO_TEST_TIMES").unwrap_or(1), |seed| seed..seed + 1)
}

impl Rig {
    /// What waits for an answer, in order.
    pub fn waiting(&self) -> Vec<String> {
        let mut names: Vec<_> = Held::load(&self.config.project)
            .unwrap()
            .open_offers()
            .map(|offer| describe::offer(offer, &self.project()))
            .collect();
        names.sort();
        names
    }

    /// Returns how many questions there were.
    pub fn answer(&self, answer: Answer) -> anyhow::Result<usize> {
        review::review(
            &self.config.host,
            &self.config.project,
            &Masker::new(&self.config.layers),
            None,
            &|_| true,
            answer,
        )
    }

    pub fn last_session(&self) -> Past {
        Past::of_last_session(&self.config.host, &self.config.project).unwrap()
    }

    pub fn diff(&self) -> String {
        diff::text(&self.last_session(), &self.config.project, &|_| true, false)
    }

    /// Returns what was left as it is.
    pub fn undo(&self) -> Vec<String> {
        self.take_back(&self.last_session()).1
    }

    /// Also returns the number of the undo's own journal.
    pub fn take_back(&self, past: &Past) -> (u64, Vec<String>) {
        let undo = Undo::plan(past, &self.config.project, &|_| true);
        let left = undo.left.clone();
        let (number, failures) = undo.apply(past, &self.config.project, &|_| true).unwrap();
        assert_eq!(failures, [""; 0]);
        (number, left)
    }
}
