//! Sorts the lines that a builder prints into steps, to say what it is doing and why it failed. It does no I/O.
//!
//! Docker's classic builder and Podman print a heading for each step, and then its output as it is. BuildKit, which
//! Apple's builder also uses, runs steps side by side and starts each line with the number of its step.

use std::{collections::BTreeMap, path::Path};
use yolo_protocol::printable;

const LINES_SHOWN: usize = 15;

const BASE_IMAGE_PHASE: &str = "getting the base image";
const BASE_IMAGE_HEADINGS: [&str; 4] = ["FROM ", "load metadata for ", "oci-layout://", "fetching image"];
const BASE_IMAGE_HINT: &str = "To use another base image, set YOLO_BASE_IMAGE to a Debian image that you can pull. \
                               If the error names the Rust image, set YOLO_RUST_IMAGE.";

/// Apple's builder offers to install Rosetta, which yolo's image does not need, and fails if that is declined.
const ROSETTA_HINT: &str = "To build without Rosetta, put `rosetta = false` under `[build]` in \
                            ~/.config/container/config.toml, and run `container system stop`.";

/// How each builder starts its report that a command failed. That repeats the command, which can be a screen long.
const REPORTS: [&str; 5] = [
    "The command '",
    "executor failed running [",
    "process \"",
    "Error: building at STEP",
    "Error: error building at STEP",
];
const BOOKKEEPING: [&str; 3] = [" --->", "--> ", "Removing intermediate container "];

#[derive(Debug, PartialEq)]
pub enum Event<'a> {
    Phase(&'a str),
    Warning(&'a str),
}

#[derive(Default)]
pub struct BuildLog {
    steps: BTreeMap<u32, Step>,
    /// The step of the lines that have no number. With BuildKit that stays 0, which is for the builder's own lines.
    current: u32,
    newest: u32,
    /// The step for which BuildKit has reported an error.
    failed: Option<u32>,
    last_phase: String,
}

#[derive(Default)]
struct Step {
    phase: Option<String>,
    output: Vec<String>,
}

impl BuildLog {
    /// Takes the next of the `plain_lines`.
    pub fn read_line<'a>(&mut self, line: &'a str) -> Option<Event<'a>> {
        if let Some((number, text)) = numbered(line).filter(|_| self.current == 0) {
            return self.read_buildkit(number, text);
        }
        let Some(title) = heading(line) else { return self.read_output(self.current, line) };
        self.current += 1;
        self.start_step(self.current, title)
    }

    fn read_buildkit<'a>(&mut self, number: u32, text: &'a str) -> Option<Event<'a>> {
        // Some versions give the number 0 to the first output of the newest step.
        let number = if number == 0 { self.newest } else { number };
        if !self.steps.contains_key(&number) {
            return self.start_step(number, without_brackets(text));
        }
        // A line of output starts with the seconds since its step began. The steps beside a failed one are cancelled.
        let (start, rest) = text.split_once(' ')?;
        if start == "ERROR:" && !rest.ends_with("context canceled") {
            self.failed = Some(number);
        } else if start.parse::<f64>().is_err() {
            return None;
        }
        self.read_output(number, rest)
    }

    fn start_step(&mut self, number: u32, title: &str) -> Option<Event<'static>> {
        self.steps.insert(number, Step::default());
        self.newest = number;
        starts_with_any(title, &BASE_IMAGE_HEADINGS).then(|| self.enter_phase(number, BASE_IMAGE_PHASE))?
    }

    fn read_output<'a>(&mut self, number: u32, line: &'a str) -> Option<Event<'a>> {
        if let Some(phase) = line.strip_prefix("yolo-phase: ") {
            return self.enter_phase(number, phase);
        }
        let warning = line.strip_prefix("yolo-warning: ");
        if warning.is_none() && !starts_with_any(line, &BOOKKEEPING) {
            self.steps.entry(number).or_default().output.push(line.to_owned());
        }
        warning.map(Event::Warning)
    }

    fn enter_phase<'a>(&mut self, number: u32, phase: &'a str) -> Option<Event<'a>> {
        self.steps.entry(number).or_default().phase = Some(phase.to_owned());
        (std::mem::replace(&mut self.last_phase, phase.to_owned()) != phase).then_some(Event::Phase(phase))
    }

    /// The message for a failed build: the failing step's last lines, and where the rest is.
    pub fn failure(&self, log_path: &Path) -> String {
        let lines = self.steps.get(&self.failed.unwrap_or(self.current)).map_or(&[][..], |step| &step.output);
        // Apple's builder reports a failed download after its last step, and not in it.
        let phase = self.steps.get(&self.failed.unwrap_or(self.newest)).and_then(|step| step.phase.as_deref());
        let during = phase.map(|phase| format!(" while {phase}")).unwrap_or_default();
        let mut message = format!("the image's build failed{during}:\n");
        for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
            message += &match line.rsplit(' ').next().map(str::parse::<u8>) {
                Some(Ok(status)) if starts_with_any(line, &REPORTS) => format!("  (exit status {status})\n"),
                _ => format!("  {line}\n"),
            };
        }
        message += &format!("The whole log is in {}", log_path.display());
        if phase == Some(BASE_IMAGE_PHASE) {
            message += &format!("\n{BASE_IMAGE_HINT}");
        }
        if message.contains("failed to install rosetta") {
            message += &format!("\n{ROSETTA_HINT}");
        }
        message
    }
}

/// The lines of `text` that are not empty, without their colours. A carriage return ends a line too.
pub fn plain_lines(text: &str) -> Vec<String> {
    let mut parts = text.split("\x1b[");
    let first = parts.next();
    // An escape sequence ends at its first letter.
    let rest = parts.filter_map(|part| Some(part.split_once(|c: char| c.is_ascii_alphabetic())?.1));
    let text = String::from_iter(first.into_iter().chain(rest)).replace('\t', " ");
    text.split(['\r', '\n']).map(str::trim_end).filter(|line| !line.is_empty()).map(printable).collect()
}

/// The instruction in Docker's `Step 3/12 : RUN make`, or in Podman's `[1/2] STEP 3/12: RUN make`.
fn heading(line: &str) -> Option<&str> {
    let (position, title) =
        line.strip_prefix("Step ").or(without_brackets(line).strip_prefix("STEP "))?.split_once(": ")?;
    position.trim_end().split_once('/')?.1.parse::<u32>().is_ok().then_some(title)
}

/// The step's number and the text in BuildKit's `#7 text`.
fn numbered(line: &str) -> Option<(u32, &str)> {
    let (number, text) = line.strip_prefix('#')?.split_once(' ')?;
    Some((number.parse().ok()?, text))
}

fn without_brackets(text: &str) -> &str {
    text.strip_prefix('[').and_then(|rest| rest.split_once("] ")).map_or(text, |(_, rest)| rest)
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the user is told during the build, and once it has failed.
    fn told(text: &str) -> (Vec<String>, String) {
        let (mut log, lines) = (BuildLog::default(), plain_lines(text));
        let events = lines.iter().filter_map(|line| log.read_line(line));
        (
            events.map(|(Event::Phase(text) | Event::Warning(text))| text.to_owned()).collect(),
            log.failure("log".as_ref()),
        )
    }

    #[test]
    fn every_builder_shows_phases_warnings_and_the_failed_steps_own_lines() {
        let buildx = include_str!("samples/buildx-failed-step.log");
        let current = buildx.replace("executor failed running [", "process \"");
        for sample in [
            include_str!("samples/classic-failed-step.log"),
            include_str!("samples/podman-failed-step.log"),
            include_str!("samples/buildkit-failed-step.log"),
            buildx,
            &current,
        ] {
            let (mut events, failure) = told(sample);
            events.sort();
            assert_eq!(events, ["counting", BASE_IMAGE_PHASE, "greeting", "nobody answered"], "{sample}");
            let lines = "  one\n  two\n  ls: cannot access '/missing': No such file or directory\n  (exit status 2)";
            assert_eq!(failure, format!("the image's build failed while counting:\n{lines}\nThe whole log is in log"));
        }
    }

    #[test]
    fn missing_base_image_shows_the_cause_and_the_hint() {
        for sample in [
            include_str!("samples/classic-missing-base.log"),
            include_str!("samples/podman-missing-base.log"),
            include_str!("samples/buildkit-missing-base.log"),
            include_str!("samples/buildx-missing-base.log"),
            "#1 [resolver] fetching image...localhost/missing\n#1 DONE 0.0s\nError: connection refused",
        ] {
            let failure = told(sample).1;
            assert!(failure.contains("connection refused") && failure.ends_with(BASE_IMAGE_HINT), "{failure}");
        }
    }

    #[test]
    fn failure_has_the_lines_that_explain_it() {
        let beside = "#1 [a 2/2] RUN a\n#2 [b 2/2] RUN b\n#1 0.1 mine\n#2 0.2 other\n#1 ERROR: no space\n#2 ERROR: context canceled";
        let long = format!("Step 1/1 : RUN make\n{}", String::from_iter((1..=100).map(|n| format!("line {n}\n"))));
        for (log, expected) in [
            (beside, "failed:\n  mine\n  no space\nThe"),
            (&long, "failed:\n  line 86\n"),
            ("#1 [internal] load build definition\n#1 DONE 0.0s\nERROR: unknown", "failed:\n  ERROR: unknown\nThe"),
            ("Step 1/1 : RUN make\n#1 in main", "failed:\n  #1 in main\nThe"),
            (
                "#7 COPY a b\n#5 [2/2] RUN make\n#0 0.113 yolo-phase: making\n#5 ERROR: no",
                "failed while making:\n  no\nThe",
            ),
            ("Error: internalError: \"failed to install rosetta\"", ROSETTA_HINT),
        ] {
            assert!(told(log).1.contains(expected), "{}", told(log).1);
        }
    }
}
