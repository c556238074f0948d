//! Judges the agent's changes in the work tree.

use super::{
    history::Version,
    ignored::{self, Replaced, UNCOVERS},
    paths::{Paths, Shape, Treatment},
    verdict::{Judge, Verdict},
};
use crate::{
    state::held::Reason,
    workspace::{mask, share::Share},
};
use std::collections::BTreeMap;
use yolo_sync::{Node, RelPath, write::Change};

impl Judge {
    /// `gitignores` has the new text of each such file among the changes, if that could be had.
    pub fn files(
        &mut self,
        share: &Share,
        changes: &[Change],
        gitignores: &BTreeMap<RelPath, Vec<u8>>,
    ) -> Vec<Verdict> {
        let paths = Paths::new(share, &self.named);
        let treatment = |Change { path, before, after, .. }: &Change| {
            // What goes runs nothing, wherever it has led.
            let old = before.as_ref().map(|node| match node {
                Node::Link { .. } => paths.treatment(path, Shape::Link),
                _ => paths.of_node(path, node),
            });
            let both = after.as_ref().map(|node| paths.of_node(path, node)).into_iter().chain(old);
            both.max_by_key(|treatment| match treatment {
                Treatment::Shared => 0,
                Treatment::Guarded(_) => 1,
                Treatment::Masked => 2,
                Treatment::Private | Treatment::Hidden => 3,
            })
        };
        let treatments: Vec<_> = changes.iter().map(|change| treatment(change).unwrap_or(Treatment::Shared)).collect();
        let guarded =
            changes.iter().zip(&treatments).filter(|(_, treatment)| matches!(treatment, Treatment::Guarded(_)));
        self.history.read(share, guarded.map(|(change, _)| &change.path));

        let (mut replaced, is_maskable) = (Replaced::new(), |node: &Node| node.size() <= mask::MAX_BYTES);
        let verdict = |(Change { path, before, after, .. }, treatment): (&Change, Treatment)| match treatment {
            Treatment::Private => Verdict::Stay(None),
            Treatment::Hidden => Verdict::Stay(Some("it is at a path that is hidden from the agent".to_owned())),
            Treatment::Masked if Node::are_alike(before.as_ref(), after.as_ref()) => Verdict::Stay(None),
            Treatment::Masked => Verdict::Ask(Reason::Masked, Vec::new()),
            Treatment::Guarded(reason) if !self.history.has(&paths, path, &Version::of_node(after.as_ref())) => {
                Verdict::risky(reason)
            }
            _ if before.as_ref().is_none_or(is_maskable)
                && !after.as_ref().is_none_or(is_maskable)
                && share.rules.may_mask(path) =>
            {
                Verdict::risky(
                    "This file is too large to be masked, so the agent would get any key that you add to it.",
                )
            }
            _ if ignored::is_gitignore(path) && !Node::are_alike(before.as_ref(), after.as_ref()) => {
                // Git reads no link or directory of that name.
                let text = if after.as_ref().and_then(Node::content).is_some() {
                    gitignores.get(path).cloned()
                } else {
                    Some(Vec::new())
                };
                // One that is unknown may have any line.
                let text = text.unwrap_or("!*".into());
                if ignored::uncovers(share, &replaced, &path.parent(), &text) {
                    return Verdict::risky(UNCOVERS);
                }
                replaced.insert(path.parent().folded(), text);
                Verdict::Land
            }
            _ => Verdict::Land,
        };
        changes.iter().zip(treatments).map(verdict).collect()
    }
}
