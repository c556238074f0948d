//! Finds Ctrl-V among the bytes that a terminal sends.
//!
//! Not all of them are keys. The agent can make the terminal reply to a query or report the mouse, and pasted text may
//! hold anything.

use std::time::Duration;

const ESCAPE: u8 = 0x1b;
const CTRL_V: u8 = 0x16;
/// After Escape, these start a string: DCS, SOS, OSC, PM and APC.
const STRING_STARTS: &[u8] = b"PX]^_";
const LONGEST_SEQUENCE: usize = 32;

/// A silence this long ends a reply. Its own terminator does not, since the agent may have chosen what it holds.
pub const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Keys {
    /// The escape sequence that has begun, if any.
    sequence: Vec<u8>,
    /// How many bytes of UTF-8 are still to come.
    rest_of_character: u32,
    previous: u8,
    is_in_paste: bool,
    is_in_reply: bool,
}

impl Keys {
    /// Takes the next bytes, which may begin or end in the middle of a sequence.
    pub fn has_ctrl_v(&mut self, bytes: &[u8]) -> bool {
        let mut found = false;
        for &byte in bytes {
            found |= self.completes_ctrl_v(byte) && !self.is_in_paste && !self.is_in_reply;
        }
        found
    }

    /// Call this when the terminal has been silent for `PAUSE`.
    pub fn note_pause(&mut self) {
        if !self.is_in_paste {
            *self = Self::default();
        }
    }

    fn completes_ctrl_v(&mut self, byte: u8) -> bool {
        if let Some(second) = self.as_eight_bit_control(byte) {
            self.sequence = vec![ESCAPE];
            return self.continue_sequence(second);
        }
        if byte == ESCAPE {
            self.sequence = vec![ESCAPE];
            return false;
        }
        if self.sequence.is_empty() { byte == CTRL_V } else { self.continue_sequence(byte) }
    }

    /// A terminal can be told to send Escape and the next byte as one control character, bare or in UTF-8.
    fn as_eight_bit_control(&mut self, byte: u8) -> Option<u8> {
        let is_in_text = self.rest_of_character > 0 && self.previous != 0xc2;
        self.rest_of_character = match byte.leading_ones() {
            1 => self.rest_of_character.saturating_sub(1),
            length => length.saturating_sub(1),
        };
        self.previous = byte;
        ((0x80..0xa0).contains(&byte) && !is_in_text).then(|| byte - 0x40)
    }

    fn continue_sequence(&mut self, byte: u8) -> bool {
        self.sequence.push(byte);
        let mut is_ctrl_v = false;
        match &self.sequence[1..] {
            [b'['] => return false,
            [b'[', .., 0x00..0x40] if self.sequence.len() < LONGEST_SEQUENCE => return false,
            b"[200~" => self.is_in_paste = true,
            b"[201~" => self.is_in_paste = false,
            // The oldest form of a mouse report goes on with raw bytes.
            b"[M" => self.is_in_reply = true,
            [b'[', rest @ ..] => is_ctrl_v = str::from_utf8(rest).is_ok_and(encodes_ctrl_v),
            _ => self.is_in_reply |= STRING_STARTS.contains(&byte),
        }
        self.sequence.clear();
        is_ctrl_v
    }
}

/// Takes what follows `ESC [`, in the form of xterm's modifyOtherKeys or of kitty's keyboard protocol.
fn encodes_ctrl_v(sequence: &str) -> bool {
    if let Some(fields) = sequence.strip_suffix('u') {
        let Some((codes, modifiers)) = fields.split_once(';') else { return false };
        // The third code is the key's place on a US keyboard, for layouts that have no V.
        let codes: Vec<_> = codes.split(':').collect();
        let is_v = match codes[..] {
            ["118", ..] => true,
            [code, _, "118"] => code.parse().is_ok_and(|code: u32| code > 127),
            _ => false,
        };
        let (modifiers, event) = modifiers.split_once(':').unwrap_or((modifiers, "1"));
        let is_press = event == "1";
        // Ctrl alone, with Caps Lock, with Num Lock, and with both.
        return is_v && is_press && ["5", "69", "133", "197"].contains(&modifiers);
    }
    ["27;5;118~", "27;5;86~"].contains(&sequence)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer must be the same however the bytes are split.
    fn has_ctrl_v(bytes: &[u8]) -> bool {
        let mut keys = Keys::default();
        let one_by_one = bytes.iter().filter(|&&byte| keys.has_ctrl_v(&[byte])).count() > 0;
        assert_eq!(Keys::default().has_ctrl_v(bytes), one_by_one, "{}", bytes.escape_ascii());
        one_by_one
    }

    #[test]
    fn each_encoding_of_the_key_is_found() {
        let plain = ["\x16", "typed\x16", "НИ日本語\x16", "\x1b[A\x16", "\x1b[200~text\x1b[201~\x16"];
        let encoded = ["\x1b[118;5u", "\x1b[118;133u", "\x1b[118;5:1u", "\x1b[1084::118;5u", "\x1b[27;5;118~"];
        for keys in plain.iter().chain(&encoded) {
            assert!(has_ctrl_v(keys.as_bytes()), "{keys:?}");
        }
    }

    #[test]
    fn other_keys_are_not_taken_for_it() {
        for keys in ["v", "\x1b\x16", "\x1b[118u", "\x1b[118;6u", "\x1b[118;5:3u", "\x1b[107::118;5u", "\x1b[27;3;118~"]
        {
            assert!(!has_ctrl_v(keys.as_bytes()), "{keys:?}");
        }
    }

    #[test]
    fn pastes_and_replies_hold_no_key() {
        let all: [&[u8]; 10] = [
            b"\x1b[200~\x16\x1b[118;5u\x1b[201~",
            b"\x1b]l\x16\x1b\\",
            b"\x1b]l\x07\x1b\\\x16\x1b\\",
            b"\x1bP0$r\x1b[118;5u\x1b\\",
            b"\x1b_G\x16\x1b\\",
            b"\x9dl\x16\x9c",
            b"\xc2\x9dl\x16\xc2\x9c",
            b"\x1b[M \x16\x16",
            b"\x1b[?118;5u",
            b"\x1b[1\x16n",
        ];
        for bytes in all {
            assert!(!has_ctrl_v(bytes), "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn pause_ends_a_reply_or_a_lone_escape_and_not_a_paste() {
        for (before, is_found) in [("\x1b]11;rgb:0/0/0\x07", true), ("\x1b", true), ("\x1b[200~", false)] {
            let mut keys = Keys::default();
            keys.has_ctrl_v(before.as_bytes());
            keys.note_pause();
            assert_eq!(keys.has_ctrl_v(b"\x16"), is_found, "{before:?}");
        }
    }
}
