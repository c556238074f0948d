//! `yolo allow` and `yolo deny`, as changes to a running sandbox's layers.

use crate::{Destination, Entry, Layer, List, Policy, Refusal, Site, Target};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub list: List,
    pub entry: Entry,
}

impl Change {
    /// The source of the layer that holds a sandbox's changes.
    pub const SOURCE: &str = Layer::CHANGES;

    /// Whether this answers the question whether to allow `offered`.
    pub fn decides(&self, offered: &Entry) -> bool {
        let port = if self.list == List::Deny { self.entry.port.or(offered.port) } else { self.entry.port };
        let alone = Layer::of_list(Self::SOURCE, List::Allow, vec![Entry { port, ..self.entry.clone() }]);
        self.entry == *offered
            || verdicts(&Policy::new(vec![alone]), offered).iter().any(|(_, verdict)| verdict.is_ok())
    }

    /// The new policy, or why the change would have no effect.
    pub fn apply(&self, policy: &Policy) -> Result<Policy, String> {
        let Self { list, entry } = self;
        let mut layers = policy.layers.clone();
        let earlier = layers.extract_if(.., |layer| layer.source == Self::SOURCE).last();
        let mut changes = earlier.unwrap_or_else(|| Layer::empty(Self::SOURCE));
        let joined = |layers: &[Layer], changes: &Layer| Policy::new(layers.iter().chain([changes]).cloned().collect());
        if *list == List::Deny {
            // Taking back `*` must not close what is allowed by name, so there the grant is only removed.
            for layer in layers.iter_mut().chain([&mut changes]) {
                layer.make_way_for(self);
            }
            if entry.target != Target::AnyName {
                changes.add(List::Deny, entry.clone());
            }
            return Ok(joined(&layers, &changes));
        }
        changes.make_way_for(self);
        changes.add(*list, entry.clone());
        let changed = joined(&layers, &changes);
        match verdicts(&changed, entry).into_iter().find_map(|(_, verdict)| verdict.err()) {
            Some(refusal) => Err(format!("{entry} stays closed: {refusal}")),
            None => Ok(changed),
        }
    }
}

impl Layer {
    /// Removes the entries that `change` overrules, and returns whether there were any.
    pub fn make_way_for(&mut self, change: &Change) -> bool {
        let is_overruled = |list: List, entry: &Entry| match change.list {
            List::Deny => {
                list != List::Deny
                    && entry.target == change.entry.target
                    && entry.granted_ports().iter().all(|&port| change.entry.denies_port(port))
            }
            _ => *entry == change.entry,
        };
        let count_before = self.entries().count();
        for (&list, entries) in &mut self.content.network {
            entries.retain(|entry| !is_overruled(list, entry));
        }
        self.entries().count() < count_before
    }
}

/// The verdict for each port of `entry`: the rule that allows it, in words, or the refusal. The result is empty unless
/// `entry` is one name or address.
pub(crate) fn verdicts(policy: &Policy, entry: &Entry) -> Vec<(u16, Result<String, Refusal>)> {
    let destination = match &entry.target {
        Target::Name(name) => Destination::Name(name.clone()),
        Target::Host => Destination::parse("host").expect("it is a valid name"),
        Target::Range(range) if range.prefix_len() == range.max_prefix_len() => Destination::Address(range.addr()),
        _ => return Vec::new(),
    };
    let verdict = |port| {
        let rule = policy.verdict(&destination, port, &Site::default())?;
        Ok(format!("{} {} in {}", rule.list.key(), rule.entry, policy.source(rule)))
    };
    entry.granted_ports().iter().map(|&port| (port, verdict(port))).collect()
}
