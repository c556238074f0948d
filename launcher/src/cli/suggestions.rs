//! A first word that is meant as a command must not become the prompt of an agent that asks no questions.

use crate::agent::command::SUBCOMMANDS;

/// Commands of other tools, and what does that job here.
const LIKELY_COMMANDS: [(&str, &str); 18] = [
    ("status info", "`yolo list` for the branch sandboxes, or `yolo doctor` for the set-up"),
    ("start run up open", "`yolo` for a session, `yolo exec -- COMMAND` for a command, or `yolo attach BRANCH`"),
    ("resume continue restart", "`yolo --continue`, `yolo --resume UUID` or `yolo attach BRANCH`"),
    ("new", "`yolo create BRANCH`"),
    ("rm remove destroy del", "`yolo delete BRANCH`"),
    ("down halt", "`yolo stop BRANCH`"),
    ("bash sh ssh enter", "`yolo exec -- bash`, or `yolo shell BRANCH`"),
    ("build rebuild", "`yolo pull`"),
    ("init setup configure settings", "`yolo policy`; a project needs no set-up, and may have a .yolo.toml"),
    ("block revoke disallow", "`yolo deny ENTRY`"),
    ("permit grant unblock", "`yolo allow ENTRY`"),
    ("signin logout", "`yolo login`"),
    ("prune", "`yolo clean`"),
    ("forward", "`yolo port-forward PORT`"),
    ("tail events", "`yolo log -f`"),
    ("check", "`yolo doctor`"),
    ("changes show", "`yolo diff`"),
    ("revert restore rollback", "`yolo undo`"),
];

/// Whether `rest`, the words after the first, read as English and not as a command's arguments.
pub fn is_sentence(rest: &[String]) -> bool {
    const SMALL_WORDS: &str = "a about all an and any are each every for from how in is it me my of on our that the these this to what why with";
    let words: Vec<_> =
        rest.iter().take_while(|word| !word.starts_with('-')).flat_map(|word| word.split_whitespace()).collect();
    words.len() >= 2 && words.iter().any(|word| SMALL_WORDS.split(' ').any(|small| small.eq_ignore_ascii_case(word)))
}

/// What to use instead, if `first` looks like a command and is none. `rest` are the words after it. `fits` tells
/// whether those would be right for one of the `commands`.
pub fn for_first_word(first: &str, rest: &[String], commands: &[&str], fits: impl Fn(&str) -> bool) -> Option<String> {
    if SUBCOMMANDS.contains(&first) {
        return None;
    }
    let word = first.to_lowercase();
    let is_sentence = is_sentence(rest);
    // yolo's own hidden commands start so, and a script may call one that is gone.
    if first.starts_with("__") {
        return Some("`yolo --help`".to_owned());
    }
    if let Some((_, instead)) = LIKELY_COMMANDS.iter().find(|(words, _)| words.split(' ').any(|likely| likely == word))
    {
        return (!is_sentence || ["rm", "del", "sh", "bash"].contains(&word.as_str())).then(|| (*instead).to_owned());
    }
    let most_typos = if word.len() < 7 { 1 } else { 2 };
    let close = commands.iter().map(|command| (strsim::damerau_levenshtein(&word, command), command));
    let (_, command) =
        close.filter(|(typos, command)| *typos <= most_typos && word.len() > 2 && command.len() > 2).min()?;
    (rest.iter().take_while(|word| !word.starts_with('-')).count() < 2 || fits(command))
        .then(|| format!("`yolo {command}`"))
}
