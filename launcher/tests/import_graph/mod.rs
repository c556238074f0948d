//! Works out which files of a crate use which others.
//!
//! A file uses another if it has a path, in a `use` or inline, to an item that the other defines. Re-exports are
//! followed. `mod` and `pub use` alone don't count, and neither does anything in a `#[cfg(test)]` module.

mod parse;

use parse::{ModulePath, Modules};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

/// For each file, the files that it uses. A file is named by its module's path, and the crate's root is `crate`.
pub type Graph = BTreeMap<String, BTreeSet<String>>;

/// Imports can refer to each other, as in `use anyhow::anyhow`, so only this many are followed for one path.
const MAX_IMPORTS_FOLLOWED: usize = 8;

enum Target {
    Module(ModulePath),
    /// Any other item, by the module that defines it.
    ItemIn(ModulePath),
}

/// `root` is a crate's `lib.rs` or `main.rs`.
pub fn of_crate(root: &Path) -> Graph {
    let modules = parse::read_crate(root);
    let mut graph = Graph::new();
    for (name, module) in &modules {
        let used = graph.entry(module.file.clone()).or_default();
        for path in &module.used_paths {
            let target = match resolve(&modules, name, path, 0) {
                // A lone word that matches a module's name is a local variable.
                Some(Target::Module(_)) if path.len() == 1 => continue,
                Some(Target::Module(target) | Target::ItemIn(target)) => target,
                None => continue,
            };
            used.insert(modules[&target].file.clone());
        }
        used.remove(&module.file);
    }
    graph
}

/// The graph in which each module at this depth stands for all the files below it too. The top-level ones are at 1.
pub fn merged_at(graph: &Graph, depth: usize) -> Graph {
    let module_of = |file: &String| file.split("::").take(depth).collect::<Vec<_>>().join("::");
    let mut merged = Graph::new();
    for (file, used_files) in graph {
        let module = module_of(file);
        let others = used_files.iter().map(module_of).filter(|used| *used != module);
        merged.entry(module.clone()).or_default().extend(others);
    }
    merged
}

/// Returns `None` for a path that leads to another crate or to a local name.
fn resolve(modules: &Modules, from: &ModulePath, path: &[String], depth: usize) -> Option<Target> {
    if depth > MAX_IMPORTS_FOLLOWED {
        return None;
    }
    let mut current = from.clone();
    for (index, segment) in path.iter().enumerate() {
        match segment.as_str() {
            "crate" => current.clear(),
            "super" => current.truncate(current.len() - 1),
            "self" => {}
            name => match look_up(modules, &current, name, index + 1 == path.len(), depth)? {
                Target::Module(module) => current = module,
                item => return Some(item),
            },
        }
    }
    Some(Target::Module(current))
}

/// A function can have the same name as a module. It is meant only if the name is the last of its path.
fn look_up(modules: &Modules, parent: &ModulePath, name: &str, is_last: bool, depth: usize) -> Option<Target> {
    let module = &modules[parent];
    let child = [parent.as_slice(), &[name.to_owned()]].concat();
    let is_child = modules.contains_key(&child);
    if is_child && !is_last {
        return Some(Target::Module(child));
    }
    if !is_last && let Some(path) = module.imports.get(name) {
        // `self` makes the imported name one that is not the last.
        return resolve(modules, parent, &[path.as_slice(), &["self".to_owned()]].concat(), depth + 1);
    }
    if module.defined.contains(name) {
        return Some(Target::ItemIn(parent.clone()));
    }
    if let Some(path) = module.imports.get(name) {
        return resolve(modules, parent, path, depth + 1);
    }
    if is_child {
        return Some(Target::Module(child));
    }
    module.globs.iter().find_map(|glob| {
        let path = [glob.as_slice(), &[name.to_owned()]].concat();
        // The glob's own first word can't come from that glob.
        if glob[0] == name { None } else { resolve(modules, parent, &path, depth + 1) }
    })
}
