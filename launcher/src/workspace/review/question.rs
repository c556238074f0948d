//! Groups the offers, so that one question covers a file and the commits that have it.

use crate::{
    state::{
        held::{Held, Offer, Reason, What},
        journal::Location,
    },
    workspace::describe,
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use yolo_sync::{
    Root, database,
    git::{FactChange, Key},
};

#[derive(Default)]
pub struct Question {
    /// The files first.
    pub offers: Vec<Offer>,
    /// For a file that an earlier release has set aside: its note, and its bytes.
    pub set_aside: Option<(PathBuf, Vec<u8>)>,
}

/// What makes offers belong together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Bond<'a> {
    /// A file, and the home or session that this version of it is from.
    Path(Location, Option<&'a PathBuf>, &'a str),
    /// All that a session could not land is one piece of work.
    Session(&'a str),
    /// The settings of one remote, for example.
    Section(&'a Location, &'a str, Option<&'a PathBuf>),
}

fn bonds(offer: &Offer) -> Vec<Bond<'_>> {
    let session = if offer.home.is_some() { "" } else { &offer.sandbox };
    let bond = |path| Bond::Path(offer.location.with(path), offer.home.as_ref(), session);
    match (&offer.reason, &offer.what) {
        (Reason::CutShort | Reason::Failed(_), _) => vec![Bond::Session(&offer.sandbox)],
        (Reason::Conflict, What::Fact { .. }) => Vec::new(),
        (Reason::Conflict, What::File(_)) => database::members(&offer.location.path).take(1).map(bond).collect(),
        (_, What::Fact { change: FactChange { key: Key::Setting(name), .. }, .. }) => {
            vec![Bond::Section(&offer.location, name.rsplit_once('.').unwrap_or_default().0, offer.home.as_ref())]
        }
        (_, What::File(_)) => vec![bond(offer.location.path.clone())],
        (_, What::Fact { paths, .. }) => paths.iter().cloned().map(bond).collect(),
    }
}

pub fn questions(held: &Held) -> Vec<Question> {
    let offers: Vec<_> = held.open_offers().collect();
    // Each offer points to an earlier one of its group, or to itself.
    let (mut leaders, mut first_with) = (Vec::from_iter(0..offers.len()), BTreeMap::new());
    let leader = |leaders: &[usize], from| {
        std::iter::successors(Some(from), |at: &usize| Some(leaders[*at]).filter(|next| next != at)).last()
    };
    for (number, offer) in offers.iter().enumerate() {
        for bond in bonds(offer) {
            let [one, other] =
                [number, *first_with.entry(bond).or_insert(number)].map(|at| leader(&leaders, at).unwrap_or(at));
            leaders[one.max(other)] = one.min(other);
        }
    }
    let mut groups = BTreeMap::<_, Question>::new();
    for (number, offer) in offers.into_iter().enumerate() {
        groups.entry(leader(&leaders, number)).or_default().offers.push(offer.clone());
    }
    groups
        .values_mut()
        .for_each(|question| question.offers.sort_by_key(|offer| matches!(offer.what, What::Fact { .. })));
    groups.into_values().collect()
}

impl Question {
    /// What it is about. A staged version goes without saying beside anything else.
    pub fn title(&self, workspace: &Path) -> String {
        let is_staged =
            |offer: &&Offer| matches!(&offer.what, What::Fact { change, .. } if matches!(change.key, Key::Index(_)));
        let mut named: Vec<_> = self.offers.iter().filter(|offer| !is_staged(offer)).collect();
        if named.is_empty() {
            named = self.offers.iter().collect();
        }
        describe::some_of(named.into_iter().map(|offer| describe::offer(offer, workspace)))
    }

    /// Call it before the change is shown. A yes then replaces the files as they are now.
    pub fn look_at_host(&mut self, workspace: &Path) {
        for offer in self.offers.iter_mut().filter(|offer| matches!(offer.what, What::File(_))) {
            let node = Root::open(offer.location.root(workspace)).and_then(|root| root.node(&offer.location.path));
            offer.replaces = node.ok().flatten().and_then(|node| node.content());
        }
    }

    /// The files that it is about, and for a fact its checkout.
    pub fn locations(&self) -> impl Iterator<Item = Location> {
        self.offers.iter().flat_map(|offer| match &offer.what {
            What::Fact { paths, .. } if !paths.is_empty() => {
                paths.iter().map(|path| offer.location.with(path.clone())).collect()
            }
            _ => vec![offer.location.clone()],
        })
    }

    pub fn bytes(&self, offer: &Offer, held: &Held) -> anyhow::Result<Vec<u8>> {
        match (&self.set_aside, offer.node().and_then(yolo_sync::Node::content)) {
            (Some((_, bytes)), _) => Ok(bytes.clone()),
            (None, Some(content)) => held.objects.read(content),
            (None, None) => Ok(Vec::new()),
        }
    }
}
