//! Puts placeholders where a dotenv or key file has secrets, and leaves the rest of its text as it is.

use crate::{
    config::{Config, Secrets},
    workspace::tree::name_of,
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
    path::Path,
};
use yolo_policy::{Layer, Variable};
use yolo_protocol::variables;
use yolo_secrets::{Kind, Pattern, Scanner};

/// A larger file is no list of settings.
pub const MAX_BYTES: u64 = 1 << 20;

const NAMES: [&str; 12] = [
    ".env",
    ".envrc",
    ".dev.vars",
    ".flaskenv",
    ".npmrc",
    ".yarnrc.yml",
    ".pypirc",
    ".netrc",
    ".git-credentials",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
];
const STARTS: [&str; 8] =
    [".env.", ".env-", ".env_", ".envrc.", ".dev.vars.", "secrets.", "service-account", "client_secret"];
const ENDINGS: [&str; 7] = [".env", ".env~", ".pem", ".key", ".p8", ".tfvars", "credentials.json"];

/// Whether a file of this name is one where people keep secrets.
pub fn may_apply_to(path: &Path) -> bool {
    let name = name_of(path).to_string_lossy();
    let is_source = || {
        ["js", "mjs", "cjs", "ts", "py", "rs", "go", "rb", "md"]
            .iter()
            .any(|ending| path.extension().is_some_and(|own| own == *ending))
    };
    NAMES.contains(&&*name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (STARTS.iter().any(|start| name.starts_with(start)) && !is_source())
}

/// What the user's policy adds to the secrets that yolo knows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Masker {
    pub credentials: Vec<Variable>,
    patterns: Vec<Pattern>,
}

impl Masker {
    pub fn new(layers: &[Layer]) -> Self {
        Self {
            credentials: layers.iter().flat_map(|layer| layer.content.credentials.keys().cloned()).collect(),
            patterns: layers.iter().flat_map(|layer| layer.content.secrets.patterns.clone()).collect(),
        }
    }

    /// The values that the files with these `texts` give to credentials which the user's environment does not set.
    pub fn credentials_in(&self, texts: &[Vec<u8>], config: &Config) -> Result<Secrets> {
        let is_wanted = |name: &&str| config.has_firewall && !config.variables.for_init.contains_key(*name);
        let mut secrets = Secrets::new();
        for name in self.credentials.iter().map(Variable::as_str).filter(is_wanted) {
            let mut values: BTreeSet<_> = texts.iter().filter_map(|text| value_of(text, name)).collect();
            // An agent can add a file, and must not get the proxy to hold a stranger's token in place of the user's.
            ensure!(
                values.len() <= 1,
                "this project's files give {name} different values. Set the right one in your environment"
            );
            secrets.extend(values.pop_first().map(|value| ([variables::FOR_AGENT, name].concat(), value.into())));
        }
        Ok(secrets)
    }

    /// `None` if `text` has no secret.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        let masked = self.mask_as_it_is(text);
        let text = masked.as_deref().unwrap_or(text);
        let narrow = Some(narrowed(text)).filter(|narrow| narrow != text);
        narrow.and_then(|narrow| self.mask_as_it_is(&narrow)).or(masked)
    }

    fn mask_as_it_is(&self, text: &[u8]) -> Option<Vec<u8>> {
        let scanner = Scanner::new(self.patterns.clone(), [], HashSet::new());
        let mut secrets: Vec<_> =
            scanner.locate(text).into_iter().filter_map(|(kind, found)| extent(text, kind, found)).collect();
        let assignments: Vec<_> = assignments(text).collect();
        let mut is_in_secret = vec![false; text.len()];
        for secret in merged(&mut secrets) {
            is_in_secret[secret].fill(true);
        }
        for Assignment { name, value, .. } in assignments.iter().filter(|assignment| !assignment.value.is_empty()) {
            let is_credential = self.credentials.iter().any(|credential| credential.as_str().as_bytes() == *name);
            // A key is often there in base64.
            let has_encoded_token = || {
                scanner.scan(&text[value.clone()], &[Kind::Assignment]).is_err_and(|found| !found.matches.is_empty())
            };
            if is_credential || (!is_in_secret[value.clone()].contains(&true) && has_encoded_token()) {
                secrets.push(value.clone());
            }
        }

        let (mut masked, mut done) = (Vec::new(), 0);
        for secret in merged(&mut secrets) {
            let next = assignments.get(assignments.partition_point(|assignment| assignment.line.end <= secret.start));
            let name = next.filter(|next| next.line.contains(&secret.start)).map_or(&b"a-secret"[..], |own| own.name);
            masked.extend([&text[done..secret.start], b"yolo-placeholder-for-", name].concat());
            done = secret.end;
        }
        masked.extend(&text[done..]);
        (!secrets.is_empty() && masked != text).then_some(masked)
    }
}

/// Turns the ASCII characters of UTF-16 into single bytes. PowerShell writes that, and with `>>` a file gets lines in
/// both encodings, which no decoder reads.
fn narrowed(text: &[u8]) -> Vec<u8> {
    let text = [b"\xff\xfe", b"\xfe\xff"].iter().find_map(|mark| text.strip_prefix(*mark)).unwrap_or(text);
    text.iter().copied().filter(|byte| *byte != 0).collect()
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

/// The last value that `text` gives to `name`.
pub fn value_of(text: &[u8], name: &str) -> Option<String> {
    let text = &narrowed(text);
    let found =
        assignments(text).filter(|assignment| assignment.name == name.as_bytes() && !assignment.is_comment).last()?;
    String::from_utf8(text[found.value].to_vec()).ok().filter(|value| !value.is_empty())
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

struct Assignment<'a> {
    line: Range<usize>,
    name: &'a [u8],
    /// Without its quotes.
    value: Range<usize>,
    is_comment: bool,
}

/// The lines like `NAME=value`. The crates that parse dotenv files don't say where a value is, and stop at a bad line.
fn assignments(text: &[u8]) -> impl Iterator<Item = Assignment<'_>> {
    let mut next = 0;
    text.split_inclusive(|byte| *byte == b'\n').filter_map(move |whole| {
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
    use super::*;

    const TOKEN: &str = concat!("ghp_", "R8kq2Vn7XwL4pZt9Ym3Bc6Hd1Js5Fg0AeUoI");
    const PASSWORD: &str = concat!("q7Zx9Kp2", "Vw4Rt8Ln");

    fn mask(text: &str) -> Option<String> {
        let masker = Masker::new(&[Layer::from_toml("a file", "credentials.OWN.hosts = ['example.com']").unwrap()]);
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
    fn lines_in_utf16_are_masked_too_and_so_are_the_others_beside_them() {
        let line = format!("A={TOKEN}\r\n");
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let [mark, wide] = ["\u{feff}", &line].map(|text| Vec::from_iter(text.encode_utf16().flat_map(to_bytes)));
            let (mark, wide, narrow) = (&mark[..], &wide[..], line.as_bytes());
            assert_eq!(Masker::default().mask(&[mark, wide].concat()).unwrap(), b"A=yolo-placeholder-for-A\r\n");
            for text in [[mark, narrow, narrow], [mark, wide, narrow], [b"", narrow, wide]].map(|parts| parts.concat())
            {
                let masked = String::from_utf8(narrowed(&Masker::default().mask(&text).unwrap())).unwrap();
                assert_eq!(masked.replace("-for-a-secret", "-for-A"), "A=yolo-placeholder-for-A\r\n".repeat(2));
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
    fn all_of_a_private_key_goes() {
        let (marker, body) =
            (concat!("PRIVATE", " KEY-----"), "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQDk3xW9pLm2Qz7B\n");
        let key = format!(
            "-----BEGIN {marker}\n{body}{body}{body}t5Rn8Yv1Jc4Hs6Fd0Ga3Ue7Ki9Ol2Pb5Xw8Zq1Nm4Vr7Tj0Ly3Cx6Bh9Dg2Ef5Ia\n-----END {marker}"
        );
        assert_eq!(mask(&format!("KEY=\"{key}\"\nPORT=1\n")).unwrap(), "KEY=\"yolo-placeholder-for-KEY\"\nPORT=1\n");
    }
}
