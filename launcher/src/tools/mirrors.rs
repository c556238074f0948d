//! Has the sandbox's package managers use the mirrors that the user's own do.

use crate::{
    config::Config,
    spec::{Part, StartupFile},
};
use std::{path::Path, sync::LazyLock};
use yolo_policy::{Entry, Layer, List, Policy, Target};
use yolo_protocol::{OWN_FILE_MARK, Step};
use yolo_tools::mirrors::{HOME_FILES, Mirrors};

pub fn part(config: &Config, home: &Path) -> Part {
    let Config { host, mirrors, .. } = config;
    let Mirrors { variables: settings, files, urls, conda_channel, notes } = mirrors;
    let mut part = Part::default();
    let channel = conda_channel.iter().map(|url| ("YOLO_CONDA_CHANNEL".to_owned(), url.to_string()));
    part.default_variables.extend(settings.iter().cloned());
    part.variables.extend(channel);
    // The home lasts, and the mirror may not.
    let written = HOME_FILES.iter().chain(&[".npmrc", ".yarnrc.yml"]);
    part.steps.extend(written.map(|path| Step::RemoveOwn(home.join(path))));
    for (path, text) in files {
        let is_xml = path.extension().is_some_and(|ending| ending == "xml");
        let mark = if is_xml { format!("<!-- {OWN_FILE_MARK} -->") } else { format!("# {OWN_FILE_MARK}") };
        part.files.push(StartupFile::text(Path::new("home").join(path), format!("{mark}\n{text}")));
    }
    part.default_layers.extend(layer(config, urls));
    part.host_files.extend(HOME_FILES.iter().map(|path| host.home.join(path)));
    for note in notes {
        part.note(note);
    }
    part
}

pub fn layer(config: &Config, urls: &[url::Url]) -> Option<Layer> {
    let hosts = urls.iter().filter_map(|url| url[url::Position::BeforeHost..url::Position::AfterPort].parse().ok());
    let hosts: Vec<_> = hosts.filter(|host| !is_writable(config, host)).collect();
    (!hosts.is_empty()).then(|| Layer::of_list("your mirrors", List::Registries, hosts))
}

/// Whether the policy allows more than reads at `host`, other than by `*`. A registry on that host must not change that.
pub fn is_writable(config: &Config, host: &Entry) -> bool {
    static DEFAULTS: LazyLock<Layer> = LazyLock::new(Layer::defaults);
    let of_git = Vec::from_iter(config.git_hosts().iter().map(|host| host.layer()));
    let entries = config.layers.iter().chain([&*DEFAULTS]).chain(&of_git).flat_map(Layer::entries);
    let open = entries
        .filter(|(list, entry)| [List::Allow, List::Passthrough].contains(list) && entry.target != Target::AnyName);
    let open = Layer::of_list("", List::Allow, open.map(|(_, entry)| entry.clone()).collect());
    Policy::new(vec![open]).explain_entry(host).is_ok_and(|(_, is_allowed)| is_allowed)
}
