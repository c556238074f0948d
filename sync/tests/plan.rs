//! The planner, on random trees.

use std::collections::{BTreeMap, BTreeSet};
use yolo_sync::{
    Hash, Node, RelPath, Why,
    plan::{Differences, Step, Versions, outward_without, plan},
};

type Tree = BTreeMap<RelPath, Node>;

const DIRECTORY: Node = Node::Directory { mode: 0o755 };

/// Makes a few changes. A directory that is replaced takes all that is in it along.
fn changed(mut tree: Tree, random: &mut fastrand::Rng, has_unknown: bool) -> Tree {
    for _ in 0..random.usize(..6) {
        let names: Vec<_> =
            (0..random.usize(1..4)).map(|_| ["a", "b", "a.db", "a.db-wal"][random.usize(..4)]).collect();
        let path = RelPath::new(names.join("/")).unwrap();
        let node = match random.u8(..8) {
            0 | 1 => None,
            2 => Some(DIRECTORY),
            3 => Some(Node::Link { target: "x".into() }),
            4 if has_unknown => Some(Node::LeftOut([Why::Unreadable, Why::Private][random.usize(..2)])),
            _ => Some(Node::File {
                mode: 0o644,
                size: 1,
                modified: random.i64(0..2),
                content: Hash::of(&[random.u8(..4)]),
            }),
        };
        tree.retain(|other, _| !other.starts_with(&path));
        tree.extend(path.parent().ancestors().filter(|_| node.is_some()).map(|above| (above, DIRECTORY)));
        tree.extend(node.map(|node| (path, node)));
    }
    tree
}

fn differences(host: &Tree, copy: &Tree, agreed: &Tree) -> Differences {
    let paths: BTreeSet<_> = host.keys().chain(copy.keys()).chain(agreed.keys()).collect();
    let versions = |path: &RelPath| Versions {
        host: host.get(path).cloned(),
        copy: copy.get(path).cloned(),
        agreed: agreed.get(path).cloned(),
    };
    paths
        .into_iter()
        .map(|path| (path.clone(), versions(path)))
        .filter(|(_, it)| *it != Versions::all(it.host.clone()))
        .collect()
}

fn set(tree: &mut Tree, path: &RelPath, node: &Option<Node>) {
    tree.remove(path);
    tree.extend(node.clone().map(|node| (path.clone(), node)));
}

fn is_tree(tree: &Tree) -> bool {
    tree.keys().all(|path| path.parent().is_top() || tree.get(&path.parent()).is_some_and(Node::is_directory))
}

/// Calls `check` with the three trees, their steps, and the host's and the copy's trees after those.
fn for_random_trees(
    has_unknown: bool,
    check: impl Fn(&Differences, &BTreeMap<RelPath, Step>, [&Tree; 2], &mut fastrand::Rng) -> bool,
) {
    for seed in 0..5000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let agreed = changed(changed(Tree::new(), random, false), random, false);
        let [mut host, mut copy] = [(); 2].map(|()| changed(agreed.clone(), random, has_unknown));
        let differences = differences(&host, &copy, &agreed);
        let steps = plan(&differences);
        for (path, step) in &steps {
            match step {
                Step::In | Step::Conflict => set(&mut copy, path, &differences[path].host),
                Step::Out => set(&mut host, path, &differences[path].copy),
                Step::Agree => {}
            }
        }
        assert!(check(&differences, &steps, [&host, &copy], random), "seed {seed}: {differences:#?}\n{steps:#?}");
    }
}

#[test]
fn both_sides_end_as_the_same_tree() {
    for_random_trees(false, |_, _, [host, copy], _| is_tree(host) && host == copy);
}

#[test]
fn each_side_stays_a_tree_whatever_is_unknown() {
    for_random_trees(true, |_, _, [host, copy], _| is_tree(host) && is_tree(copy));
}

#[test]
fn no_change_of_the_users_is_ever_replaced() {
    for_random_trees(true, |differences, _, [host, _], _| {
        let mut users = differences.iter().filter(|(_, it)| !Node::are_alike(it.host.as_ref(), it.agreed.as_ref()));
        users.all(|(path, it)| host.get(path) == it.host.as_ref())
    });
}

#[test]
fn a_file_of_the_agents_is_replaced_only_in_a_conflict_which_keeps_it() {
    for_random_trees(true, |differences, steps, _, _| {
        let is_new = |it: &Versions<Node>| {
            [&it.agreed, &it.host].iter().all(|other| !Node::are_alike(it.copy.as_ref(), other.as_ref()))
        };
        let mut agents = differences
            .iter()
            .filter(|(_, it)| matches!(it.copy, Some(Node::File { .. } | Node::Link { .. })) && is_new(it));
        agents.all(|(path, _)| steps.get(path) != Some(&Step::In))
    });
}

#[test]
fn nothing_lands_at_or_below_what_is_unknown() {
    for_random_trees(true, |differences, steps, _, _| {
        let is_unknown = |path| {
            differences.get(&path).is_some_and(|it: &Versions<_>| {
                [&it.host, &it.copy].iter().any(|it| matches!(it, Some(Node::LeftOut(_))))
            })
        };
        steps.iter().all(|(path, step)| *step != Step::Out || !path.ancestors().any(is_unknown))
    });
}

#[test]
fn a_databases_files_never_go_opposite_ways() {
    for_random_trees(false, |differences, steps, _, _| {
        let has_directory = |it: &Versions<Node>| [&it.host, &it.copy, &it.agreed].contains(&&Some(DIRECTORY));
        let is_plain = |path: &RelPath| {
            yolo_sync::database::members(path).all(|it| !differences.get(&it).is_some_and(has_directory))
        };
        let mut outward = steps.iter().filter(|(path, step)| **step == Step::Out && is_plain(path));
        outward.all(|(path, _)| {
            yolo_sync::database::members(path)
                .all(|member| !matches!(steps.get(&member), Some(Step::In | Step::Conflict)))
        })
    });
}

#[test]
fn the_host_stays_a_tree_whichever_steps_are_held() {
    for_random_trees(true, |differences, steps, [host, _], random| {
        let held = steps.keys().filter(|_| random.u8(..4) == 0).cloned().collect();
        let (taken, mut host) = (outward_without(differences, steps, &held), host.clone());
        for (path, _) in steps.iter().filter(|(path, step)| **step == Step::Out && !taken.contains(*path)) {
            set(&mut host, path, &differences[path].host);
        }
        is_tree(&host) && taken.is_disjoint(&held)
    });
}
