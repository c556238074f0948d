//! Pastes an image from the clipboard. The launcher brings it in on Ctrl-V, and the sandbox has no way to ask for it.

use crate::{
    host::{bounded, clipboard::Clipboard, keyboard::Keyboard, notification::notify, terminal::is_in_foreground},
    runtime::Running,
    spec::Input,
};
use anyhow::{Context, Result};
use std::{
    process::{Child, Command},
    time::Duration,
};

/// The script that hands the image to Claude Code, and removes it soon after.
const STAND_IN: &str = "/usr/local/bin/xclip";
const PATIENCE: Duration = Duration::from_secs(15);

/// Starts a client that has the user's terminal. If it `is_for_claude`, Ctrl-V pastes into `sandbox` for as long as the
/// keyboard is kept.
pub fn spawn(sandbox: &Running, mut client: Command, is_for_claude: bool) -> Result<(Child, Option<Keyboard>)> {
    // A background job's client must have the real terminal, which makes it wait for `fg`.
    if !is_in_foreground() {
        return Ok((client.spawn()?, None));
    }
    let (sandbox, clipboard) = (sandbox.clone(), is_for_claude.then(Clipboard::find).flatten());
    let (child, keyboard) = Keyboard::spawn(client, move || {
        // The screen is Claude Code's, so a message would be drawn over.
        if let Some(Err(error)) = clipboard.map(|clipboard| bring_image(clipboard, &sandbox)) {
            notify("Ctrl-V", &format!("can't paste the image: {error:#}"));
        }
    })?;
    Ok((child, Some(keyboard)))
}

fn bring_image(clipboard: Clipboard, sandbox: &Running) -> Result<()> {
    let Some(image) = clipboard.image()? else { return Ok(()) };
    let mut keep = sandbox.enter(Input::Stream, &[STAND_IN, "--keep", image.media_type]);
    bounded::ask(&mut keep, image.bytes, PATIENCE, 1 << 20)?.context("the sandbox did not take it")?;
    Ok(())
}
