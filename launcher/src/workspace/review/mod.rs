//! Shows the user what waits, and lands what they want to keep. It works with or without a session.

mod accept;
mod ask;
mod question;
mod show;

pub use ask::{Answer, reminder, review, waiting_lines};
