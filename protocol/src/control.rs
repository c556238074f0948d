//! What root asks of a running sandbox's PID 1, over the control socket.

use crate::{Credentials, login::Login};
use serde::{Deserialize, Serialize};
use yolo_policy::Change;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Change(Change),
    /// A new access token of the user's subscription.
    Login(Login),
    /// New values for the proxy to hold.
    Credentials(Credentials),
    /// A relay listens, so the table is to send the host's ports to it.
    RelayStarted,
    RelayEnded,
}
