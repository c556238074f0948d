//! The refs under `refs/yolo/`, which keep the commits that wait. No checkout or pull of the user's goes there unasked.

use super::revisions;
use crate::state::held::{Held, Offer, What};
use std::path::Path;
use yolo_sync::git::{Key, Repository, run};

/// If this fails, git still keeps the commits for two weeks.
pub fn keep(offer: &mut Offer, workspace: &Path) {
    let Ok(repository) = Repository::open(&offer.location.absolute(workspace)) else { return };
    let What::Fact { change, kept_as, .. } = &mut offer.what else { return };
    let name = match &change.key {
        Key::Ref(name) => name.splitn(3, '/').last().unwrap_or_default().replace('/', "-"),
        Key::Stashes => "stash".to_owned(),
        _ => return,
    };
    let [old, new] = [&change.before, &change.after].map(|value| revisions::of(&change.key, value));
    for id in new.iter().filter(|id| !old.contains(id)).take(20).map(ToString::to_string) {
        let kept = format!("refs/yolo/{name:.100}-{id:.8}");
        kept_as.extend(run(&mut repository.git_as_owner(&["update-ref", &kept, &id]), b"").ok().map(|_| kept));
    }
}

/// Removes those of an offer that is no longer among the `held` ones.
pub fn release(offer: &Offer, held: &Held, workspace: &Path) {
    let Ok(repository) = Repository::open(&offer.location.absolute(workspace)) else { return };
    for name in of(offer).iter().filter(|name| !held.offers.iter().any(|other| of(other).contains(name))) {
        // One that stays does no harm.
        let _ = run(&mut repository.git_as_owner(&["update-ref", "-d", name]), b"");
    }
}

pub fn of(offer: &Offer) -> &[String] {
    if let What::Fact { kept_as, .. } = &offer.what { kept_as } else { &[] }
}
