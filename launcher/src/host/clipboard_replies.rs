//! Keeps the clipboard's contents out of what a terminal sends. A program can ask for them with an escape sequence, and
//! some terminals answer without asking the user.

/// What follows the start of an OSC string, in xterm's reply and in kitty's.
const REPLIES: [&[u8]; 2] = [b"52;", b"5522;"];

#[derive(Default)]
pub struct ClipboardReplies {
    /// The last few bytes.
    recent: Vec<u8>,
    is_in_reply: bool,
}

impl ClipboardReplies {
    /// Returns `bytes`, with each such reply left empty. They may begin or end in the middle of one.
    pub fn emptied(&mut self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().copied().filter(|&byte| self.keeps(byte)).collect()
    }

    fn keeps(&mut self, byte: u8) -> bool {
        // A reply is in base64, and ends with a control character.
        if self.is_in_reply && byte.is_ascii_graphic() {
            return false;
        }
        self.recent.drain(..self.recent.len().saturating_sub(6));
        self.recent.push(byte);
        let before_number = REPLIES.iter().find_map(|number| self.recent.strip_suffix(*number));
        // A terminal can be told to send Escape and the bracket as one byte.
        self.is_in_reply = before_number.is_some_and(|start| start.ends_with(b"\x1b]") || start.ends_with(b"\x9d"));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_reply_is_emptied_however_it_is_split_and_all_else_is_kept() {
        let all: [(&[u8], &[u8]); 5] = [
            (b"a\x1b]52;c;c2VjcmV0\x07b", b"a\x1b]52;\x07b"),
            (b"\x1b]52;p;c2U=\x1b\\\x1b]52;c;c2U=\x1b\\x", b"\x1b]52;\x1b\\\x1b]52;\x1b\\x"),
            (b"\xc2\x9d52;c;c2U=\xc2\x9c", b"\xc2\x9d52;\xc2\x9c"),
            (b"\x1b]5522;type=read:status=DATA;c2U=\x1b\\", b"\x1b]5522;\x1b\\"),
            (b"]52;typed \x1b]11;rgb:0/0/0\x07\x1b[52;5R", b"]52;typed \x1b]11;rgb:0/0/0\x07\x1b[52;5R"),
        ];
        for (sent, expected) in all {
            let mut replies = ClipboardReplies::default();
            let one_by_one: Vec<_> = sent.iter().flat_map(|&byte| replies.emptied(&[byte])).collect();
            assert_eq!(one_by_one, expected, "{}", sent.escape_ascii());
        }
    }
}
