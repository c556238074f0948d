//! The cluster holds the truth, and the user's state directory is a cache of it. This brings that up to date, with one
//! call for each namespace.

use super::{
    super::interface::Listing,
    kubectl::Kubectl,
    objects::{self, OWNER_LABEL},
    place::{self, Place},
};
use crate::{
    host::{Host, files},
    state::branches::BranchDirectory,
};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A StatefulSet has this once `yolo create` has finished. Until then the machine that makes it may remove it unasked.
const PUBLISHED: &str = "yolo/created";

pub fn publish(kubectl: &Kubectl, name: &str) -> Result<()> {
    kubectl.patch("statefulset", name, &json!({ "metadata": { "annotations": { PUBLISHED: "true" } } }))
}

/// Asks at `current`, which is where new sandboxes go, and wherever a known one is.
pub fn refresh(host: &Host, current: Option<Result<Place>>) -> Listing {
    let mut listing = Listing::default();
    let mut known = BTreeMap::<_, Vec<_>>::new();
    for (directory, _) in BranchDirectory::all(host) {
        if let Ok(Some(place)) = Place::of(&directory.path) {
            // One that is being created may not be in the answer yet, so it must not be taken for deleted.
            let is_whole = !directory.unfinished_mark().exists();
            known.entry(place).or_default().extend(is_whole.then_some(directory));
        }
    }
    let current = current.and_then(|place| place.map_err(|error| listing.failures.push(error)).ok());
    if let Some(place) = &current {
        known.entry(place.clone()).or_default();
    }
    for (place, directories) in known {
        let checked = if Some(&place) == current.as_ref() {
            Ok(())
        } else {
            place::check_kubeconfig(host).and_then(|()| place.check_server())
        };
        let refreshed = checked.and_then(|()| refresh_at(host, &place, &directories, &mut listing));
        listing.failures.extend(refreshed.err());
    }
    listing.failures.dedup_by_key(|error| error.to_string());
    listing
}

fn refresh_at(host: &Host, place: &Place, known: &[BranchDirectory], listing: &mut Listing) -> Result<()> {
    let selector = format!("--selector={OWNER_LABEL}={}", place.owner);
    let found = place.kubectl.json(&["get", "persistentvolumeclaims,statefulsets", &selector, "--chunk-size=0"])?;
    let of_kind = |kind: &str| -> BTreeMap<_, _> {
        let all = found["items"].as_array().into_iter().flatten();
        let lasting = all.filter(|item| item["kind"] == kind && item["metadata"]["deletionTimestamp"].is_null());
        lasting.filter_map(|item| Some((item["metadata"]["name"].as_str()?, item))).collect()
    };
    let (claims, sets) = (of_kind("PersistentVolumeClaim"), of_kind("StatefulSet"));
    for directory in known.iter().filter(|it| !claims.contains_key(&*it.name) && !sets.contains_key(&*it.name)) {
        files::remove_tree(&directory.path)?;
    }
    for (name, claim) in claims {
        let noted = note(host, place, name, claim, sets.get(name).copied());
        listing.failures.extend(noted.with_context(|| format!("can't use the sandbox {name}")).err());
        let state = match sets.get(name).filter(|set| set["spec"]["replicas"] != 0) {
            Some(set) if set["status"]["readyReplicas"] == 1 => "running",
            Some(_) => "starting",
            None => "stopped",
        };
        listing.states.insert(name.to_owned(), state);
    }
    Ok(())
}

/// Gives a sandbox from another machine its directory here, or brings a known one up to date.
fn note(host: &Host, place: &Place, name: &str, claim: &Value, set: Option<&Value>) -> Result<()> {
    let is_yolos = name.strip_prefix("yolo-").is_some_and(|id| id.chars().all(|c| c.is_ascii_hexdigit()));
    ensure!(is_yolos, "yolo has not made it");
    let directory = BranchDirectory::named(host, name);
    let is_published = set.map(|set| set["metadata"]["annotations"][PUBLISHED].is_string());
    if !directory.is_on_record() {
        if is_published != Some(true) {
            return Ok(());
        }
        let record = objects::record_in(claim)?;
        directory.mark_as_adopted()?;
        place.save(&directory.path)?;
        return directory.save(&record);
    }
    // The cluster has a new address or CA, or its context a new name.
    if Place::of(&directory.path)?.is_some_and(|stored| stored != *place && stored.check_server().is_err()) {
        place.save(&directory.path)?;
    }
    if is_published == Some(false) && !directory.is_adopted() && !directory.unfinished_mark().exists() {
        publish(&place.kubectl, name)?;
    }
    Ok(())
}
