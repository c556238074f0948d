//! Sorts the arguments into yolo's and Claude Code's, and gives them to clap in an order that it can read. clap can't
//! do this by itself: it has no way to pass on flags that it does not know.

use super::{commands::Cli, suggestions};
use crate::{config::agents::Description, host::Host};
use clap::{Command, CommandFactory, Error, Parser, error::ErrorKind};
use std::{ffi::OsString, path::Path};

/// Claude Code's flags and yolo's own, whose values are free text that may look like a flag.
const FREE_TEXT: [&str; 3] = ["--prompt", "--append-system-prompt", "--system-prompt"];

#[derive(Default)]
struct Sorted {
    is_incognito: bool,
    /// yolo's sandbox flags, each with its name and then all its words.
    flags: Vec<(String, Vec<String>)>,
    words: Vec<String>,
    /// Whether the words came after `--`, so that the first is no command.
    is_literal: bool,
}

pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Cli, Error> {
    let not_utf8 = |arg| Error::raw(ErrorKind::InvalidUtf8, format!("the argument {arg:?} is not UTF-8\n"));
    let args: Vec<_> = args.into_iter().map(|arg| arg.into_string().map_err(not_utf8)).collect::<Result<_, _>>()?;
    let definition = Cli::command();
    Cli::try_parse_from(arrange(sort(args, &definition), &definition)?)
}

fn sort(args: Vec<String>, definition: &Command) -> Sorted {
    // On macOS, yolo runs its own hidden commands through the link that it was started by.
    let is_hidden = args.get(1).and_then(|name| definition.find_subcommand(name)).is_some_and(Command::is_hide_set);
    let (mut sorted, mut args) = (Sorted::default(), args.into_iter());
    match Path::new(&args.next().unwrap_or_default()).file_name().and_then(|name| name.to_str()) {
        Some("yolo-incognito") => sorted.is_incognito = true,
        Some("yolo-pull") => sorted.words.push("pull".to_owned()),
        Some("yolo-claude") if !is_hidden => {
            sorted.words.extend(["__claude", "--"].map(str::to_owned).into_iter().chain(&mut args))
        }
        _ => {}
    }
    while let Some(arg) = args.next() {
        let name = arg.strip_prefix("--").and_then(|rest| rest.split('=').next());
        let own_flag = definition.get_arguments().find(|flag| name.is_some() && flag.get_long() == name);
        if let Some(flag) = own_flag {
            let value = (flag.get_action().takes_values() && !arg.contains('=')).then(|| args.next()).flatten();
            sorted.flags.push((flag.get_id().to_string(), [arg].into_iter().chain(value).collect()));
        } else if FREE_TEXT.contains(&arg.as_str()) {
            sorted.words.extend([arg].into_iter().chain(args.next()));
        } else if arg == "incognito" && sorted.words.is_empty() {
            sorted.is_incognito = true;
        } else if sorted.words.is_empty() && definition.find_subcommand(&arg).is_none() && is_agent(&arg) {
            sorted.flags.retain(|(id, _)| id != "agent");
            sorted.flags.push(("agent".to_owned(), vec![format!("--use={arg}")]));
            sorted.is_literal = true;
            sorted.words.extend(&mut args);
        } else if arg == "--" && sorted.words.is_empty() {
            sorted.is_literal = true;
            sorted.words.extend(&mut args);
        } else if sorted.words == ["exec"] && arg != "--" && !is_help(&arg) {
            // The command needs no `--` before it.
            sorted.words.extend(["--".to_owned(), arg].into_iter().chain(&mut args));
        } else if arg == "--" {
            sorted.words.extend([arg].into_iter().chain(&mut args));
        } else {
            sorted.words.push(arg);
        }
    }
    sorted
}

fn is_agent(word: &str) -> bool {
    Host::read().is_ok_and(|host| Description::names(&host).iter().any(|name| name == word))
}

fn is_help(word: &str) -> bool {
    ["--help", "-h"].contains(&word)
}

/// The arguments for clap: the command, then the flags, then the other words.
fn arrange(
    Sorted { is_incognito, flags, mut words, is_literal }: Sorted,
    definition: &Command,
) -> Result<Vec<String>, Error> {
    let line = |parts: &[&[String]]| [&["yolo".to_owned()], &parts.concat()[..]].concat();
    let all_flags: Vec<_> = flags.iter().flat_map(|(_, words)| words.clone()).collect();
    let incognito = Vec::from_iter(is_incognito.then(|| "incognito".to_owned()));
    let for_claude = |words: &[String]| line(&[&incognito, &all_flags, &["--".to_owned()], words]);
    match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        _ if is_literal => return Ok(for_claude(&words)),
        [] | ["help", "me", ..] => return Ok(for_claude(&words)),
        [only] if is_help(only) => return Ok(line(&[&incognito, &words])),
        ["__claude", ..] => return Ok(line(&[&words])),
        ["help"] => return Ok(line(&[&words])),
        ["help", name, ..] if definition.find_subcommand(name).is_some() => return Ok(line(&[&words[..2]])),
        ["version", flag] if flag.starts_with('-') => return Ok(line(&[&["--version".to_owned()]])),
        ["version" | "--version" | "-V"] => return Ok(line(&[&["--version".to_owned()]])),
        ["--rebuild"] => words = vec!["pull".to_owned()],
        _ => {}
    }

    let (first, rest) = words.split_at(1);
    let Some(command) = definition.find_subcommand(&first[0]) else {
        let names: Vec<_> =
            definition.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name).collect();
        let fits = |name: &str| Cli::try_parse_from(line(&[&[name.to_owned()], rest])).is_ok();
        return match suggestions::for_first_word(&first[0], rest, &[&names[..], &["help", "version"]].concat(), fits) {
            Some(instead) => Err(Error::raw(
                ErrorKind::InvalidSubcommand,
                format!(
                    "{:?} is not a command. Try {instead}.\nTo give it to Claude as a prompt: yolo -- PROMPT\n",
                    first[0]
                ),
            )),
            None => Ok(for_claude(&words)),
        };
    };
    // A shell alias may put sandbox flags before any command. `--dry-run` is the one that can't be passed over.
    let applies = |id: &str| command.get_arguments().any(|flag| flag.get_id() == id && !flag.is_positional());
    if flags.iter().any(|(id, _)| id == "dry_run" && !applies(id)) {
        return Err(Error::raw(
            ErrorKind::UnknownArgument,
            format!("`yolo {}` has no dry run, so nothing was done\n", first[0]),
        ));
    }
    if suggestions::is_sentence(rest) && Cli::try_parse_from(line(&[&words])).is_err() {
        let text = format!(
            "`{}` is a command of yolo's. To give Claude these words as a prompt, put them in quotes\n",
            first[0]
        );
        return Err(Error::raw(ErrorKind::UnknownArgument, text));
    }
    let its_flags: Vec<_> = flags.into_iter().filter(|(id, _)| applies(id)).flat_map(|(_, words)| words).collect();
    let as_incognito = Vec::from_iter(is_incognito.then(|| "--as-incognito".to_owned()));
    Ok(line(&[first, &as_incognito, &its_flags, rest]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arranged(line: &str) -> String {
        let (args, definition) = (shlex::split(line).unwrap(), Cli::command());
        match arrange(sort(args, &definition), &definition) {
            Ok(words) => words[1..].join(" "),
            Err(error) => error.to_string().split(['.', ',']).nth(1).unwrap().trim().to_owned(),
        }
    }

    #[test]
    fn definitions_are_sound() {
        Cli::command().debug_assert();
    }

    #[test]
    fn yolos_flags_may_stand_among_claudes_arguments() {
        assert_eq!(
            arranged("yolo --allow a --resume 1 --allow=b -p exec --ssh"),
            "--allow a --allow=b --ssh -- --resume 1 -p exec"
        );
    }

    #[test]
    fn nothing_after_the_dashes_or_in_a_command_or_prompt_is_yolos() {
        for (line, expected) in [
            ("yolo -- --help", "-- --help"),
            ("yolo -- pull", "-- pull"),
            ("yolo -- status", "-- status"),
            ("yolo -p -- --allow", "-- -p -- --allow"),
            ("yolo --system-prompt --ssh", "-- --system-prompt --ssh"),
            ("yolo exec -- ls --allow x -- y", "exec -- ls --allow x -- y"),
            ("yolo exec ls --allow x", "exec -- ls --allow x"),
            ("yolo create b --prompt --ssh", "create b --prompt --ssh"),
        ] {
            assert_eq!(arranged(line), expected, "{line}");
        }
    }

    #[test]
    fn sentences_and_claudes_own_subcommands_go_to_claude() {
        for words in [
            "fix the bug",
            "'creat a file'",
            "lint the code",
            "run all the tests",
            "mcp list",
            "plugin install x",
            "update",
            "hello",
            "help me",
        ] {
            assert_eq!(arranged(&format!("yolo {words}")), format!("-- {}", words.replace('\'', "")));
        }
        assert_eq!(arranged("yolo -p status"), "-- -p status");
    }

    #[test]
    fn likely_command_gets_a_suggestion() {
        for (line, expected) in [
            ("yolo creat x", "Try `yolo create`"),
            ("yolo creat x --prompt 'do it'", "Try `yolo create`"),
            ("yolo --ssh atach x", "Try `yolo attach`"),
            ("yolo List", "Try `yolo list`"),
            ("yolo delte a b c", "Try `yolo delete`"),
            ("yolo portforward 80", "Try `yolo port-forward`"),
            ("yolo hlep", "Try `yolo help`"),
            ("yolo rm a b", "Try `yolo delete BRANCH`"),
            ("yolo run npm test", "Try `yolo` for a session"),
            ("yolo __branches", "Try `yolo --help`"),
            ("yolo rm x", "Try `yolo delete BRANCH`"),
            ("yolo status", "Try `yolo list` for the branch sandboxes"),
        ] {
            assert_eq!(arranged(line), expected, "{line}");
        }
    }

    #[test]
    fn all_after_an_agents_name_is_that_agents() {
        assert_eq!(arranged("yolo --ssh codex exec --allow x"), "--ssh --use=codex -- exec --allow x");
    }

    #[test]
    fn other_names_of_the_program_choose_the_command() {
        assert_eq!(arranged("/bin/yolo-incognito -p x"), arranged("yolo incognito -p x"));
        assert_eq!(arranged("yolo incognito exec -- true"), "exec --as-incognito -- true");
        assert_eq!(arranged("yolo-claude doctor --ssh -- x"), "__claude -- doctor --ssh -- x");
        for line in ["bin/yolo-pull", "yolo --rebuild"] {
            assert_eq!(arranged(line), "pull");
        }
    }

    #[test]
    fn flag_of_an_alias_is_passed_over_where_it_does_not_apply_and_a_dry_run_is_not() {
        assert_eq!(arranged("yolo --memory 8g --runtime vm list"), "list");
        assert_eq!(arranged("yolo --memory 8g --runtime vm doctor"), "doctor --runtime vm");
        assert!(parse(["yolo", "--dry-run", "delete", "x"].map(OsString::from)).is_err());
    }
}
