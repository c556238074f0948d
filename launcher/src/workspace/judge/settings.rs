//! Judges the agent's changes to a repository's settings.

use super::verdict::Verdict;
use bstr::ByteSlice;
use std::path::Path;
use yolo_policy::Repository;
use yolo_sync::git::{Facts, Key, is_inert_setting};

/// `now` has the host's facts. A repository that the agent has made, and the user has not used, has `agents_top`: the
/// share's directory. In any other, the user chooses where git fetches from and pushes to.
pub fn verdict(name: &str, values: Option<&[u8]>, now: &Facts, agents_top: Option<&Path>) -> Verdict {
    let (section, rest) = name.split_once('.').unwrap_or_default();
    let (subsection, last) = rest.rsplit_once('.').unwrap_or(("", rest));
    let has = |name: String| now.contains_key(&Key::Setting(name));
    let is_word = |word: &str| word.starts_with(char::is_alphanumeric) && !word.contains(['/', ':', '\\']);
    let is_remote = |remote: &str| is_word(remote) && (agents_top.is_some() || has(format!("remote.{remote}.url")));
    let is_tracked = |remote: &str| {
        let mut branches = now.range(Key::Setting("branch.".into())..Key::Setting("branch/".into()));
        branches.any(|(key, old)| {
            matches!(key, Key::Setting(name) if name.ends_with(".remote")) && *old == [remote, "\0"].concat()
        })
    };
    // A push to a repository on this machine runs its hooks, and those in the workspace are guarded.
    let is_place = |url: &str| {
        agents_top.is_some_and(|top| {
            Repository::url(url).is_some() || (Path::new(url).starts_with(top) && !url.contains(".."))
        })
    };
    let is_harmless = |value: &str| match (section, last) {
        ("remote" | "submodule", "url") => is_place(value) && (section != "remote" || is_word(subsection)),
        ("remote", "fetch") => value.trim_start_matches('+').split_once(':').is_some_and(|(from, to)| {
            let branches = from.strip_prefix("refs/heads/");
            is_remote(subsection)
                && branches.is_some_and(|branches| to == format!("refs/remotes/{subsection}/{branches}"))
        }),
        ("branch", "remote" | "pushremote") if agents_top.is_some() => value == "." || is_remote(value),
        ("branch", "remote") => {
            !has(name.to_owned()) && (value == "." || (is_remote(value) && (value == "origin" || is_tracked(value))))
        }
        // It chooses what the user's next `git pull` brings.
        ("branch", "merge") => {
            value.strip_prefix("refs/heads/").is_some_and(|branch| [subsection, "main", "master"].contains(&branch))
        }
        _ => false,
    };
    let may_land = match values {
        Some(values) => values.to_str_lossy().split_terminator('\0').all(is_harmless),
        None if section == "branch" => !now.contains_key(&Key::Ref(format!("refs/heads/{subsection}"))),
        None => section == "submodule" || (section == "remote" && agents_top.is_some()),
    };
    match (section, last) {
        _ if is_inert_setting(name) || may_land => Verdict::Land,
        ("branch", _) if values.is_none() => Verdict::Stay(None),
        // Tools set these all the time, and the user's git does well without them.
        ("core", "hookspath" | "sparsecheckout" | "sparsecheckoutcone")
        | ("branch", "merge")
        | ("submodule", "url") => Verdict::Stay(None),
        _ => Verdict::risky("Git may run a program that this setting names, or send your work where it says."),
    }
}
