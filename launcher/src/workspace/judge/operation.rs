//! What an unfinished merge, rebase or cherry-pick will do when the user carries it on.

use bstr::{BString, ByteSlice};
use yolo_sync::git::Operation;

/// The files that name commits, which git will merge or go back to.
const WITH_COMMITS: &str =
    "MERGE_HEAD MERGE_AUTOSTASH onto orig-head autostash stopped-sha amend head abort-safety squash-onto
    update-refs";
/// Messages, marks and records of what is done. Git shows them, or acts on no more than that they are there.
const INERT: &str =
    "MERGE_MSG MERGE_MODE SQUASH_MSG message message-squash message-fixup current-fixups author-script done end
    msgnum patch git-rebase-todo.backup rewritten-list rewritten-pending interactive quiet verbose signoff dropped
    allow_rerere_autoupdate drop_redundant_commits keep_redundant_commits no-reschedule-failed-exec
    reschedule-failed-exec cdate_is_adate ignore_date";
const PICKS: &str = "pick p reword r edit e squash s fixup f revert";

/// The commits that `after` names, unless it has anything else that may run a program or write a file, and that was not
/// in the user's version `before`.
pub fn commits_of(before: &Operation, after: &Operation) -> Option<Vec<BString>> {
    let mut commits = Vec::new();
    for (path, text) in after.0.iter().filter(|(path, text)| before.0.get(*path) != Some(text)) {
        let name = Some(path).filter(|path| !path.starts_with("rebase-apply/"))?.rsplit('/').next()?;
        let is_in = |list: &str, word: &[u8]| list.split_whitespace().any(|listed| listed.as_bytes() == word);
        let is_branch = |line: &[u8]| line.starts_with(b"refs/heads/") && !line.contains_str("..");
        let is_commit = |word: &[u8]| (4..=64).contains(&word.len()) && word.iter().all(u8::is_ascii_hexdigit);
        for line in
            text.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty() && !is_in(INERT, name.as_bytes()))
        {
            let words: Vec<_> =
                line.fields_with(|c| c.is_ascii_whitespace()).filter(|word| !matches!(*word, b"-C" | b"-c")).collect();
            let is_users = || before.0.get(path).is_some_and(|old| old.lines().any(|own| own.trim_ascii() == line));
            match (name, &words[..]) {
                _ if is_users() => {}
                ("update-refs", _) if is_branch(line) || line.iter().all(|digit| *digit == b'0') => {}
                (_, [id]) if is_in(WITH_COMMITS, name.as_bytes()) && is_commit(id) => commits.push((*id).into()),
                ("git-rebase-todo" | "todo", [step, id, ..]) if is_in(PICKS, step) && is_commit(id) => {
                    commits.push((*id).into())
                }
                ("git-rebase-todo" | "todo", [step, ..])
                    if step.starts_with(b"#") || is_in("break b drop d noop", step) => {}
                ("git-rebase-todo", [b"update-ref" | b"u", branch]) if is_branch(branch) => {}
                ("head-name", _) if is_branch(line) || line == b"detached HEAD" => {}
                ("strategy", [b"ort" | b"recursive"]) => {}
                ("strategy_opts", [option]) if is_in("ours theirs", option.trim_with(|c| "'\"-".contains(c))) => {}
                ("gpg_sign_opt", _) => {}
                ("opts", _) if !line.to_ascii_lowercase().contains_str("strategy") && !line.contains_str("include") => {
                }
                _ => return None,
            }
        }
    }
    Some(commits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, text: &str) -> Operation {
        Operation([(name.to_owned(), text.into())].into())
    }

    #[test]
    fn only_what_the_user_has_put_there_may_run_a_program() {
        let todo = |text| with("rebase-merge/git-rebase-todo", text);
        assert_eq!(
            commits_of(&todo(""), &todo("# note\npick abcd12 one\nfixup -C 1234ab two\n")),
            Some(vec!["abcd12".into(), "1234ab".into()])
        );
        assert_eq!(commits_of(&todo("pick abcd\nexec make\n"), &todo("exec make\n")), Some(Vec::new()));
        for text in ["exec make", " x make", "pick main", "reset refs/yolo/a", "update-ref refs/replace/a"] {
            assert_eq!(commits_of(&todo(""), &todo(text)), None, "{text}");
        }
        for (name, text) in [
            ("rebase-merge/strategy", "evil"),
            ("sequencer/opts", "[options]\nStrategy = evil"),
            ("rebase-apply/patch", ""),
        ] {
            assert_eq!(commits_of(&Operation::default(), &with(name, text)), None, "{name}");
        }
    }
}
