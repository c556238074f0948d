//! In every crate, imports point one way. In the launcher they also point down its list of layers.

mod import_graph;

use import_graph::Graph;
use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

/// The launcher's top-level modules, from the top down. Those on one line don't import each other.
const LAYERS: [&[&str]; 12] = [
    &["crate"],
    &["cli", "fuzz"],
    &["commands"],
    &["disk"],
    &["session", "branch"],
    &["sandbox"],
    &["link"],
    &["workspace", "agent", "image", "runtime", "tools"],
    &["spec"],
    &["config"],
    &["state"],
    &["host"],
];
const NONE: [&str; 0] = [];

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// In a package with no `lib.rs` or `main.rs`, such as `fuzz`, each file is a program.
fn crate_roots() -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for package in entries(workspace()).iter().filter(|directory| directory.join("Cargo.toml").exists()) {
        let mut files = entries(&package.join("src"));
        let is_root = |file: &PathBuf| file.ends_with("lib.rs") || file.ends_with("main.rs");
        if files.iter().any(is_root) {
            files.retain(is_root);
        }
        roots.extend(files);
    }
    roots
}

/// The shortest circle through each module that is in one. A module is taken both as its own file, and together with
/// all the files below it: `a -> b` and `b -> a::child` make a circle too.
fn circles(graph: &Graph) -> Vec<String> {
    let deepest = graph.keys().map(|file| file.split("::").count()).max().unwrap();
    let mut found = BTreeSet::new();
    for modules in (1..=deepest).map(|depth| import_graph::merged_at(graph, depth)) {
        found.extend(modules.keys().filter_map(|module| shortest_circle(&modules, module)));
    }
    found.into_iter().collect()
}

fn shortest_circle(graph: &Graph, start: &str) -> Option<String> {
    let mut visited = BTreeSet::new();
    let mut queue = VecDeque::from([(start, start.to_owned())]);
    while let Some((file, route)) = queue.pop_front() {
        for next in &graph[file] {
            let route = format!("{route} -> {next}");
            if next == start {
                return Some(route);
            }
            if visited.insert(next) {
                queue.push_back((next, route));
            }
        }
    }
    None
}

fn top_level(file: &str) -> &str {
    file.split("::").next().unwrap()
}

fn layer(file: &str) -> usize {
    let position = LAYERS.iter().position(|layer| layer.contains(&top_level(file)));
    position.unwrap_or_else(|| panic!("{file} is in no layer: add it to LAYERS and to docs/internals/architecture.md"))
}

fn imports_that_do_not_point_down(graph: &Graph) -> Vec<String> {
    let mut wrong = Vec::new();
    for (file, used_files) in graph {
        let own_layer = layer(file);
        for used in used_files {
            if top_level(used) != top_level(file) && layer(used) <= own_layer {
                wrong.push(format!("{file} -> {used}"));
            }
        }
    }
    wrong
}

#[test]
fn no_crate_has_modules_that_import_each_other_in_a_circle() {
    let roots = crate_roots();
    assert!(roots.contains(&workspace().join("proxy/src/lib.rs")), "{roots:?}");
    let mut found = Vec::new();
    for root in roots {
        let name = root.strip_prefix(workspace()).unwrap().display();
        found.extend(circles(&import_graph::of_crate(&root)).iter().map(|circle| format!("{name}: {circle}")));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn launchers_modules_import_only_from_lower_layers() {
    let wrong = imports_that_do_not_point_down(&import_graph::of_crate(&workspace().join("launcher/src/lib.rs")));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The graph of a crate with these files, of which the first is its root.
fn graph_of(files: &[(&str, &str)]) -> Graph {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = directory.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    import_graph::of_crate(&directory.path().join(files[0].0))
}

/// The circles of a crate in which `a` uses `b`, and `b` also has this text.
fn circles_with(text: &str) -> Vec<String> {
    let root = "mod a; mod b; pub use a::First as Renamed;";
    let a = "pub struct First(crate::b::Second);";
    circles(&graph_of(&[("lib.rs", root), ("a.rs", a), ("b.rs", &format!("pub struct Second; {text}"))]))
}

#[test]
fn checker_finds_a_circle_however_the_path_is_written() {
    for text in [
        "use crate::a::First;",
        "use super::{a::{self}};",
        "use crate::a::*;",
        "use crate::Renamed;",
        "fn f(_: Option<super::a::First>) {}",
        "fn f() { dbg!(crate::Renamed::new()); }",
        "mod inline { use super::super::a::First; }",
    ] {
        assert_eq!(circles_with(text), ["a -> b -> a", "b -> a -> b"], "{text}");
    }
}

#[test]
fn checker_ignores_reexports_tests_and_other_crates() {
    for text in ["pub use crate::a::First;", "#[cfg(test)] mod tests { use crate::a::First; }", "use other::a::First;"]
    {
        assert_eq!(circles_with(text), NONE, "{text}");
    }
}

#[test]
fn checker_finds_a_circle_between_a_parent_and_its_child() {
    let root = "mod child; pub use child::run; struct Shared; fn start() { run() }";
    let graph = graph_of(&[("lib.rs", root), ("child.rs", "use crate::Shared; pub fn run() {}")]);
    assert_eq!(circles(&graph), ["child -> crate -> child", "crate -> child -> crate"]);
}

#[test]
fn checker_finds_a_circle_that_enters_a_module_by_one_file_and_leaves_by_another() {
    let graph = graph_of(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "pub mod child; struct First(crate::b::Second);"),
        ("a/child.rs", "pub struct Third;"),
        ("b.rs", "pub struct Second(crate::a::child::Third);"),
    ]);
    assert_eq!(circles(&graph), ["a -> b -> a", "b -> a -> b"]);
}

#[test]
fn checker_finds_imports_that_point_up_or_sideways() {
    let graph = graph_of(&[
        ("main.rs", "mod agent; mod host; mod image;"),
        ("agent.rs", "use crate::{host::Host, image::Image};"),
        ("host.rs", "pub struct Host(crate::image::Image);"),
        ("image.rs", "pub struct Image;"),
    ]);
    assert_eq!(imports_that_do_not_point_down(&graph), ["agent -> image", "host -> image"]);
}
