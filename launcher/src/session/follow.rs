//! Follows Claude Code in the user's terminal, to notify them, and to learn which conversation they can resume.

use crate::{
    host::notification::notify,
    runtime::Running,
    sandbox::{alerts::Alerts, status::Follower},
    state::runs::RunRecord,
};
use std::{
    sync::{Arc, Mutex},
    thread,
};

/// The id of the conversation, as far as it is known.
#[derive(Default)]
pub struct Conversation(Arc<Mutex<Option<String>>>);

impl Conversation {
    pub fn follow(sandbox: Running, record: &RunRecord) -> Self {
        let name = record.workspace.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let conversation = Self::default();
        let id = conversation.0.clone();
        thread::spawn(move || {
            let mut alerts = Alerts::for_session();
            for status in
                sandbox.wait_until_ready(|| true).and_then(|()| Follower::start(&sandbox)).into_iter().flatten()
            {
                id.lock().expect("it does not panic").clone_from(&status.activity.conversation);
                alerts.update(&status).iter().for_each(|text| notify(&name, text));
            }
        });
        conversation
    }

    /// The agent can report any text, and the user will paste this into a shell. So it must be a UUID.
    pub fn id(&self) -> Option<String> {
        let is_uuid = |id: &String| {
            id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') && !id.starts_with('-')
        };
        self.0.lock().expect("it does not panic").clone().filter(is_uuid)
    }
}
