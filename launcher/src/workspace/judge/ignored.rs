//! Whether a `.gitignore` keeps the user's secrets out of their next `git add`.

use crate::workspace::{mask, share::Share};
use bstr::ByteSlice;
use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
};
use std::collections::BTreeMap;
use yolo_sync::{RelPath, folded};

pub const UNCOVERS: &str = "Git would no longer ignore a file of yours that has secrets, or is hidden.";

pub fn is_gitignore(path: &RelPath) -> bool {
    path.name().starts_with(b".") && folded(path.name()) == ".gitignore"
}

/// The texts that are to replace the host's, by their directories.
pub type Replaced = BTreeMap<RelPath, Vec<u8>>;

/// Whether any masked or hidden file is less ignored once `directory` has a `.gitignore` with `text`.
pub fn uncovers(share: &Share, replaced: &Replaced, directory: &RelPath, text: &[u8]) -> bool {
    let mut after = replaced.clone();
    after.insert(directory.folded(), text.to_owned());
    let mut secrets = share.secret_paths().filter(|secret| secret.folded().starts_with(&directory.folded()));
    // A repository inside another does not keep the outer one from taking its files.
    let checkouts = Vec::from_iter(share.side.known.repositories.checkouts().cloned().chain([RelPath::default()]));
    secrets.any(|secret| {
        let mut around = checkouts.iter().filter(|checkout| secret.starts_with(checkout));
        around.any(|checkout| rank(share, &after, checkout, secret) < rank(share, replaced, checkout, secret))
    })
}

/// 2 if these files ignore `path`, and 0 if they say not to. With 1 the user's other files decide.
fn rank(share: &Share, replaced: &Replaced, checkout: &RelPath, path: &RelPath) -> u8 {
    let top = &share.side.root.path;
    let (mut files, mut rank) = (Vec::<Gitignore>::new(), 1);
    let parts: Vec<_> = path.ancestors().take_while(|part| part != checkout).collect();
    for part in parts.iter().rev() {
        let directory = part.parent();
        let on_host = || mask::read(&share.side.root, &directory.join(".gitignore"));
        let text = replaced.get(&directory.folded()).cloned().or_else(on_host).unwrap_or_default();
        let mut builder = GitignoreBuilder::new(directory.within(top));
        for line in text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).lines() {
            // Git knows no `{a,b}`, and takes no white space but a blank for the end of a line.
            let line = line.to_str_lossy().replace('{', "[{]").replace('}', "[}]");
            let is_plain = !line.trim_end_matches(' ').ends_with(char::is_whitespace) && !line.contains('\0');
            let is_read = is_plain && builder.add_line(None, &line).is_ok();
            // What can't be read as git reads it counts for the worse.
            if line.starts_with('!') && (!is_read || line.contains("[:")) {
                return 0;
            }
        }
        files.extend(builder.build());
        let whole = part.within(top);
        match files.iter().rev().map(|file| file.matched(&whole, whole.is_dir())).find(|found| !found.is_none()) {
            Some(Match::Ignore(_)) => return 2,
            Some(_) => rank = 0,
            None => {}
        }
    }
    rank
}
