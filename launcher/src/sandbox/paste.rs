//! Pastes an image from the clipboard.
