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
    /// The session is over. Once this is answered, the guards have ended and the log is whole.
    End,
}
