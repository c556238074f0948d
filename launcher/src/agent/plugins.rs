//! The user's plugins. They can be large, so they are mounted and not copied.

use crate::{
    config::{Config, read_or_warn},
    host::{
        files,
        secrets::{file_has_secret, has_secret},
    },
    spec::{Mount, Part, StartupFile},
};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub fn part(Config { host, project, .. }: &Config) -> Part {
    let mut part = Part::default();
    let plugins = host.claude.join("plugins");
    // The rest of that directory stays the sandbox's own: a plugin's hooks need to write to `data`.
    let mut shared = vec![plugins.join("cache"), plugins.join("repos")];
    let mut installed = read_or_warn(&plugins.join("installed_plugins.json"), |warning| part.warn(warning));
    let is_ours = |install: &Value| {
        install["projectPath"].as_str().is_none_or(|path| Path::new(path).starts_with(&project.workspace))
    };
    if let Some(Value::Object(all)) = installed.get_mut("plugins") {
        all.values_mut().filter_map(Value::as_array_mut).for_each(|installs| installs.retain(is_ours));
    }
    let mut marketplaces = read_or_warn(&plugins.join("known_marketplaces.json"), |warning| part.warn(warning));
    let count = marketplaces.len();
    marketplaces.retain(|_, marketplace| !has_secret(&marketplace["source"].to_string().replace('"', " ")));
    if marketplaces.len() == count {
        shared.push(plugins.join("marketplaces"));
    } else {
        // Its clone has the URL too.
        part.note("left out a plugin marketplace whose URL has a credential in it");
        shared.extend(marketplaces.keys().map(|name| plugins.join("marketplaces").join(name)));
    }
    for target in shared {
        if let Ok(source) = target.canonicalize() {
            part.lookups.push(Mount { source, target, writable: false });
        }
    }
    for place in marketplaces.values().filter_map(|marketplace| marketplace["installLocation"].as_str()).map(Path::new)
    {
        if place.starts_with(&plugins) || place.starts_with(&project.workspace) || !place.is_absolute() {
            continue;
        }
        match place.canonicalize().map_err(Into::into).and_then(|real| host.check_shareable(&real).map(|()| real)) {
            Ok(source) if has_users_secret(&source) => {
                part.note(format!("left out the plugin marketplace {place:?}: its .env or its remote has a secret"));
            }
            Ok(source) => part.lookups.push(Mount { source, target: place.to_owned(), writable: false }),
            Err(cause) => part.note(format!("left out the plugin marketplace {place:?}: {cause}")),
        }
    }
    for (name, index) in [("installed_plugins.json", installed), ("known_marketplaces.json", marketplaces)] {
        if !index.is_empty() {
            part.files.push(StartupFile::text(Path::new("claude/plugins").join(name), Value::from(index).to_string()));
        }
    }
    part
}

/// A local marketplace is often a checkout in which the user works.
fn has_users_secret(marketplace: &Path) -> bool {
    let is_dotenv = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
    let mut settings =
        files::children(marketplace).into_iter().filter(is_dotenv).chain([marketplace.join(".git/config")]);
    settings.any(|path| file_has_secret(&path))
}
