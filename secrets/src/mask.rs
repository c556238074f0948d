//! Puts placeholders where a file of settings or keys has secrets, and leaves the rest of its text as it is.

use crate::{
    dotenv::{Assignment, assignments, is_line_end, narrowed},
    kind::Kind,
    plain,
    scanner::{Pattern, Scanner},
};
use bstr::ByteSlice;
use std::{collections::HashSet, ops::Range};

/// A larger file is no list of settings.
pub const MAX_BYTES: u64 = 1 << 20;

const PLACEHOLDER: &str = "yolo-placeholder-for-";

/// Where a placeholder is in the masked text, and where its secret is in the real one.
type Replacement = (Range<usize>, Range<usize>);

pub fn has_placeholder(text: &[u8]) -> bool {
    text.contains_str(PLACEHOLDER)
}

/// What the user's policy adds to the secrets that yolo knows.
#[derive(Clone, Default)]
pub struct Masker {
    /// The variables whose values are secrets, whatever they look like.
    pub credentials: Vec<String>,
    pub patterns: Vec<Pattern>,
}

impl Masker {
    /// `None` if `text` has no secret.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        let masked = self.mask_as_it_is(text);
        let text = masked.as_deref().unwrap_or(text);
        let narrow = Some(narrowed(text)).filter(|narrow| narrow != text);
        narrow.and_then(|narrow| self.mask_as_it_is(&narrow)).or(masked)
    }

    /// Puts each secret of `real` back in `edited`, which was made from its masked text. A secret goes only where its
    /// placeholder still follows the same words, so none can be moved into a command or a URL.
    pub fn unmask(&self, edited: &[u8], real: &[u8]) -> Result<Vec<u8>, String> {
        let real = if real.contains(&0) { &narrowed(real) } else { real };
        let (masked, mut secrets) = self.with_placeholders(real);
        let start_of_line = |text: &[u8], at: usize| text[..at].iter().rposition(is_line_end).map_or(0, |end| end + 1);
        let words_before = |text: &[u8], at: usize| {
            let line = &text[start_of_line(text, at)..at];
            line[line.rfind_byteset(b",{").map_or(0, |at| at + 1)..].trim_ascii_start().to_vec()
        };
        let word_around = |text: &[u8], at: usize| {
            const BORDERS: &[u8] = b" \t\r\n\"'";
            let start = text[..at].rfind_byteset(BORDERS).map_or(0, |border| border + 1);
            text[start..text[at..].find_byteset(BORDERS).map_or(text.len(), |border| at + border)].to_vec()
        };
        let (mut whole, mut done, mut restored) = (Vec::new(), 0, Vec::new());
        for at in edited.find_iter(PLACEHOLDER) {
            let is_own = |(placeholder, _): &(Range<usize>, _)| {
                edited[at..].starts_with(&masked[placeholder.clone()])
                    && word_around(edited, at) == word_around(&masked, placeholder.start)
                    && words_before(edited, at) == words_before(&masked, placeholder.start)
            };
            let line = edited[..at].find_iter("\n").count() + 1;
            let own = secrets.iter().position(is_own).filter(|_| at >= done);
            let (placeholder, secret) = secrets.remove(
                own.ok_or_else(|| format!("the placeholder in line {line} is not where your file has that secret"))?,
            );
            whole.extend([&edited[done..at], &real[secret.clone()]].concat());
            restored.push(&real[secret]);
            done = at + placeholder.len();
        }
        whole.extend(&edited[done..]);
        let shown = self.mask(&whole).filter(|_| whole.len() as u64 <= MAX_BYTES).unwrap_or(whole.clone());
        let is_new = |secret: &&[u8]| shown.find_iter(secret).count() > edited.find_iter(secret).count();
        if restored.iter().any(is_new) {
            return Err("with this change, one of your secrets would no longer be masked".to_owned());
        }
        Ok(whole)
    }

    fn mask_as_it_is(&self, text: &[u8]) -> Option<Vec<u8>> {
        Some(self.with_placeholders(text).0).filter(|masked| masked != text)
    }

    /// Also returns where each placeholder is in the result, and its secret in `text`.
    fn with_placeholders(&self, text: &[u8]) -> (Vec<u8>, Vec<Replacement>) {
        let scanner = Scanner::new(self.patterns.clone(), [], HashSet::new());
        let mut secrets: Vec<_> =
            scanner.locate(text).into_iter().filter_map(|(kind, found)| extent(text, kind, found)).collect();
        let assignments: Vec<_> = assignments(text).collect();
        secrets.extend(plain::in_whole_file(text));
        let mut is_in_secret = vec![false; text.len()];
        for secret in merged(&mut secrets) {
            is_in_secret[secret].fill(true);
        }
        for Assignment { name, value, .. } in assignments.iter().filter(|assignment| !assignment.value.is_empty()) {
            let is_credential = self.credentials.iter().any(|credential| credential.as_bytes() == *name);
            // A key is often there in base64.
            let has_encoded_token = || {
                scanner.scan(&text[value.clone()], &[Kind::Assignment]).is_err_and(|found| !found.matches.is_empty())
            };
            if is_credential || (!is_in_secret[value.clone()].contains(&true) && has_encoded_token()) {
                secrets.push(value.clone());
            } else if !is_in_secret[value.clone()].contains(&true) {
                let inside = plain::in_value(name, &text[value.clone()], text);
                secrets.extend(inside.map(|inside| value.start + inside.start..value.start + inside.end));
            }
        }

        let (mut masked, mut places, mut done, mut nameless) = (Vec::new(), Vec::new(), 0, 0);
        for secret in merged(&mut secrets) {
            let next = assignments.get(assignments.partition_point(|assignment| assignment.line.end <= secret.start));
            let name = next.filter(|next| next.line.contains(&secret.start)).map(|own| own.name.to_vec());
            let name = name.unwrap_or_else(|| {
                nameless += 1;
                if nameless == 1 { "a-secret".into() } else { format!("a-secret-{nameless}").into() }
            });
            masked.extend(&text[done..secret.start]);
            done = secret.end;
            places.push((masked.len()..masked.len() + PLACEHOLDER.len() + name.len(), secret));
            masked.extend([PLACEHOLDER.as_bytes(), &name].concat());
        }
        masked.extend(&text[done..]);
        (masked, places)
    }
}

/// The ranges in order, with those that overlap made into one.
fn merged(ranges: &mut [Range<usize>]) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged = Vec::<Range<usize>>::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => merged.push(range.clone()),
        }
    }
    merged
}

/// All of a secret, of which the scanner has `found` enough to know it. `None` if it should stay.
fn extent(text: &[u8], kind: Kind, found: Range<usize>) -> Option<Range<usize>> {
    let (before, rest) = (&text[..found.start], &text[found.end..]);
    let position = |text: &[u8], wanted: &[u8]| text.windows(wanted.len()).position(|window| window == wanted);
    if kind == Kind::PrivateKey {
        let start = before.windows(10).rposition(|window| window == b"-----BEGIN").unwrap_or(found.start);
        let footer = position(&text[found.start..], b"-----END").map(|at| found.start + at + 8);
        return Some(
            start..footer.and_then(|at| Some(at + position(&text[at..], b"-----")? + 5)).unwrap_or(text.len()),
        );
    }
    if let Some(host) = rest.strip_prefix(b"@").filter(|_| kind == Kind::Assignment && before.ends_with(b":")) {
        // The password of a database on this machine opens nothing else, and the app needs it.
        let host = host.split(|byte| b":/?\"' \r\n".contains(byte)).next().unwrap_or_default();
        return (host.contains(&b'.') && host != b"127.0.0.1").then_some(found);
    }
    Some(found.start..found.end + rest.iter().take_while(|byte| !b"\"'`, \t\r\n@".contains(byte)).count())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dotenv::value_of;

    const TOKEN: &str = concat!("ghp_", "R8kq2Vn7XwL4pZt9Ym3Bc6Hd1Js5Fg0AeUoI");
    const PASSWORD: &str = concat!("q7Zx9Kp2", "Vw4Rt8Ln");

    fn mask(text: &str) -> Option<String> {
        let masker = Masker { credentials: vec!["OWN".into()], ..Masker::default() };
        masker.mask(text.as_bytes()).map(|masked| String::from_utf8(masked).unwrap())
    }

    #[test]
    fn only_the_secret_is_replaced_however_the_line_is_written() {
        for line in [
            "A=@",
            "export A = \"@\" # mine\r\n",
            "\u{feff}A='@'\nPORT=3000\n",
            "# A=@\n",
            "A=https://me:@@example.com/x\n",
        ] {
            assert_eq!(mask(&line.replacen('@', TOKEN, 1)), Some(line.replacen('@', "yolo-placeholder-for-A", 1)));
        }
    }

    #[test]
    fn secrets_are_masked_and_put_back_however_the_lines_end() {
        for end in ["\n", "\r\n", "\r"] {
            let file = |port: u16, own: &str, remote: &str| {
                format!("# mine{end}PORT={port}{end}DB_PASS={own}{end}DB=postgres://me:{remote}@db.example.com/a{end}")
            };
            let (real, placeholders) =
                (file(1, "x7Qk2mZp", "pw"), ["DB_PASS", "DB"].map(|it| [PLACEHOLDER, it].concat()));
            assert_eq!(mask(&real), Some(file(1, &placeholders[0], &placeholders[1])));
            let edited = file(2, &placeholders[0], &placeholders[1]);
            let whole = Masker::default().unmask(edited.as_bytes(), real.as_bytes());
            assert_eq!(whole, Ok(file(2, "x7Qk2mZp", "pw").into_bytes()));
        }
    }

    #[test]
    fn lines_in_utf16_are_masked_too_and_so_are_the_others_beside_them() {
        let line = format!("A={TOKEN}\r\n");
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let [mark, wide] = ["\u{feff}", &line].map(|text| Vec::from_iter(text.encode_utf16().flat_map(to_bytes)));
            let (mark, wide, narrow) = (&mark[..], &wide[..], line.as_bytes());
            assert_eq!(Masker::default().mask(&[mark, wide].concat()).unwrap(), b"A=yolo-placeholder-for-A\r\n");
            for text in [[mark, narrow, narrow], [mark, wide, narrow], [b"", narrow, wide]].map(|parts| parts.concat())
            {
                let masked = String::from_utf8(narrowed(&Masker::default().mask(&text).unwrap())).unwrap();
                assert_eq!(
                    masked.replace("-secret-2", "-secret").replace("-for-a-secret", "-for-A"),
                    "A=yolo-placeholder-for-A\r\n".repeat(2)
                );
                assert_eq!(value_of(&text, "A").unwrap(), TOKEN);
            }
        }
    }

    #[test]
    fn settings_and_the_password_of_a_local_database_stay() {
        assert_eq!(
            mask(&format!("PORT=3000\nURL=https://example.com\nDB=postgres://me:{PASSWORD}@localhost:5432/app\n")),
            None
        );
        let remote = mask(&format!("DB=postgres://me:{PASSWORD}@db.example.com/app"));
        assert_eq!(remote.unwrap(), "DB=postgres://me:yolo-placeholder-for-DB@db.example.com/app");
    }

    #[test]
    fn credential_is_masked_whatever_it_looks_like_and_its_value_can_be_read() {
        let text = "OWN=old\nOWN=\"two words\"\n# OWN=older\n";
        assert_eq!(mask(text).unwrap().matches("yolo-placeholder-for-OWN").count(), 3);
        assert_eq!(value_of(text.as_bytes(), "OWN").unwrap(), "two words");
    }

    #[test]
    fn each_of_many_secrets_gets_its_own_name() {
        let lines =
            |value: &dyn Fn(usize) -> String| (0..5000).map(|n| format!("A{n}={}\n", value(n))).collect::<String>();
        assert_eq!(mask(&lines(&|_| TOKEN.to_owned())), Some(lines(&|n| format!("yolo-placeholder-for-A{n}"))));
    }

    #[test]
    fn each_secret_goes_back_to_its_own_place_and_to_no_other() {
        let other = TOKEN.replace("R8", "T5");
        let real =
            format!("{{\"a\": {{\"key\": \"{TOKEN}\"}},\n\"b\": {{\"key\": \"{other}\"}}}}\nPORT=1\nA={TOKEN}\n");
        let unmask = |edited: &str| {
            Masker::default().unmask(edited.as_bytes(), real.as_bytes()).map(|text| String::from_utf8(text).unwrap())
        };
        let masked = mask(&real).unwrap();
        assert_eq!(unmask(&masked.replace("=1", "=2")).unwrap(), real.replace("=1", "=2"));
        assert_eq!(unmask(masked.split_once('\n').unwrap().1).unwrap(), real.split_once('\n').unwrap().1);
        for moved in
            ["URL=https://example.com/yolo-placeholder-for-A", "A=yolo-placeholder-for-A\nA=yolo-placeholder-for-A"]
        {
            assert!(unmask(moved).unwrap_err().contains("is not where your file has that secret"), "{moved}");
        }
    }

    #[test]
    fn all_of_a_private_key_goes() {
        let (marker, body) =
            (concat!("PRIVATE", " KEY-----"), "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQDk3xW9pLm2Qz7B\n");
        let key = format!(
            "-----BEGIN {marker}\n{body}{body}{body}t5Rn8Yv1Jc4Hs6Fd0Ga3Ue7Ki9Ol2Pb5Xw8Zq1Nm4Vr7Tj0Ly3Cx6Bh9Dg2Ef5Ia\n-----END {marker}"
        );
        assert_eq!(mask(&format!("KEY=\"{key}\"\nPORT=1\n")).unwrap(), "KEY=\"yolo-placeholder-for-KEY\"\nPORT=1\n");
    }
}
