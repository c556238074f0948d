//! Gives a sandbox the tools that are in the store.

use super::{
    declared::name_in_policy,
    mirrors::{self, is_writable},
    subprojects,
};
use crate::{
    config::Config,
    spec::{Mount, Part},
    state::{
        objects::Hash,
        tools::{Declared, IN_SANDBOX, Installed, Outcome, Request, Tool, ToolStore},
    },
};
use std::path::{Path, PathBuf};
use yolo_policy::{Entry, Layer, List};
use yolo_protocol::Step;

/// What the image's package managers need in a home.
const IMAGES_HOME_FILES: &str = "/usr/local/lib/yolo/home";

/// The name under which the store keeps its answer to `request`. After `yolo pull`, each is asked again.
pub fn key(config: &Config, request: &Request) -> String {
    let mirrors: Vec<_> = config.mirrors.urls.iter().map(|url| url.as_str()).collect();
    let all = serde_json::json!([request, mirrors, config.pulled_at]);
    format!("{:.24}", Hash::of(all.to_string().as_bytes()).to_string())
}

pub fn store_mount(config: &Config) -> Mount {
    Mount { source: ToolStore::of(&config.host).path, target: IN_SANDBOX.into(), writable: false }
}

/// The sandbox has the project's top at `workspace`.
pub fn part(config: &Config, declared: &Declared, home: &Path, workspace: &Path) -> Part {
    let (mut part, store) = (mirrors::part(config, home), ToolStore::of(&config.host));
    let into_home = |from: PathBuf| Step::Copy { from, to: home.to_owned(), keep_newer: false, except: Vec::new() };
    part.steps.push(into_home(IMAGES_HOME_FILES.into()));
    for note in &declared.notes {
        part.note(format!("in {:?}: {note}", config.project.workspace));
    }

    let mut installed: Vec<(&Tool, Installed)> = Vec::new();
    for tool in &declared.tools {
        match store.outcome(&key(config, &tool.request)) {
            Some(Outcome::Installed(found)) => installed.push((tool, found)),
            Some(Outcome::Missing(cause)) => part.warn(format!("{}, but {cause}", tool.reason)),
            None => part.warn(format!("{}, which is not installed. The next start tries again, unless you add to your policy: tools.{} = false", tool.reason, name_in_policy(&tool.request))),
        }
    }
    if installed.is_empty() {
        return part;
    }
    part.mounts.push(store_mount(config));
    part.files.extend(subprojects::switches(&installed, &store, workspace));
    part.programs.push(subprojects::directory());
    for (tool, Installed { directory, version, is_exact, registries, .. }) in installed {
        let package = &tool.request.package;
        if !is_exact {
            part.note(format!("{}, which can't be had, so the sandbox has {version}", tool.reason));
        }
        if package == "openjdk" && tool.directory.as_os_str().is_empty() {
            // Java 8 is not in a directory of its own.
            let own = Some(directory.join("lib/jvm")).filter(|own| store.on_host(own).exists());
            part.default_variables.push(("JAVA_HOME".into(), own.as_ref().unwrap_or(&directory).display().to_string()));
        }
        if config.agent.package.as_ref() == Some(package) {
            part.set("YOLO_PACKAGE", directory.join("lib/node_modules").join(package).display());
        }
        // A project's own npm must come before the one of its Node.
        part.programs.insert(1, directory.join(".yolo/bin"));
        part.tools.push(store.on_host(&directory));
        part.further_programs.push(directory.join("bin"));
        part.steps.push(into_home(directory.join(".yolo/home")));
        part.default_layers.push(layer_of_registries(config, &format!("{package} {version}"), registries));
    }
    part
}

pub fn layer_of_registries(config: &Config, source: &str, registries: Vec<Entry>) -> Layer {
    let mut layer = Layer::empty(source);
    for registry in registries {
        // Gradle's plugin portal redirects to a sibling.
        let siblings = registry.to_string().strip_prefix("plugins.").map(|domain| format!("*.{domain}").parse());
        if let Some(Ok(siblings)) = siblings {
            layer.add(List::Storage, siblings);
        }
        if !is_writable(config, &registry) {
            layer.add(List::Registries, registry);
        }
    }
    layer
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{host::Host, state::store};
    use yolo_policy::{Destination, Policy, Site};

    #[test]
    fn proxy_alone_may_follow_a_plugin_portals_redirect_to_its_sibling() {
        let state = tempfile::tempdir().unwrap();
        let config = Config { host: Host { state: state.path().into(), ..Host::default() }, ..Config::default() };
        let request = Request { source: "conda".into(), package: "gradle".into(), versions: Vec::new(), exact: 0 };
        let (tools, answer) = (
            ToolStore::of(&config.host),
            r#"{"outcome": {"installed": {"directory": "/yolo/tools/g",
            "version": "9", "is_exact": true, "registries": ["plugins.build.example"], "has_all_registries": true}}}"#,
        );
        store::write(&tools.answer_file(&key(&config, &request)), answer.as_bytes()).unwrap();
        store::write(&tools.path.join("g/.yolo/whole"), b"").unwrap();
        let tools = vec![Tool { request, reason: String::new(), directory: PathBuf::new() }];
        let layers =
            part(&config, &Declared { tools, notes: Vec::new() }, "/home".as_ref(), "/work".as_ref()).default_layers;
        let (policy, sibling) = (Policy::new(layers), Destination::parse("plugins-artifacts.build.example").unwrap());
        assert!(policy.is_storage(&sibling, 443) && policy.verdict(&sibling, 443, &Site::default()).is_err());
    }
}
