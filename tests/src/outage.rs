//! A session in which both sides go on working while the connection to the sandbox is down.

use crate::{Background, Bed, Line, Run, SPARE, command, eventually, web::response};
use std::{
    io::Write,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::PathBuf,
    process::Command,
};

/// The test can't reach the agent during the outage, so the two tell each other how far they are through a web host.
const SCRIPT: &str = r#"cat <&0 >/tmp/input &
    echo ready
    until [ -s /tmp/input ]; do sleep 0.1; done; curl -sf "https://$0/has-input" >/dev/null
    until [ "$(curl -s "https://$0/gate")" = open ]; do sleep 0.1; done
    seq 2000; echo agents-error >&2
    echo agent >from-agent; git add from-agent; git commit -qm "from the agent"
    curl -sf "https://$0/has-worked" >/dev/null
    wait; until [ -s from-host ]; do sleep 0.1; done
    cat /tmp/input from-host; exit 7"#;

pub struct Outage<'a> {
    bed: &'a Bed,
    host: &'a str,
    project: PathBuf,
    session: Background,
}

impl<'a> Outage<'a> {
    /// Adds `exec` to a `yolo` command whose project is a repository, and starts it. No other test may use `host`.
    pub fn start_session(bed: &'a Bed, host: &'a str, mut yolo: Command) -> Self {
        bed.resolver.set(host, &[SPARE]);
        let project = yolo.get_current_dir().unwrap().to_owned();
        let session = Background::start(yolo.args(["exec", "--allow", host, "--", "bash", "-c", SCRIPT, host]));
        let mut outage = Self { bed, host, project, session };
        outage.type_line("before");
        outage.wait_for_request("/has-input");
        outage
    }

    pub fn launcher(&self) -> u32 {
        self.session.0.id()
    }

    /// The user types and edits. The agent prints, edits and commits.
    pub fn work_on_both_sides(&mut self) {
        self.type_line("during");
        self.on_host("echo host >from-host");
        self.bed.web.site(self.host, |_| response(200, "text/plain", "open"));
        self.wait_for_request("/has-worked");
    }

    /// Has `line` lose that work on its way, has `cut` cut it, and mends it once yolo has failed to connect again.
    pub fn lose_work_on(&mut self, line: &Line, cut: fn(&Line)) {
        line.lose_data();
        self.work_on_both_sides();
        line.wait_until_data_is_lost_both_ways();
        cut(line);
        eventually("yolo tries again or ends", || line.has_refused() || self.session.0.try_wait().unwrap().is_some());
        line.mend();
    }

    /// Checks that the session goes on, and that each line, edit and commit arrives exactly once.
    pub fn assert_nothing_is_lost(mut self) {
        let has_commit = |outage: &Self| outage.on_host("git log -1 --format=%s") == "from the agent";
        eventually("the commit arrives, or yolo ends", || {
            has_commit(&self) || self.session.0.try_wait().unwrap().is_some()
        });
        if self.session.0.try_wait().unwrap().is_some() {
            panic!("the session has ended: {:#?}", self.session.finish());
        }
        self.type_line("after");
        let mut checkout = self.as_user("cat from-agent; git status --short; git log --format=%s");
        let ran = self.session.finish();
        let numbers: String = (1..=2000).map(|number| format!("{number}\n")).collect();
        assert_eq!(ran.stdout, numbers + "before\nduring\nafter\nhost\n", "{}", ran.stderr);
        assert_eq!(ran.stderr.matches("agents-error").count(), 1, "{}", ran.stderr);
        assert_eq!(ran.status, 7, "{}", ran.stderr);
        assert_eq!(checkout.run().ok(), "agent\n?? from-host\nfrom the agent\none");
    }

    fn type_line(&mut self, line: &str) {
        writeln!(self.session.0.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn wait_for_request(&self, path: &str) {
        eventually(&format!("the agent asks for {path}"), || {
            self.bed.web.received(self.host).iter().any(|request| request.path == path)
        });
    }

    fn on_host(&self, script: &str) -> String {
        self.as_user(script).run().ok()
    }

    fn as_user(&self, script: &str) -> Command {
        let (owner, mut bash) = (self.project.metadata().unwrap(), command("bash"));
        bash.uid(owner.uid()).gid(owner.gid()).current_dir(&self.project).args(["-ec", script]);
        bash
    }
}
