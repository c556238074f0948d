//! Changes a repository's facts. A fact that is no longer as the change expects is left alone.

use super::{
    facts::{FactChange, Facts, IndexEntry, Key, Kind, Operation, is_id, stashes},
    read::{Setting, read_file, setting_facts},
    repository::{Repository, as_owner_of, finish, plain_git, run},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BString, ByteSlice, ByteVec};
use std::{
    collections::BTreeMap,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

const CHANGED: &str = "it has changed meanwhile";

/// Why each change that was not made has failed.
pub type Failures = BTreeMap<Key, String>;

impl Repository {
    /// Makes a repository with no facts but a `HEAD`, for the checkout at `work_tree`. `top` is where the path of a
    /// worktree's main checkout starts.
    pub fn create(work_tree: &Path, kind: &Kind, top: &Path) -> Result<Self> {
        ensure!(work_tree.join(".git").symlink_metadata().is_err(), "it has a .git already");
        if let Kind::WorktreeOf(main) = kind {
            // Git adds a worktree only in an empty directory.
            let main = Self::open(&main.within(top))?;
            let empty = main
                .common
                .join(format!("yolo-{:x}", fastrand::u64(..)))
                .join(work_tree.file_name().context("it has a name")?);
            run(main.git_as_owner(&["worktree", "add", "--quiet", "--no-checkout", "--detach"]).arg(&empty), b"")?;
            let made = Self::open(&empty)?;
            let pointer = [b"gitdir: ", made.own.as_os_str().as_bytes(), b"\n"].concat();
            made.store(&work_tree.join(".git"), |file| file.write_all(&pointer))?;
            made.store(&made.own.join("gitdir"), |file| {
                file.write_all(work_tree.join(".git\n").as_os_str().as_bytes())
            })?;
            fs::remove_dir_all(empty.with_file_name(""))?;
        } else {
            let mut init = as_owner_of(work_tree, plain_git(work_tree));
            init.args(["init", "--quiet", "--template=", &format!("--object-format={}", kind.value())]);
            run(&mut init, b"")?;
            let made = Self::open(work_tree)?;
            for directory in ["hooks", "info"].map(|name| made.own.join(name)) {
                made.store(&directory.join("made"), |_| Ok(()))
                    .and_then(|()| fs::remove_file(directory.join("made")))?;
            }
        }
        Self::open(work_tree)
    }

    /// Removes a checkout's `.git`. A worktree's own directory in the main repository goes with it.
    pub fn remove(work_tree: &Path) -> Result<()> {
        let dot_git = work_tree.join(".git");
        if let Some(worktree) = Self::open(work_tree).ok().filter(|it| it.own != it.common && dot_git.is_file()) {
            fs::remove_dir_all(worktree.own)?;
        }
        match dot_git.symlink_metadata() {
            Ok(found) if found.is_dir() => Ok(fs::remove_dir_all(dot_git)?),
            Ok(_) => Ok(fs::remove_file(dot_git)?),
            Err(_) => Ok(()),
        }
    }

    /// Each branch that is checked out in a worktree, with that worktree.
    pub fn checked_out(&self) -> Result<Vec<(String, PathBuf)>> {
        if !self.common.join("worktrees").exists() {
            return Ok(Vec::new());
        }
        let (listing, mut all) = (self.ask(&["worktree", "list", "--porcelain"], b"")?, Vec::new());
        let mut place = PathBuf::new();
        for (field, value) in listing.lines().filter_map(|line| line.split_once_str(" ")) {
            match field {
                // Git names the main one after its git directory, which may be elsewhere.
                b"worktree" if self.own == self.common && place.as_os_str().is_empty() => {
                    place = self.work_tree.clone()
                }
                b"worktree" => place = value.to_path_lossy().into(),
                b"branch" => all.push((value.to_str_lossy().into_owned(), place.clone())),
                _ => {}
            }
        }
        Ok(all)
    }

    /// The objects that the changes need must be there. If the index is locked, git is at work, and nothing is changed.
    pub fn apply(&self, changes: &[FactChange]) -> Failures {
        let all_fail = |error: anyhow::Error| changes.iter().map(|it| (it.key.clone(), format!("{error:#}"))).collect();
        let mut failures = Failures::new();
        let of_kind = |is_so: fn(&Key) -> bool| Vec::from_iter(changes.iter().filter(|change| is_so(&change.key)));
        let (index, settings) =
            (of_kind(|key| matches!(key, Key::Index(_))), of_kind(|key| matches!(key, Key::Setting(_))));
        if self.own.join("index.lock").exists() {
            return all_fail(anyhow!("{:?} is there, so git seems to be at work", self.own.join("index.lock")));
        }
        if !index.is_empty() || !settings.is_empty() {
            let applied = self.settings().and_then(|now| {
                self.apply_to_index(&index, &now, &mut failures)?;
                self.apply_settings(&settings, &now, &mut failures);
                Ok(())
            });
            if let Err(error) = applied {
                return all_fail(error);
            }
        }

        let is_plain =
            |change: &&FactChange| [&change.before, &change.after].into_iter().flatten().all(|value| is_id(value));
        let (plain, symbolic): (Vec<_>, Vec<_>) =
            of_kind(|key| matches!(key, Key::Ref(_))).into_iter().partition(is_plain);
        let mut attempt = |change: &FactChange, outcome: Result<()>| {
            failures.extend(outcome.err().map(|error| (change.key.clone(), format!("{error:#}"))));
        };
        for change in changes {
            if let Key::File(file) = &change.key {
                attempt(change, self.replace_file(&self.place_of(*file), &change.before, &change.after));
            }
        }
        // One branch may take another's place, which git refuses within a transaction.
        if !plain.is_empty() && self.update_refs(&plain).is_err() {
            let (going, staying): (Vec<_>, Vec<_>) = plain.into_iter().partition(|change| change.after.is_none());
            going.into_iter().chain(staying).for_each(|change| attempt(change, self.update_refs(&[change])));
        }
        symbolic.into_iter().for_each(|change| attempt(change, self.update_symbolic_ref(change)));
        for change in changes {
            match change.key {
                Key::Stashes => attempt(change, self.update_stashes(change)),
                Key::Operation => attempt(change, self.update_operation(change)),
                _ => {}
            }
        }
        failures
    }

    /// Whenever git writes the index, it may read a file through its filter, which an agent can choose.
    fn without_filters(&self, settings: &[Setting], args: &[&str]) -> Command {
        let mut git = self.git_as_owner(args);
        let filters: Vec<_> = settings.iter().filter(|setting| setting.key.starts_with("filter.")).collect();
        for (number, Setting { key, .. }) in filters.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), "");
        }
        git.env("GIT_CONFIG_COUNT", filters.len().to_string());
        git
    }

    fn apply_to_index(&self, changes: &[&FactChange], settings: &[Setting], failures: &mut Failures) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        // It locks the index before it reads its input, so no one else can write between the comparison and the change.
        let mut update = self.without_filters(settings, &["update-index", "-z", "--index-info"]);
        let mut update = update.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        for _ in 0..10_000 {
            if self.own.join("index.lock").exists() || update.try_wait()?.is_some() {
                break;
            }
            thread::sleep(Duration::from_micros(200));
        }
        let now = self.index();
        let [mut removed, mut added, mut skipped, mut intended, mut files] = [const { BString::new(Vec::new()) }; 5];
        for FactChange { key, before, after } in changes.iter().filter(|_| now.is_ok()) {
            let (Key::Index(path), Ok(now)) = (key, &now) else { continue };
            if now.get(key) != before.as_ref() {
                failures.insert(key.clone(), CHANGED.to_owned());
                continue;
            }
            let (place, path) = (path.within(&self.work_tree), [path.as_bytes(), b"\0"].concat());
            if let Some(entry) = before.as_ref().and_then(|value| IndexEntry::all(value).next()) {
                removed.push_str([b"0 ", entry.id, b"\t", &path].concat());
            }
            for IndexEntry { flag, mode, id, stage } in after.iter().flat_map(|value| IndexEntry::all(value)) {
                match flag {
                    // Git would take all that is in a directory.
                    b'N' if place.symlink_metadata().is_ok_and(|found| found.is_dir()) => {}
                    b'N' => intended.push_str(&path),
                    _ => added.push_str([mode, b" ", id, &[b' ', stage, b'\t'], &path].concat()),
                }
                skipped.push_str(if flag == b'S' { &path[..] } else { b"" });
                files.push_str(if (flag, stage) == (b'H', b'0') && mode != b"160000" { &path[..] } else { b"" });
            }
        }
        removed.push_str(added);
        if finish(update, &removed).and(now)?.is_empty() && self.is_copy {
            // It only spares the refresh below some work.
            let _ = self.note_unchanged_files();
        }
        let skip = ["update-index", "-z", "--skip-worktree", "--stdin"];
        let intend = ["add", "--intent-to-add", "--force", "--pathspec-file-nul", "--pathspec-from-file=-"];
        let with_paths = |args: &[&str], paths: &[u8]| {
            paths.is_empty() || run(&mut self.without_filters(settings, args), paths).is_ok()
        };
        // The next look finds what these have left undone.
        with_paths(&skip, &skipped);
        with_paths(&intend, &intended);
        // Until it has compared them once, much of git takes the files of the new entries for changed. It matches each entry
        // against each path that it is given, so with many it is quicker to compare all files.
        if changes.len() > 50
            || !with_paths(&["add", "--refresh", "--pathspec-file-nul", "--pathspec-from-file=-"], &files)
        {
            let refresh = ["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"];
            let _ = run(&mut self.without_filters(settings, &refresh), b"");
        }
        Ok(())
    }

    fn apply_settings(&self, changes: &[&FactChange], now: &[Setting], failures: &mut Failures) {
        let (now, mut added): (Facts, _) = (setting_facts(now), Vec::new());
        for change @ FactChange { key, before, after } in changes {
            let Key::Setting(name) = key else { continue };
            let unset = || run(&mut self.git_as_owner(&["config", "--local", "--unset-all", "--", name]), b"");
            match (now.get(key) == before.as_ref(), before) {
                (false, _) => drop(failures.insert(key.clone(), CHANGED.to_owned())),
                (true, Some(_)) if unset().is_err() => {
                    drop(failures.insert(key.clone(), "git can't unset it".to_owned()))
                }
                (true, _) => added.extend(after.as_ref().map(|values| (change, name, values.to_str_lossy()))),
            }
        }
        // A repository may have hundreds, and `git config` takes one at a time.
        let pairs = added.iter().flat_map(|(_, name, values)| {
            values.split_terminator('\0').map(|value| ((*name).clone(), value.to_owned()))
        });
        if let Some(Err(error)) = (!added.is_empty()).then(|| self.add_to_config(&config_text(pairs))) {
            failures.extend(added.iter().map(|(change, ..)| (change.key.clone(), format!("{error:#}"))));
        }
    }

    fn add_to_config(&self, text: &str) -> Result<()> {
        let config = self.common.join("config").canonicalize()?;
        let lock = config.with_file_name("config.lock");
        fs::File::create_new(&lock).context("git is changing its settings")?;
        let added = fs::read(&config).and_then(|old| {
            let mut file = fs::File::options().append(true).open(&config)?;
            std::io::Write::write_all(
                &mut file,
                [if old.ends_with(b"\n") { "" } else { "\n" }, text].concat().as_bytes(),
            )
        });
        Ok(fs::remove_file(lock).and(added)?)
    }

    fn replace_file(&self, path: &Path, before: &Option<BString>, after: &Option<BString>) -> Result<()> {
        ensure!(read_file(path)? == *before, CHANGED);
        match after {
            Some(text) => Ok(self.store(path, |file| file.write_all(text))?),
            None => Ok(fs::remove_file(path)?),
        }
    }

    fn update_refs(&self, changes: &[&FactChange]) -> Result<()> {
        let mut orders = String::new();
        for FactChange { key, before, after } in changes {
            let Key::Ref(name) = key else { continue };
            orders += &match (before, after) {
                (None, Some(new)) => format!("create {name} {new}\n"),
                (Some(old), Some(new)) => format!("update {name} {new} {old}\n"),
                (Some(old), None) => format!("delete {name} {old}\n"),
                (None, None) => continue,
            };
        }
        run(
            &mut self.git_as_owner(&["update-ref", "-m", "yolo: from the other side", "--no-deref", "--stdin"]),
            orders.as_bytes(),
        )
        .map(drop)
    }

    fn update_symbolic_ref(&self, FactChange { key, before, after }: &FactChange) -> Result<()> {
        let Key::Ref(name) = key else { return Ok(()) };
        let now = self.ask(&["symbolic-ref", "--quiet", name], b"").map(|target| format!("ref: {target}").into());
        let now = now.or_else(|_| self.ask(&["rev-parse", "--verify", "--quiet", name], b"")).ok();
        ensure!(now.as_ref().map(|value| value.trim_ascii_end()) == before.as_ref().map(|value| &value[..]), CHANGED);
        let [from, to] = [before, after].map(|value| value.clone().unwrap_or_default().to_string());
        // `git switch -` reads this message.
        let [short_from, short_to] = [&from, &to].map(|value| value.trim_start_matches("ref: refs/heads/"));
        let message = format!("checkout: moving from {short_from} to {short_to}");
        let args = match to.strip_prefix("ref: ") {
            Some(target) => vec!["symbolic-ref", "-m", &message, name, target],
            None if after.is_some() => vec!["update-ref", "-m", &message, "--no-deref", name, &to],
            None if name == "HEAD" => bail!("a repository needs its HEAD"),
            None => vec!["update-ref", "--no-deref", "-d", name],
        };
        run(&mut self.git_as_owner(&args), b"").map(drop)
    }

    /// The list may have stashes that the change knows nothing of. Those stay.
    fn update_stashes(&self, FactChange { before, after, .. }: &FactChange) -> Result<()> {
        let has =
            |list: &Option<BString>, id: &[u8]| list.iter().flat_map(|list| stashes(list)).any(|(own, _)| own == id);
        let now = self.stashes()?;
        let all = Vec::from_iter(now.iter().flat_map(|list| stashes(list)));
        let mut left = all.len();
        for (from_bottom, _) in all.iter().enumerate().filter(|(_, (id, _))| has(before, id) && !has(after, id)) {
            let entry = format!("refs/stash@{{{}}}", all.len() - 1 - from_bottom);
            left -= 1;
            let args: &[&str] = if left == 0 {
                &["update-ref", "-d", "refs/stash"]
            } else {
                &["reflog", "delete", "--updateref", "--rewrite", &entry]
            };
            run(&mut self.git_as_owner(args), b"")?;
        }
        for (id, message) in
            after.iter().flat_map(|list| stashes(list)).filter(|(id, _)| !has(before, id) && !has(&now, id))
        {
            let store =
                ["update-ref", "--create-reflog", "-m", &message.to_str_lossy(), "refs/stash", &id.to_str_lossy()];
            run(&mut self.git_as_owner(&store), b"")?;
        }
        Ok(())
    }

    fn update_operation(&self, FactChange { before, after, .. }: &FactChange) -> Result<()> {
        let [old, new] =
            [before, after].map(|value| value.as_ref().and_then(|it| Operation::parse(it)).unwrap_or_default());
        ensure!(self.operation()? == old, CHANGED);
        for name in old.0.keys().filter(|name| !new.0.contains_key(*name)) {
            fs::remove_file(self.own.join(name))?;
        }
        for (name, text) in new.0.iter().filter(|(name, text)| old.0.get(*name) != Some(text)) {
            self.store(&self.own.join(name), |file| file.write_all(text))?;
        }
        for directory in Operation::DIRECTORIES {
            // This fails if it is still in use, or never was.
            let _ = fs::remove_dir(self.own.join(directory));
        }
        Ok(())
    }
}

/// Keys and values, as the text of a configuration file.
pub fn config_text(pairs: impl IntoIterator<Item = (String, String)>) -> String {
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let line = |(key, value): (String, String)| {
        let (section, rest) = key.split_once('.').unwrap_or_default();
        let (subsection, name) =
            rest.rsplit_once('.').map_or((String::new(), rest), |(sub, name)| (format!(" {}", quote(sub)), name));
        format!("[{section}{subsection}]\n\t{name} = {}\n", quote(&value))
    };
    pairs.into_iter().map(line).collect()
}
