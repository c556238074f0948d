//! Git in the sandbox: the user's identity and habits, the way to its hosts, and the policy's hooks.

use crate::{
    config::{Config, git_hosts::GitHost},
    host::{git, program, secrets::has_secret},
    spec::{Part, Spec, StartupFile},
};
use std::{collections::BTreeSet, fs, path::Path};
use url::Position;
use yolo_policy::Repository;
use yolo_sync::git::config_text;

/// Keys of the user's own configuration that are copied, by how they start.
const COPIED: &str = "user.name user.email author. committer. alias. color. advice. init.defaultbranch core.autocrlf core.eol
    core.quotepath core.whitespace pull.rebase pull.ff push.default push.autosetupremote fetch.prune rebase.auto
    rebase.updaterefs merge.conflictstyle merge.ff diff.algorithm diff.renames rerere. status. log.date branch.sort tag.sort";

const SIGNING_PROGRAM: &str = "/usr/local/lib/yolo/sign.sh";

pub fn parts(config: &Config) -> Vec<Part> {
    let mut parts = vec![overriding_settings(config)];
    if !config.incognito {
        let list = ["config", "--list", "--show-scope", "--show-origin", "-z"];
        let listing = program::ask(git::command(&config.project.workspace).args(list));
        let mut part = users_settings(config, listing.as_deref().unwrap_or_default());
        if let Err(error) = listing {
            part.warn(format!("your git settings are left out: {error:#}"));
        }
        parts.push(part);
    }
    parts
}

/// `listing` has three fields for each setting: its scope, its file, and its key with its value.
fn users_settings(Config { host, settings: own, .. }: &Config, listing: &str) -> Part {
    let mut part = Part::default();
    let beside = |file: &Path, path: &str| {
        path.strip_prefix("~/").map_or(file.with_file_name(path), |rest| host.home.join(rest))
    };
    let fields: Vec<_> = listing.split_terminator('\0').collect();
    let settings = fields.as_chunks::<3>().0;

    let mut own_files = vec![host.home.join(".gitconfig"), host.config.with_file_name("git")];
    for [_, origin, pair] in settings.iter().filter(|[scope, ..]| *scope == "global") {
        let (file, (key, value)) =
            (Path::new(origin.trim_start_matches("file:")), pair.split_once('\n').unwrap_or_default());
        own_files.extend([file.to_owned()].into_iter().chain(key.starts_with("include").then(|| beside(file, value))));
    }
    own_files.dedup();
    part.host_files.extend(own_files);

    // A clone of the repository has none of its own settings, so its user is copied too.
    let is_users = |[scope, _, pair]: &&[&str; 3]| ["global", "system"].contains(scope) || pair.starts_with("user.");
    let all: Vec<_> = settings.iter().filter(is_users).flat_map(|[.., pair]| git::split_pairs(pair)).collect();
    // `filter.sh` runs such a filter if it can, and otherwise knows that the user's git has it.
    let is_filter = |key: &str| {
        key.starts_with("filter.")
            && !key.starts_with("filter.lfs.")
            && [".clean", ".smudge"].iter().any(|end| key.ends_with(end))
    };
    let is_listed = |key: &str| is_filter(key) || COPIED.split_whitespace().any(|start| key.starts_with(start));
    let mut copied: Vec<_> = all.iter().filter(|(key, value)| is_listed(key) && !has_secret(value)).cloned().collect();

    let ignore = all.iter().rfind(|(key, _)| key == "core.excludesfile");
    let ignore = ignore
        .map_or(host.config.with_file_name("git/ignore"), |(_, path)| beside(&host.home.join(".gitconfig"), path));
    if ignore.is_file() {
        part.ignored_by_git.extend(fs::read(ignore).map(|text| String::from_utf8_lossy(&text).into_owned()));
    }
    copied.push(("core.excludesfile".to_owned(), StartupFile::path(Spec::GITIGNORE).display().to_string()));
    let is_for_signing =
        |[.., pair]: &[&str; 3]| pair.starts_with("user.signingkey\n") || pair.starts_with("commit.gpgsign\n");
    if !own.sign && settings.iter().any(is_for_signing) {
        part.note("the agent's commits are not signed. To have your machine sign them with your key: --sign");
    }
    part.files.push(StartupFile::text("home/.gitconfig", config_text(copied)));
    part
}

/// Settings that outrank the repository's own.
fn overriding_settings(config: &Config) -> Part {
    let (mut part, hooks) = (Part::default(), StartupFile::path("hooks").display().to_string());
    let mut settings = vec![("commit.gpgSign", "false"), ("tag.gpgSign", "false"), ("gc.worktreePruneExpire", "never")];
    if config.settings.sign {
        settings.extend([
            ("commit.gpgSign", "true"),
            ("gpg.format", "openpgp"),
            ("gpg.openpgp.program", SIGNING_PROGRAM),
        ]);
    }
    let of_hosts = Vec::from_iter(config.git_hosts().iter().flat_map(|host| settings_of_host(host, config)));
    settings.extend(of_hosts.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    // The monitor is a program of the host's. A new submodule can't borrow from a directory that is not mounted.
    settings.extend([("core.fsmonitor", "false"), ("submodule.alternateErrorStrategy", "info")]);
    settings.push(("include.path", "/usr/local/lib/yolo/filters.gitconfig"));
    if !config.settings.ssh {
        settings
            .extend(["git@github.com:", "ssh://git@github.com/"].map(|ssh| ("url.https://github.com/.insteadOf", ssh)));
    }
    let ignore = StartupFile::path(Spec::GITIGNORE).display().to_string();
    if config.incognito {
        settings.push(("core.excludesFile", &ignore));
    }
    let git = || config.layers.iter().map(|layer| &layer.content.git);
    let pre_push: Vec<_> = git().flat_map(|git| &git.pre_push).collect();
    let footer = git().rev().find_map(|git| git.commit_footer.clone()).filter(|footer| !footer.is_empty());
    if !pre_push.is_empty() || footer.is_some() {
        settings.push(("core.hooksPath", &hooks));
        for hook in git::HOOKS.split_whitespace() {
            part.files.push(StartupFile::text(format!("hooks/{hook}"), include_str!("../../../images/git-hook.sh")));
        }
        for (number, command) in pre_push.into_iter().enumerate() {
            part.files.push(StartupFile::text(format!("hooks/pre-push-commands/{number:04}"), command));
        }
        part.files.push(StartupFile::text("hooks/footer", footer.unwrap_or_default()));
    }
    part.set("GIT_CONFIG_COUNT", settings.len());
    for (number, (key, value)) in settings.into_iter().enumerate() {
        part.set(&format!("GIT_CONFIG_KEY_{number}"), key);
        part.set(&format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    part
}

/// As at GitHub, git gives the placeholder, and uses HTTPS in place of SSH.
fn settings_of_host(host: &GitHost, config: &Config) -> Vec<(String, String)> {
    let (url, name) = (format!("https://{}/", host.entry), host.name());
    let helper = format!("!f() {{ echo username=oauth2; echo password={}; }}; f", host.credential().placeholder());
    let remotes = config.remotes.fetch.iter().chain(&config.remotes.push).filter_map(|remote| Repository::url(remote));
    let over_ssh = remotes.filter(|remote| remote.scheme() == "ssh" && remote.host_str() == Some(&name));
    let starts = over_ssh
        .flat_map(|remote| [format!("{}/", &remote[..Position::BeforePath]), format!("{}@{name}:", remote.username())]);
    let starts = BTreeSet::from_iter(starts.chain([format!("git@{name}:"), format!("ssh://git@{name}/")]));
    let rewrites =
        starts.into_iter().filter(|_| !config.settings.ssh).map(|start| (format!("url.{url}.insteadOf"), start));
    rewrites.chain([(format!("credential.{url}.helper"), helper)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::FileContent;

    #[test]
    fn only_listed_keys_of_the_user_are_copied() {
        let settings = [
            ("global", "user.name\nGlobal"),
            ("global", "credential.helper\nstore"),
            ("global", "alias.up\n!curl https://me:password@example.com"),
            ("local", "user.email\nlocal@example.com"),
            ("local", "alias.evil\n!rm"),
        ];
        let listing = settings.map(|(scope, pair)| format!("{scope}\0file:/nowhere/config\0{pair}\0")).concat();
        let [StartupFile { content: FileContent::Text(text), .. }] =
            &users_settings(&Config::default(), &listing).files[..]
        else {
            panic!("there is one file")
        };
        let (users, _) = text.split_once("[core]\n\texcludesfile").unwrap();
        assert_eq!(users, "[user]\n\tname = \"Global\"\n[user]\n\temail = \"local@example.com\"\n");
    }
}
