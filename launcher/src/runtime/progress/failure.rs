//! The message for a failed build: the failing step's own last lines, and where the rest is. It does no I/O.

use super::build_log::{BuildLog, Builder, Step};
use std::path::Path;

const LINES_SHOWN: usize = 15;

const BASE_IMAGE_HINT: &str = "To use another base image, set YOLO_BASE_IMAGE to a Debian image that you can pull. \
                               If the error names the Rust image, set YOLO_RUST_IMAGE.";

/// Apple's builder offers to install Rosetta, which yolo's image does not need, and fails if that is declined.
const ROSETTA_HINT: &str = "To build without Rosetta, put `rosetta = false` under `[build]` in \
                            ~/.config/container/config.toml, and run `container system stop`.";

/// The text before and after the command, in each builder's report that a command failed.
const COMMAND_ECHOES: [(&str, &str); 5] = [
    ("The command '", "' returned a non-zero code: "),
    ("executor failed running [", "]: exit code: "),
    ("process \"", "\" did not complete successfully: exit code: "),
    ("Error: building at STEP \"RUN ", ": exit status "),
    ("Error: error building at STEP \"RUN ", ": exit status "),
];

pub fn message(log: &BuildLog, log_path: &Path) -> String {
    let step = failed_step(log);
    let lacks_base_image = step.map_or_else(|| stopped_at_apple_download(log), Step::gets_base_image);
    let phase =
        if lacks_base_image { Some("getting the base image") } else { step.and_then(|step| step.phase.as_deref()) };
    let lines: Vec<_> = match step {
        Some(step) => step.output.iter().chain(&step.error).map(|line| without_command(line)).collect(),
        None => log.other_lines.iter().filter(|line| !line.is_empty() && !is_listing(line)).cloned().collect(),
    };

    let mut message = match phase {
        Some(phase) => format!("the image's build failed while {phase}:\n"),
        None => "the image's build failed:\n".to_owned(),
    };
    for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
        message += &format!("  {line}\n");
    }
    message += &format!("The whole log is in {}", log_path.display());
    if lacks_base_image {
        message += &format!("\n{BASE_IMAGE_HINT}");
    }
    if step.is_none() && lines.iter().any(|line| line.contains("failed to install rosetta")) {
        message += &format!("\n{ROSETTA_HINT}");
    }
    message
}

fn failed_step(log: &BuildLog) -> Option<&Step> {
    match log.builder? {
        Builder::Classic | Builder::Podman => log.steps.last(),
        // BuildKit cancels the steps that run beside a failed one, and can recover from an error in an early step.
        Builder::BuildKit => {
            log.steps.iter().rfind(|step| step.error.as_ref().is_some_and(|error| !error.ends_with("context canceled")))
        }
    }
}

/// Apple's builder reports a failed download after the steps, and not in one of them.
fn stopped_at_apple_download(log: &BuildLog) -> bool {
    log.steps.last().is_some_and(Step::is_apple_download)
}

/// A command can be a screen long, so the builder's report of its failure is cut down to the exit status.
fn without_command(line: &str) -> String {
    let status = COMMAND_ECHOES.iter().find_map(|(before, after)| line.strip_prefix(before)?.rsplit_once(after));
    match status {
        Some((_command, status)) => format!("(exit status {status})"),
        None => line.to_owned(),
    }
}

/// BuildKit lists a part of the Dockerfile: `Dockerfile:3`, a rule, lines such as `  3 | >>> RUN make`, and a rule.
fn is_listing(line: &str) -> bool {
    let is_number = |text: &str| text.trim().parse::<u32>().is_ok();
    line.starts_with("------")
        || line.strip_prefix("Dockerfile:").is_some_and(is_number)
        || line.split_once(" |").is_some_and(|(start, _)| is_number(start))
}

#[cfg(test)]
mod tests {
    use super::{super::build_log::plain_text, *};

    const FAILED_WHILE_COUNTING: &str = "\
the image's build failed while counting:
  one
  two
  ls: cannot access '/missing': No such file or directory
  (exit status 2)
The whole log is in build.log";

    /// This follows BuildKit's `solver/errdefs/source.go`. The daemon that made the samples is too old to print it.
    const LISTING: &str = "\
Dockerfile:8
--------------------
   7 |     ARG FAIL
   8 | >>> RUN echo 'yolo-phase: counting' \\
   9 |
--------------------
";

    fn message_for(text: &str) -> String {
        let mut log = BuildLog::default();
        for line in text.lines() {
            log.read_line(&plain_text(line));
        }
        message(&log, Path::new("build.log"))
    }

    #[test]
    fn failed_step_shows_its_own_lines_and_no_more_with_every_builder() {
        assert_eq!(message_for(include_str!("samples/classic-failed-step.log")), FAILED_WHILE_COUNTING);
        assert_eq!(message_for(include_str!("samples/podman-failed-step.log")), FAILED_WHILE_COUNTING);
        assert_eq!(message_for(include_str!("samples/buildkit-failed-step.log")), FAILED_WHILE_COUNTING);
        assert_eq!(message_for(include_str!("samples/buildx-failed-step.log")), FAILED_WHILE_COUNTING);
    }

    #[test]
    fn listing_and_command_of_a_current_buildkit_are_left_out() {
        let current = include_str!("samples/buildx-failed-step.log")
            .replace("executor failed running [", "process \"")
            .replace("]: exit code", "\" did not complete successfully: exit code")
            .replace("ERROR: failed to build", &format!("{LISTING}ERROR: failed to build"));
        assert_eq!(message_for(&current), FAILED_WHILE_COUNTING);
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
            let message = message_for(sample);
            assert!(message.contains("connection refused"), "{message}");
            assert!(message.contains("set YOLO_BASE_IMAGE"), "{message}");
        }
    }

    #[test]
    fn apples_builder_without_rosetta_gets_the_setting_that_spares_it() {
        let message = message_for("Error: internalError: \"failed to install rosetta\"");
        assert!(message.contains("`rosetta = false`"), "{message}");
    }

    #[test]
    fn step_that_ran_beside_the_failed_one_is_left_out() {
        let log = "#1 [a 2/2] RUN a\n#2 [b 2/2] RUN b\n#1 0.1 mine\n#2 0.2 other\n#1 ERROR: no space\n#2 ERROR: context canceled";
        assert_eq!(message_for(log), "the image's build failed:\n  mine\n  no space\nThe whole log is in build.log");
    }

    #[test]
    fn error_outside_any_step_is_shown_without_the_listing() {
        let log = format!("#1 [internal] load build definition\n#1 DONE 0.0s\n{LISTING}ERROR: unknown instruction");
        let expected = "the image's build failed:\n  ERROR: unknown instruction\nThe whole log is in build.log";
        assert_eq!(message_for(&log), expected);
    }

    #[test]
    fn long_output_is_cut_to_its_last_lines() {
        let output: Vec<_> = (1..=100).map(|number| format!("line {number}")).collect();
        let message = message_for(&format!("Step 1/1 : RUN make\n{}", output.join("\n")));
        assert_eq!(message.lines().nth(1), Some("  line 86"));
    }
}
