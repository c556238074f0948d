use crate::{detect, ecosystems::SAMPLES, mirrors};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use yolo_tools::{Detected, MAX_DIRECTORIES, MAX_VERSIONS};

/// No output has a reason to hold a `Q`.
const PIECES: &[&str] = &[
    "QQ",
    "Q::Q",
    "https://Q.Q/",
    "$(Q)",
    "\u{1b}[Q",
    "\n",
    " ",
    "\"",
    "'",
    "<",
    ">",
    "=",
    "!=",
    "^",
    "~",
    "||",
    ",",
    " - ",
    ".",
    "*",
    "0",
    "7",
    "99999",
    "4294967296",
    "é",
    "\0",
    "[",
    "]",
    "{",
    "#",
    "@",
    "/",
];

fn mutate(text: &str, pieces: &[&str], random: &mut Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(..4) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..3));
        bytes.splice(start..end, pieces[random.usize(..pieces.len())].bytes());
    }
    bytes
}

#[test]
fn no_text_of_a_project_reaches_the_output() {
    let mut random = Rng::with_seed(1);
    for _ in 0..5000 {
        let mut files = BTreeMap::new();
        for _ in 0..random.usize(1..8) {
            let (path, text, _) = SAMPLES[random.usize(..SAMPLES.len())];
            let directory = ["", "a/", "a/b/", "c/"][random.usize(..4)];
            files.insert(format!("{directory}{path}").into(), mutate(text, PIECES, &mut random));
        }
        let detected = yolo_tools::detect(&files);
        assert!(!format!("{detected:?}").contains('Q'), "{detected:?}");
        for wanted in &detected.wanted {
            let is_spec = |spec: &String| spec.chars().all(|c| "0123456789.*<>=,| a".contains(c));
            assert!(wanted.versions.iter().all(is_spec), "{wanted:?}");
            assert!(wanted.exact <= wanted.versions.len(), "{wanted:?}");
            let is_yarn = |package: &str| package.contains("yarn");
            let same = detected
                .wanted
                .iter()
                .filter(|o| o.package == wanted.package || is_yarn(o.package) && is_yarn(wanted.package));
            assert_eq!(same.filter(|other| other.directory.as_os_str().is_empty()).count(), 1, "{detected:?}");
        }
    }
}

#[test]
fn damaged_settings_give_only_plain_addresses() {
    let mut random = Rng::with_seed(2);
    for _ in 0..5000 {
        let (path, text) = mirrors::SAMPLES[random.usize(..mirrors::SAMPLES.len())];
        let found = yolo_tools::mirrors::read(&[(path.into(), mutate(text, PIECES, &mut random))].into(), &|_| None);
        for url in &found.urls {
            assert!(!url.as_str().contains(['@', '?', '#', '"', '\'', '<', '&', '$', ' ']), "{url}");
        }
        let texts = found.variables.iter().map(|(_, value)| value).chain(found.files.iter().map(|(_, text)| text));
        for text in texts.chain(&found.notes) {
            assert!(!text.contains(['\u{1b}', '\0', '$', '@']), "{text}");
        }
    }
}

fn detect_many(count: usize, file: impl Fn(usize) -> (String, String)) -> Detected {
    yolo_tools::detect(&(0..count).map(file).map(|(path, text)| (path.into(), text.into())).collect())
}

#[test]
fn project_gets_only_a_few_versions_of_a_tool() {
    let detected = detect_many(50, |n| (format!("p{n:02}/rust-toolchain"), format!("1.{}.0", 40 + n)));
    assert_eq!(detected.wanted.len(), MAX_VERSIONS);
    let note = r#""p04/rust-toolchain" doesn't get its own version of rust: the limit is 4 versions in 32 directories"#;
    assert_eq!(detected.notes, [note]);

    let detected = detect_many(200, |n| (format!("p{n}/.nvmrc"), (10 + n % 2).to_string()));
    assert_eq!(detected.wanted.len(), MAX_DIRECTORIES);
    assert_eq!(detected.wanted.iter().map(|wanted| &wanted.versions).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn many_files_get_few_notes() {
    let notes = detect_many(3000, |n| (format!("p{n}/package.json"), "{".into())).notes;
    assert_eq!(notes.len(), 8);
    assert!(notes[0].ends_with("the limit is 2000 files and 4 MiB"), "{notes:?}");
}

#[test]
fn deep_or_huge_file_is_refused() {
    let deep_json = format!(r#"{{"engines": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (path, text, cause) in [
        ("package.json", deep_json, "it is nested too deeply"),
        ("pom.xml", "<a>".repeat(100_000), "it is nested too deeply"),
        ("mise.toml", format!("a = {}", "[".repeat(100_000)), "it isn't valid TOML at line 1"),
        ("package.json", " ".repeat(1 << 20), "it has 512 KiB or more"),
    ] {
        assert_eq!(detect(&[(path, &text)]).notes, [format!("can't tell which versions {path:?} asks for: {cause}")]);
    }
}

#[test]
fn path_in_a_note_is_escaped() {
    let notes = detect(&[("a\u{1b}[2J/package.json", "{")]).notes;
    assert!(notes[0].contains(r#""a\u{1b}[2J/package.json""#), "{notes:?}");
}
