//! The host's git, and what it says of a repository that an agent may have written to.

use super::{program::ask, real_path};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use yolo_policy::Repository;

/// The hooks that git runs in a checkout.
pub const HOOKS: &str =
    "applypatch-msg commit-msg post-checkout post-commit post-merge post-rewrite pre-applypatch pre-commit
    pre-merge-commit pre-push pre-rebase prepare-commit-msg";

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Git with no way to run a program of the repository's choosing, as long as it is only asked to read.
pub fn command(directory: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(directory).args(["--no-pager", "-c", "core.fsmonitor=false", "-c", "safe.directory=*"]);
    git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")]);
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    git
}

/// For a command that compares the work tree with the index. Git would run each file's clean filter, which may be a
/// script that an agent has edited.
pub fn without_filters(directory: &Path) -> Command {
    let filters =
        pairs(command(directory).args(["config", "-z", "--get-regexp", r"^filter\..*\.(clean|process|required)$"]));
    let mut git = command(directory);
    for (number, (key, _)) in filters.iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), "");
    }
    git.env("GIT_CONFIG_COUNT", filters.len().to_string());
    git
}

/// The keys and values that a `git config -z` prints; none if it fails.
pub fn pairs(git: &mut Command) -> Vec<(String, String)> {
    split_pairs(&ask(git).unwrap_or_default())
}

pub fn split_pairs(listing: &str) -> Vec<(String, String)> {
    let pairs = listing.split_terminator('\0').map(|pair| pair.split_once('\n').unwrap_or((pair, "true")));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// The text of one of git's own files, if that is a regular file of a likely size.
pub fn read_small_file(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|found| found.is_file() && found.len() <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

/// The keys and values of one configuration file, with no run of git. Includes are not followed, and subsections are
/// left out of the keys. Git itself would cost each start a process for each submodule, and gix-config brings some
/// thirty crates.
pub fn read_config(path: &Path) -> Vec<(String, String)> {
    let text = read_small_file(path).unwrap_or_default().replace("\r\n", "\n").replace("\\\n", "");
    let (mut section, mut pairs) = ("", Vec::new());
    for mut line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            (section, line) = (header.split([' ', '\t', '.']).next().unwrap_or_default(), rest.trim());
        }
        let (name, rest) = line.split_at(line.find(|c: char| !c.is_alphanumeric() && c != '-').unwrap_or(line.len()));
        if !name.is_empty() {
            let value = rest.trim().strip_prefix('=').map_or("true".to_owned(), unquote);
            pairs.push((format!("{section}.{name}").to_lowercase(), value));
        }
    }
    pairs
}

/// Takes git's quotes, escapes and comment off a value.
fn unquote(text: &str) -> String {
    let (mut rest, mut value, mut length, mut is_quoted) = (text.trim().as_bytes(), Vec::new(), 0, false);
    loop {
        let (byte, tail) = match rest {
            [] => break,
            [b'#' | b';', ..] if !is_quoted => break,
            [b'"', tail @ ..] => {
                (is_quoted, rest) = (!is_quoted, tail);
                continue;
            }
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), tail)
            }
            [b'\\', b'n', tail @ ..] => (b'\n', tail),
            [b'\\', b't', tail @ ..] => (b'\t', tail),
            [b'\\', byte, tail @ ..] | [byte, tail @ ..] => (*byte, tail),
        };
        value.push(byte);
        if is_quoted || !byte.is_ascii_whitespace() {
            length = value.len();
        }
        rest = tail;
    }
    String::from_utf8_lossy(&value[..length]).into_owned()
}

/// The paths in the text of an `info/alternates`. A relative one starts at the directory of objects.
pub fn alternates(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| if line.starts_with('"') { unquote(line) } else { line.to_owned() })
}

/// The path that a file like `.git` or `gitdir` holds, made absolute.
pub fn pointed_at(pointer: &Path) -> Option<PathBuf> {
    let text = read_small_file(pointer)?;
    Some(pointer.parent()?.join(text.strip_prefix("gitdir: ").unwrap_or(&text).trim_end_matches(['\r', '\n'])))
}

/// The same, with its links resolved.
pub fn follow(pointer: &Path) -> Option<PathBuf> {
    pointed_at(pointer).map(|path| real_path(&path))
}

/// An agent can point `.git` at any repository, so one outside the work tree is certain only if it points back.
pub fn common_directory(work_tree: &Path) -> Option<PathBuf> {
    let dot_git = work_tree.join(".git");
    let own = follow(&dot_git).or_else(|| dot_git.canonicalize().ok()).filter(|own| own.is_dir())?;
    if own.starts_with(work_tree) {
        return Some(own);
    }
    if own.parent()?.ends_with("worktrees") && follow(&own.join("gitdir")) == Some(dot_git) {
        return Some(own.parent()?.parent()?.to_owned());
    }
    let (_, back) = read_config(&own.join("config")).into_iter().rfind(|(key, _)| key == "core.worktree")?;
    (real_path(&own.join(back)) == work_tree).then_some(own)
}

/// A remote's URL with no user name or password in it, or `None` for a local path.
pub fn without_credentials(remote: &str) -> Option<String> {
    let mut url = Repository::url(remote)?;
    if url.scheme() == "ssh" {
        return Some(remote.to_owned());
    }
    url.set_username("").and_then(|()| url.set_password(None)).ok().map(|()| url.into())
}

/// The URLs of all remotes, and those that a plain `git push` goes to.
pub fn fetch_and_push_urls(work_tree: &Path) -> (Vec<String>, Vec<String>) {
    let settings = pairs(command(work_tree).args(["config", "-z", "--get-regexp", r"^remote\."]));
    let named = settings.iter().filter_map(|(key, value)| Some((key["remote.".len()..].rsplit_once('.')?, value)));
    let fetch = named.clone().filter(|((_, key), _)| *key == "url").map(|(_, url)| url.clone()).collect();
    let remotes: BTreeSet<_> = named.map(|((remote, _), _)| remote).collect();
    let default = settings.iter().rfind(|(key, _)| key == "remote.pushdefault").map(|(_, remote)| &**remote);
    let mut choices = default.into_iter().chain(["origin"]).chain(remotes.iter().copied());
    let push = choices
        .find(|remote| remotes.contains(remote))
        .and_then(|remote| ask(command(work_tree).args(["remote", "get-url", "--push", "--all", "--", remote])).ok());
    (fetch, push.unwrap_or_default().lines().map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn configuration_is_read_as_git_reads_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# comment\r\n[Core] Bare\r\n\tworktree = ../a b  # comment\n\
                    [lfs]\nstorage=\" a#\\\"b\\\\\"c\\\nd\n;x = y\nempty =\n";
        fs::write(&file, text).unwrap();
        let by_git = pairs(command("/".as_ref()).args(["config", "--list", "-z", "--file"]).arg(file.path()));
        assert_eq!(by_git.len(), 4);
        assert_eq!(read_config(file.path()), by_git);
    }
}
