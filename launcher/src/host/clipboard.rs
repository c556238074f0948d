//! Reads an image, and nothing else, from the user's clipboard.

use super::bounded;
use anyhow::Result;
use std::{env, process::Command, time::Duration};
use yolo_protocol::variables;

const LARGEST_IMAGE: usize = 50 << 20;
/// The program that owns the clipboard may be stuck, and the keyboard waits meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);

/// Each type with the bytes that such a file starts with, the most wanted first.
const TYPES: [(&str, &[u8]); 5] = [
    ("image/png", b"\x89PNG\r\n\x1a\n"),
    ("image/jpeg", b"\xff\xd8\xff"),
    ("image/webp", b"RIFF"),
    ("image/gif", b"GIF8"),
    ("image/bmp", b"BM"),
];

pub struct Image {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Clipboard {
    Mac,
    Wayland,
    X11,
}

impl Clipboard {
    /// Returns `None` where there is no display, or no program to read its clipboard.
    pub fn find() -> Option<Self> {
        if cfg!(target_os = "macos") {
            return Some(Self::Mac);
        }
        let has = |display, program| variables::get(display).is_some() && is_installed(program);
        if has("WAYLAND_DISPLAY", "wl-paste") {
            return Some(Self::Wayland);
        }
        has("DISPLAY", "xclip").then_some(Self::X11)
    }

    pub fn image(self) -> Result<Option<Image>> {
        let offered = self.types()?;
        let is_offered = |name: &str| offered.split(|&byte| byte == b'\n').any(|line| line == name.as_bytes());
        let Some((media_type, start)) = TYPES.into_iter().find(|(name, _)| is_offered(name)) else { return Ok(None) };
        // The clipboard may have changed since, and some programs answer with their text whatever type is asked for.
        let bytes = self.contents(media_type)?;
        Ok(bytes.starts_with(start).then_some(Image { media_type, bytes }))
    }

    /// One on each line.
    fn types(self) -> Result<Vec<u8>> {
        match self {
            // macOS converts any image that it has.
            Self::Mac => Ok(b"image/png".into()),
            Self::Wayland => read("wl-paste", &["--list-types"], LARGEST_IMAGE),
            Self::X11 => self.contents("TARGETS"),
        }
    }

    fn contents(self, media_type: &str) -> Result<Vec<u8>> {
        match self {
            Self::Mac => {
                let printed = read("osascript", &["-e", "the clipboard as «class PNGf»"], 2 * LARGEST_IMAGE)?;
                Ok(from_applescript(&printed).unwrap_or_default())
            }
            Self::Wayland => read("wl-paste", &["--no-newline", "--type", media_type], LARGEST_IMAGE),
            Self::X11 => read("xclip", &["-selection", "clipboard", "-o", "-t", media_type], LARGEST_IMAGE),
        }
    }
}

fn is_installed(program: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|directory| directory.join(program).is_file())
}

/// Each of these programs fails when the clipboard has no such thing, which is no error here.
fn read(name: &str, args: &[&str], most_bytes: usize) -> Result<Vec<u8>> {
    let mut command = Command::new(name);
    command.args(args).current_dir("/");
    Ok(bounded::ask(&mut command, Vec::new(), PATIENCE, most_bytes)?.unwrap_or_default())
}

/// AppleScript prints data as `«data PNGf89504E47…»`.
fn from_applescript(printed: &[u8]) -> Option<Vec<u8>> {
    let digits = str::from_utf8(printed).ok()?.trim_end().strip_prefix("«data PNGf")?.strip_suffix('»')?;
    digits.as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn applescripts_data_is_decoded_and_its_text_is_not() {
        assert_eq!(from_applescript("«data PNGf89504E47»\n".as_bytes()).unwrap(), b"\x89PNG");
        assert_eq!(from_applescript(b"89504E47\n"), None);
    }
}
