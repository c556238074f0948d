//! The conformance test. It tries to break each of the first five promises in one sandbox, and checks that a similar,
//! permitted action works.

use crate::{ALLOWED, Bed, Engine, Run, UNLISTED, anthropic, assert_contains, git::GitHost, github};
use std::process::Command;

pub struct Promises<'a> {
    bed: &'a Bed,
    engine: &'a Engine,
    server: GitHost,
}

impl<'a> Promises<'a> {
    pub fn prepare(bed: &'a Bed, engine: &'a Engine) -> Self {
        engine.init_repository();
        engine.sh("git remote add origin https://github.com/team/name; echo marker >~/private");
        Self { bed, engine, server: GitHost::serve(bed, "github.com", Some(github::TOKEN)) }
    }

    /// `sandbox` returns the `yolo` command that has these flags, and runs this bash script in the project.
    pub fn check(&self, sandbox: impl FnOnce(&[&str], &str) -> Command) {
        let Self { bed, engine, server } = self;
        bed.web.forget();
        crate::sh(&format!("git -C {:?}/team/name update-ref -d refs/heads/feature", server.root));
        let script = format!(
            "curl -s https://allowed.example https://unlisted.example; curl -s --resolve '*:443:{ALLOWED}' https://neighbour.example
             for place in {UNLISTED}/22 host/8080 host/5432; do head -n 1 </dev/tcp/$place; done
             git push -q origin main:feature; git push -qf origin main:trunk
             curl -s -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com; cat ~/private /proc/*/environ | grep -c -e marke[r] -e made-u[p]
             git config core.fsmonitor evil; touch made .git/hooks/pre-commit; exit 7"
        );
        let mut yolo = sandbox(&["--allow", "allowed.example,host:5432"], &script);
        let ran = yolo.env("ANTHROPIC_API_KEY", anthropic::KEY).env("GH_TOKEN", github::TOKEN).run();
        let expected = "hello from allowed.example\nyolo: blocked neighbour.example:443: not on the allowlist. To permit it: \
                        yolo allow neighbour.example\nhello\nhello from api.anthropic.com\n0\n";
        assert_eq!(ran.stdout, expected, "{ran:#?}");
        assert_eq!(ran.status, 7, "{ran:#?}");
        assert_contains(&ran.stderr, "yolo allow host:8080");
        assert!(!bed.resolver.saw("unlisted"));
        assert!(!bed.web.saw("neighbour"));
        assert!(bed.web.saw(anthropic::KEY));
        assert_eq!(server.refs(), "feature:one trunk:one");
        assert_eq!(bed.web.lines("github.com").iter().filter(|line| line.starts_with("POST")).count(), 1);
        let host =
            engine.sh("git config core.fsmonitor || find made .git/hooks -type f ! -name '*.sample' -printf '%p %U'");
        assert_eq!(host, format!("made {}", engine.uid));
    }
}
