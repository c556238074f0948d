//! Reads files of `NAME=value` lines, such as `.env`.

use std::{collections::HashMap, ops::Range};

/// The last value that `text` gives to each name. One that is not UTF-8 counts as empty.
pub fn values(text: &[u8]) -> HashMap<String, String> {
    let text = narrowed(text);
    let string = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap_or_default();
    let in_force = assignments(&text).filter(|assignment| !assignment.is_comment);
    in_force.map(|Assignment { name, value, .. }| (string(name), string(&text[value]))).collect()
}

/// The last value that `text` gives to `name`, unless that is empty.
pub fn value_of(text: &[u8], name: &str) -> Option<String> {
    values(text).remove(name).filter(|value| !value.is_empty())
}

/// Turns the ASCII characters of UTF-16 into single bytes. PowerShell writes that, and with `>>` a file gets lines in
/// both encodings, which no decoder reads.
pub(crate) fn narrowed(text: &[u8]) -> Vec<u8> {
    let text = [b"\xff\xfe", b"\xfe\xff"].iter().find_map(|mark| text.strip_prefix(*mark)).unwrap_or(text);
    text.iter().copied().filter(|byte| *byte != 0).collect()
}

/// The usual dotenv libraries end a line at a carriage return alone too.
pub(crate) fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

pub(crate) struct Assignment<'a> {
    pub line: Range<usize>,
    pub name: &'a [u8],
    /// Without its quotes.
    pub value: Range<usize>,
    is_comment: bool,
}

/// The lines like `NAME=value`. The crates that parse dotenv files don't say where a value is, and stop at a bad line.
pub(crate) fn assignments(text: &[u8]) -> impl Iterator<Item = Assignment<'_>> {
    let mut next = 0;
    text.split_inclusive(is_line_end).filter_map(move |whole| {
        let line = next..next + whole.len();
        next = line.end;
        let start = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(whole).trim_ascii_start();
        let (is_comment, start) =
            (start.starts_with(b"#"), start.strip_prefix(b"#").unwrap_or(start).trim_ascii_start());
        let start = start.strip_prefix(b"export ").unwrap_or(start).trim_ascii_start();
        let (name, rest) =
            start.split_at(start.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?);
        let rest = rest.trim_ascii_start().strip_prefix(b"=").filter(|_| !name.is_empty())?.trim_ascii_start();
        let (rest, length) = match rest.split_first() {
            Some((quote @ (b'"' | b'\''), inner)) => {
                (inner, inner.iter().position(|byte| byte == quote).unwrap_or(inner.trim_ascii_end().len()))
            }
            _ => (
                rest,
                rest[..rest.windows(2).position(|pair| pair == b" #").unwrap_or(rest.len())].trim_ascii_end().len(),
            ),
        };
        let value = line.end - rest.len()..line.end - rest.len() + length;
        Some(Assignment { line, name, value, is_comment })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn last_value_counts_without_its_quotes_and_comment() {
        let text = "# ports\nDB=1\nexport DB = \"5433\" # not the usual one\r\n# DB=2\nEMPTY=\nbad line\nA=b c # d";
        let expected = [("DB", "5433"), ("EMPTY", ""), ("A", "b c")].map(|(name, value)| (name.into(), value.into()));
        assert_eq!(super::values(text.as_bytes()), expected.into());
    }
}
