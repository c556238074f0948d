//! Makes text that an agent or a repository may have chosen safe to print.

/// Spells out what a terminal would obey or not show, except for line ends.
pub fn printable(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), |c| c.escape_default().to_string())
}

/// Replaces each character that steers a terminal, turns text round or can't be seen, except for line ends.
pub fn spell_out(text: &str, spell: impl Fn(char) -> String) -> String {
    let (mut result, mut last) = (String::with_capacity(text.len()), ' ');
    for c in text.chars() {
        // Emoji and several scripts need one joiner or selector after a letter of their own.
        let is_needed =
            (!last.is_ascii() || c == '\u{fe0f}') && (!is_modifier(last) || (last, c) == ('\u{fe0f}', '\u{200d}'));
        if (c.is_control() && c != '\n') || is_invisible(c) || (is_modifier(c) && !is_needed) {
            result += &spell(c);
        } else {
            result.push(c);
        }
        last = c;
    }
    result
}

fn is_modifier(c: char) -> bool {
    matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}')
}

/// The rest of Unicode's default ignorable code points, and its separators of lines and paragraphs.
fn is_invisible(c: char) -> bool {
    matches!(
        c as u32,
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f | 0x200b | 0x200e..=0x200f | 0x2028..=0x202e
            | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0d | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3
            | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff
    )
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn control_characters_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\u{9b}é\r\nb\r"), "a\\u{1b}[2J\\u{9b}é\nb\\r");
    }

    #[test]
    fn what_turns_text_round_or_hides_it_is_spelt_out_and_ordinary_writing_is_not() {
        for hidden in ['\u{202e}', '\u{2066}', '\u{200b}', '\u{200d}', '\u{2028}', '\u{3164}', '\u{e0041}'] {
            assert_eq!(printable(&format!("a{hidden}b")), format!("a\\u{{{:x}}}b", hidden as u32));
        }
        for plain in ["e\u{301} שלום 日本", "می\u{200c}روم", "👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥"] {
            assert_eq!(printable(plain), plain);
        }
    }
}
