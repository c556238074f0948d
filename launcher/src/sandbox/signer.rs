//! `--sign`: signs the agent's commits as the user's git would. The agent gets the signature, and no way to the key.

use super::credentials::{Attendance, Runner};
use crate::{
    config::Config,
    host::{git, one_line, program, secrets::has_secret},
};
use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use std::{fs, time::Duration};

const MAX_COMMIT_BYTES: usize = 1 << 20;
/// The user may have to touch a key, or to answer a dialog.
const PATIENCE: Duration = Duration::from_secs(120);
/// The terminal is the agent's, so no program may ask for a passphrase there. Its first argument is its input.
const WITH_NO_TERMINAL: &str = r#"unset GPG_TTY; SSH_ASKPASS_REQUIRE=force exec "$@" <"$0""#;

pub struct Signer {
    /// `NAME <EMAIL>`.
    committer: String,
    program: String,
    key: Key,
    runner: Runner,
}

enum Key {
    /// For gpg or gpgsm.
    Named(String),
    SshFile(String),
    /// A public key, whose private half an SSH agent has.
    SshText(String),
    /// A command whose first line is such a text.
    SshCommand(String),
}

impl Signer {
    pub fn of(config: &Config) -> Result<Self> {
        let workspace = &config.project.workspace;
        let listing = program::ask(git::command(workspace).args(["config", "--list", "--show-scope", "-z"]))?;
        let fields = Vec::from_iter(listing.split_terminator('\0'));
        // A repository may be a stranger's, so its own settings name no program.
        let counts = |[scope, pair]: &&[&str; 2]| {
            ["global", "system"].contains(scope) || pair.starts_with("user.") || pair.starts_with("gpg.format\n")
        };
        let all = Vec::from_iter(
            fields.as_chunks::<2>().0.iter().filter(counts).flat_map(|[_, pair]| git::split_pairs(pair)),
        );
        let setting = |name: &str| all.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.trim().to_owned());
        let identity = |part: &str| {
            let value = setting(&format!("committer.{part}")).or(setting(&format!("user.{part}")));
            value.with_context(|| format!("--sign needs your git's user.{part}"))
        };
        let committer = format!("{} <{}>", identity("name")?, identity("email")?);

        let (format, named) = (setting("gpg.format").unwrap_or("openpgp".to_owned()), setting("user.signingkey"));
        let (usual_program, key) = match (format.as_str(), named) {
            ("openpgp", key) => {
                (setting("gpg.program").unwrap_or("gpg".into()), Key::Named(key.unwrap_or(committer.clone())))
            }
            ("x509", key) => ("gpgsm".into(), Key::Named(key.unwrap_or(committer.clone()))),
            ("ssh", Some(key)) if key.starts_with("key::") || key.starts_with("ssh-") => {
                ("ssh-keygen".into(), Key::SshText(key))
            }
            ("ssh", Some(path)) => {
                let path = path.strip_prefix("~/").map_or(workspace.join(&path), |rest| config.host.home.join(rest));
                ("ssh-keygen".into(), Key::SshFile(path.display().to_string()))
            }
            ("ssh", None) => {
                let command =
                    setting("gpg.ssh.defaultkeycommand").context("--sign needs your git's user.signingkey")?;
                ("ssh-keygen".into(), Key::SshCommand(command))
            }
            _ => bail!("--sign: git has no gpg.format {format:?}"),
        };
        let program = setting(&format!("gpg.{format}.program")).unwrap_or(usual_program);
        Ok(Self { committer, program, key, runner: Runner::new(config, workspace) })
    }

    /// The repository has a say in both, so the user is told of each new pair.
    pub fn notice(&self) -> String {
        let (Key::Named(key) | Key::SshFile(key) | Key::SshText(key) | Key::SshCommand(key)) = &self.key;
        format!("the agent's commits are signed as {}, with {key:?}", self.committer)
    }

    /// Returns the signature, and a line about the commit for the log.
    pub fn sign(&self, commit: &[u8]) -> Result<(String, String)> {
        let description = check(commit, &self.committer)?;
        let directory = tempfile::tempdir()?;
        let [file, key_file] = ["commit", "key.pub"].map(|name| directory.path().join(name).display().to_string());
        fs::write(&file, commit)?;
        let run = |args: &[&str]| {
            let words = ["/bin/sh", "-c", WITH_NO_TERMINAL, &file].into_iter().chain(args.iter().copied());
            let words = Vec::from_iter(words.map(str::to_owned));
            self.runner.run(&words, Attendance::Background, PATIENCE).context("the user's machine could not sign it")
        };
        let with_ssh = |key: &str| -> Result<String> {
            run(&[&self.program, "-Y", "sign", "-n", "git", "-f", key, &file])?;
            Ok(fs::read_to_string(format!("{file}.sig"))?)
        };
        let with_ssh_text = |text: &str| {
            fs::write(&key_file, text.lines().next().unwrap_or_default().trim_start_matches("key::"))?;
            with_ssh(&key_file)
        };
        let signature = match &self.key {
            Key::Named(key) => run(&[&self.program, "--status-fd=2", "-bsau", key])?,
            Key::SshFile(path) => with_ssh(path)?,
            Key::SshText(text) => with_ssh_text(text)?,
            Key::SshCommand(command) => with_ssh_text(&run(&["/bin/sh", "-c", command])?)?,
        };
        ensure!(signature.starts_with("-----BEGIN "), "{} gave no signature", self.program);
        Ok((signature, description))
    }
}

/// Fails unless `bytes` are a commit as git writes one, of this `committer`. Returns its tree and its subject.
fn check(bytes: &[u8], committer: &str) -> Result<String> {
    const MALFORMED: &str = "only a commit is signed, of 1 MiB at most, and this is none";
    ensure!(bytes.len() <= MAX_COMMIT_BYTES && !bytes.contains(&0), MALFORMED);
    let (head, message) = bytes.split_once_str("\n\n").context(MALFORMED)?;
    let head = head.to_str_lossy();
    let mut lines = head.split('\n').peekable();
    let mut field = |name: &str| lines.next_if(|line| line.starts_with(name)).map(|line| &line[name.len()..]);

    let is_id = |text: &&str| [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let tree = field("tree ").filter(is_id).context(MALFORMED)?;
    while let Some(parent) = field("parent ") {
        ensure!(is_id(&parent), MALFORMED);
    }
    field("author ").and_then(person).context(MALFORMED)?;
    let named = field("committer ").and_then(person).context(MALFORMED)?;
    field("encoding ");
    // The merge of a signed tag has that tag in it, on lines that start with a space.
    while field("mergetag object ").is_some() {
        while field(" ").is_some() {}
    }
    ensure!(lines.next().is_none(), MALFORMED);
    // Git drops some punctuation from the ends of a name, and which depends on its version.
    let plain = |person: &str| person.replace(". <", " <");
    ensure!(plain(named) == plain(committer), "only a commit with the user as its committer is signed: {committer}");

    let subject = message.lines().next().unwrap_or_default().to_str_lossy();
    Ok(format!("tree {tree:.12}: {}", if has_secret(&subject) { String::new() } else { one_line(&subject, 72) }))
}

/// The `NAME <EMAIL>` of a line that goes on with a time and a zone.
fn person(line: &str) -> Option<&str> {
    let [zone, time, person] = Vec::from_iter(line.rsplitn(3, ' '))[..] else { return None };
    let has_time = time.parse::<u64>().is_ok() && zone.len() == 5 && zone.parse::<i16>().is_ok();
    (has_time && person.ends_with('>') && person.matches(['<', '>']).count() == 2).then_some(person)
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: &str = "Me <me@example.com>";

    #[test]
    fn only_a_commit_of_the_users_is_signed() {
        let id = "a".repeat(40);
        let commit =
            format!("tree {id}\nparent {id}\nauthor You <you@example.com> 1 +0000\ncommitter {USER} 1 -0100\n\nFix\n");
        assert_eq!(check(commit.as_bytes(), USER).unwrap(), "tree aaaaaaaaaaaa: Fix");
        let with_tag = commit.replace("\n\n", "\nencoding latin1\nmergetag object a\n type commit\n \n v1\n\n");
        check(with_tag.as_bytes(), USER).unwrap();
        for (from, to) in [
            ("tree ", "object "),
            ("tree a", "tree "),
            ("parent a", "parent z"),
            ("committer Me", "committer Other"),
            ("me@", "other@"),
            ("0100\n", "0100\ncommitter Other <a> 1 +0000\n"),
            ("0100\n", "0100\ngpgsig a\n"),
            ("0100\n", "0100\n continued\n"),
            (" 1 -0100", ""),
            ("Fix", "\0"),
            ("Fix", &"a".repeat(MAX_COMMIT_BYTES)),
        ] {
            assert!(check(commit.replace(from, to).as_bytes(), USER).is_err(), "{from:?} to {to:.40}");
        }
    }
}
