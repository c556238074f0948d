//! Puts placeholders where a file of settings or keys has secrets, and leaves the rest of its text as it is.

use super::{plain_secrets, table};
use crate::config::{Config, Secrets};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
};
use yolo_policy::{Layer, Variable};
use yolo_protocol::variables;
use yolo_secrets::{Kind, Pattern, Scanner};
use yolo_sync::{RelPath, folded};

/// A larger file is no list of settings.
pub const MAX_BYTES: u64 = 1 << 20;

const STARTS: [&str; 24] = [
    ".env",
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
    ".mcp.json",
    "secrets.",
    "service-account",
    "client_secret",
    ".secrets",
    "serviceaccount",
    "service_account",
    "auth.json",
    "token.json",
    "kubeconfig",
    "gradle.properties",
    "local.settings.json",
    "appsettings.",
];
const ENDINGS: [&str; 12] = [
    ".env",
    ".pem",
    ".key",
    ".p8",
    ".tfvars",
    ".tfvars.json",
    ".tfstate",
    "credentials",
    "credentials.json",
    ".override.yml",
    ".override.yaml",
    "pip.conf",
];

const BACKUPS: [&str; 5] = [".bak", ".backup", ".old", ".orig", ".save"];

const PLACEHOLDER: &str = "yolo-placeholder-for-";

/// Where a placeholder is in the masked text, and where its secret is in the real one.
type Replacement = (Range<usize>, Range<usize>);

pub fn has_placeholder(text: &[u8]) -> bool {
    text.contains_str(PLACEHOLDER)
}

/// Whether this is a file in which people keep secrets, under any letter case.
pub fn may_apply_to(path: &RelPath) -> bool {
    let path = path.folded();
    has_name_for_secrets(&String::from_utf8_lossy(path.name()))
        || (table::reason_for(&path, false).is_some() && !path.name().ends_with(b".md"))
}

/// A quick test, which each name in such a file's path would fail only if `may_apply_to` does.
pub fn may_be_in_path(name: &[u8]) -> bool {
    let name = folded(name);
    has_name_for_secrets(&name) || table::starts_with(name.as_bytes())
}

/// An editor saves a file under another name first, which has the real one in it, or else is a temp file's.
fn has_name_for_secrets(name: &str) -> bool {
    let name = name.trim_matches(['#', '~']);
    let name = BACKUPS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    let is_source = || {
        ["js", "mjs", "cjs", "ts", "py", "rs", "go", "rb", "md"].contains(&name.rsplit('.').next().unwrap_or_default())
    };
    let is_temporary = name.contains(".tmp")
        || name.starts_with(".goutputstream-")
        || (name.len() == 9 && name.starts_with("sed") && !name.contains('.'));
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        || ((is_temporary || name.contains("-adminsdk-") || STARTS.iter().any(|start| name.starts_with(start)))
            && !is_source())
}

/// What the user's policy adds to the secrets that yolo knows.
#[derive(Clone, Default)]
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

    /// Puts each secret of `real` back in `edited`, which was made from its masked text. A secret goes only where its
    /// placeholder still follows the same words, so none can be moved into a command or a URL.
    pub fn unmask(&self, edited: &[u8], real: &[u8]) -> Result<Vec<u8>> {
        let real = if real.contains(&0) { &narrowed(real) } else { real };
        let (masked, mut secrets) = self.with_placeholders(real);
        let start_of_line = |text: &[u8], at: usize| text[..at].rfind_byte(b'\n').map_or(0, |end| end + 1);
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
            let (placeholder, secret) =
                secrets.remove(own.with_context(|| {
                    format!("the placeholder in line {line} is not where your file has that secret")
                })?);
            whole.extend([&edited[done..at], &real[secret.clone()]].concat());
            restored.push(&real[secret]);
            done = at + placeholder.len();
        }
        whole.extend(&edited[done..]);
        let shown = self.mask(&whole).filter(|_| whole.len() as u64 <= MAX_BYTES).unwrap_or(whole.clone());
        let is_new = |secret: &&[u8]| shown.find_iter(secret).count() > edited.find_iter(secret).count();
        anyhow::ensure!(
            !restored.iter().any(is_new),
            "with this change, one of your secrets would no longer be masked"
        );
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
        secrets.extend(plain_secrets::in_whole_file(text));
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
            } else if !is_in_secret[value.clone()].contains(&true) {
                let inside = plain_secrets::in_value(name, &text[value.clone()], text);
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
            assert!(
                unmask(moved).unwrap_err().to_string().contains("is not where your file has that secret"),
                "{moved}"
            );
        }
    }

    #[test]
    fn settings_and_an_editors_temp_files_may_be_masked_under_any_letter_case_and_sources_are_not() {
        let applies = |path: &str| {
            let path = RelPath::new(path).unwrap();
            assert!(path.names().any(may_be_in_path) || !may_apply_to(&path), "{path:?}");
            may_apply_to(&path)
        };
        for path in [".ENV", "a/.Mcp.json", ".claude/settings.local.json", "#.env#", ".npmrc~", ".env.swp", "sedAb12Cd"]
        {
            assert!(applies(path), "{path}");
        }
        for path in ["secrets.py", "settings.json", ".claude/commands/a.md", "README"] {
            assert!(!applies(path), "{path}");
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
