//! The order of a pass.

use super::{
    facts, files, objects, offers,
    state::{Moment, Syncer},
};
use anyhow::Result;
use std::time::Instant;

/// Each pass but the last has changed something. An agent that keeps writing gets the rest in later ones.
const MOST_PASSES: usize = 8;

impl Syncer {
    /// Makes passes until one changes nothing, or for a `Live` moment just one.
    pub fn settle(&mut self, moment: Moment) -> Result<()> {
        for _ in 0..if moment == Moment::Live { 1 } else { MOST_PASSES } {
            self.pass(moment)?;
            if !self.session.has_progressed {
                break;
            }
        }
        Ok(())
    }

    fn pass(&mut self, moment: Moment) -> Result<()> {
        let Self { lanes, session } = self;
        (session.moment, session.has_progressed, session.must_look_again) = (moment, false, false);
        (session.copy.has_changed, session.is_copy_busy) = (false, false);
        let start = Instant::now();
        // Both sides look at the same time.
        lanes.iter_mut().try_for_each(|lane| lane.share.ask_for_report(lane.number, &mut session.copy))?;
        lanes.iter_mut().try_for_each(|lane| lane.share.look())?;
        for lane in lanes.iter_mut() {
            session.is_copy_busy |= lane.share.take_report(&mut session.copy)?;
            session.must_look_again |= session.is_copy_busy || lane.share.side.must_look_again();
        }
        offers::detach_if_lost(lanes, session)?;

        for lane in lanes.iter_mut() {
            lane.waiting.clear();
            lane.staying.clear();
            session.early_pack =
                (moment == Moment::Start).then(|| objects::start_early_pack(session, &lane.share)).flatten();
            let of_files = files::prepare(lane, session)?;
            let of_git = facts::prepare(lane, session)?;
            drop(session.early_pack.take().map(|(_, unused)| unused.join()));
            if !of_files.is_empty() || !of_git.is_empty() {
                let _lock = session.project.lock_checkout()?;
                files::land(lane, session, of_files);
                facts::land(lane, session, of_git);
            }
            let share = &lane.share;
            // What was due, and has not failed again, is no failure any more.
            lane.failures.retain(|_, it| it.time >= start || (moment == Moment::Live && it.next_try > start));
            lane.failures.retain(|(path, key), _| match key {
                None => share.differences.contains_key(path),
                Some(key) => share.differing_fact(path, key).is_some(),
            });
            session.has_progressed |=
                !share.has_sent_exceptions || !share.side.suspects.paths.is_empty() && lane.failures.is_empty();
        }
        offers::put_on_record(lanes, session)?;
        offers::forget_withdrawn(lanes, session);
        session.copy.drop_fetched();
        Ok(session.copy.link.flush()?)
    }
}
