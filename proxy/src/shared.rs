//! The state that all of the proxy's connections share.

use crate::{
    anthropic::subscription::Subscription, authority::Authority, go, held::Held, upstream::Upstream,
    waiting::WaitingRoom,
};
use std::sync::Arc;
use tokio::sync::{Mutex, watch};
use yolo_policy::Policy;
use yolo_protocol::{Outcome, log::Log};

pub struct Shared {
    pub policy: watch::Sender<Arc<Policy>>,
    pub held: watch::Sender<Arc<Held>>,
    pub subscription: Subscription,
    pub authority: Authority,
    pub upstream: Upstream,
    pub log: Log,
    pub waiting: WaitingRoom,
    /// A push is held in memory while it is checked, so only one is checked at a time.
    pub push_lock: Mutex<()>,
    pub go_mirrors: go::Mirrors,
}

impl Shared {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn held(&self) -> Arc<Held> {
        self.held.borrow().clone()
    }

    pub fn record(&self, target: String, request: Option<String>, outcome: Outcome) {
        self.log.record("proxy", target, request, outcome);
    }
}
