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
    /// The host is about to hand over its signature for the commit that this describes. It goes into the log.
    Signed(String),
    /// The session is over. Once this is answered, the guards have ended and the log is whole.
    End,
}
