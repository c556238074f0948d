//! The agent's changes that have not reached the checkout, and that the user can still say yes to.

use super::{Project, journal::Location, objects::Objects, store};
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use yolo_sync::{Hash, Node, RelPath, git::FactChange};

const FORMAT: &str = "yolo held 1\n";
/// How long a change is kept once the user has said no to it.
const DECLINED_SECONDS: i64 = 30 * 24 * 3600;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Of the file, or of the checkout whose fact it is.
    pub location: Location,
    pub what: What,
    pub reason: Reason,
    /// What the host would do with it, if it waits for another reason too.
    pub risk: Option<String>,
    /// The content of the user's file when this was offered, or when they were last shown the two.
    pub replaces: Option<Hash>,
    /// The session whose journal it goes into.
    pub sandbox: String,
    /// The home whose copy still has it.
    pub home: Option<PathBuf>,
    /// When the user said no, in seconds since 1970.
    pub declined: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    /// The agent's version, whatever the user has there.
    File(Option<Node>),
    Fact {
        change: FactChange,
        /// The files that it waits for. One question covers it and them.
        paths: Vec<RelPath>,
        /// The refs under `refs/yolo/` that keep its commits.
        kept_as: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    /// A sentence that says what the host would do with it.
    Risky(String),
    /// The user's file has secrets, and this version has their placeholders.
    Masked,
    Conflict,
    /// It had not crossed when its session was cut short.
    CutShort,
    Failed(String),
}

pub struct Held {
    pub offers: Vec<Offer>,
    pub objects: Objects,
    list: PathBuf,
}

impl Held {
    /// To change it, lock the checkout first.
    pub fn load(project: &Project) -> Result<Self> {
        let (list, directory) = (project.state.join("held/list"), project.state.join("held/objects"));
        let advice = "delete it. The agent's versions of the files that waited are in objects/ beside it";
        let offers = store::load_binary(&list, FORMAT).context(advice)?.unwrap_or_default();
        Ok(Self { offers, objects: Objects { directory }, list })
    }

    /// Drops the contents that no offer has any more.
    pub fn save(&mut self) -> Result<()> {
        let oldest = Timestamp::now().as_second() - DECLINED_SECONDS;
        self.offers.retain(|offer| offer.home.is_some() || offer.declined.is_none_or(|time| time > oldest));
        store::write(&self.list, &store::binary(FORMAT, &self.offers)?)?;
        Ok(self.objects.keep_only(self.offers.iter().filter_map(|offer| offer.node()?.content()))?)
    }

    pub fn open_offers(&self) -> impl Iterator<Item = &Offer> {
        self.offers.iter().filter(|offer| offer.declined.is_none())
    }
}

impl Offer {
    pub fn node(&self) -> Option<&Node> {
        match &self.what {
            What::File(node) => node.as_ref(),
            What::Fact { .. } => None,
        }
    }

    /// Whether a yes to either would do the same.
    pub fn is_like(&self, other: &Self) -> bool {
        self.location == other.location
            && match (&self.what, &other.what) {
                (What::File(one), What::File(other)) => Node::are_alike(one.as_ref(), other.as_ref()),
                (What::Fact { change, .. }, What::Fact { change: other, .. }) => change == other,
                _ => false,
            }
    }
}
