//! Which files are read, how much of each, and by which reader.

use crate::{
    declaration::{Declaration, File},
    ecosystems::{dotnet, go, java, managers, native, node, php, python, ruby, rust},
    formats::{self, Problem},
    tool::*,
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// A subproject is at most this many directories below the top.
const MAX_DEPTH: usize = 4;
/// Past either limit, the deepest files are left unread.
pub const MAX_FILES: usize = 2000;
pub const MAX_BYTES: usize = 4 << 20;
/// No real file declares more.
const MAX_DECLARATIONS_IN_FILE: usize = 64;
const WHOLE: usize = 512 << 10;
const START: usize = 64 << 10;
const HEADER: usize = 1 << 10;

type Reader = fn(&mut File, &str) -> Result<(), Problem>;

#[derive(Clone, Copy)]
enum Read {
    /// That the file is there shows that the tool is used.
    Name(&'static Tool),
    /// The same, but only at the top of the workspace.
    Top(&'static Tool),
    /// The file holds a version of the tool.
    Pin(&'static Tool),
    /// The reader needs all of the file.
    Whole(Reader),
    /// The reader makes do with this many bytes.
    Start(usize, Reader),
}
use Read::{Name, Pin, Start, Top, Whole};

/// Each file's name, the directories between its project and it, and how it is read. Of two files in a directory that
/// contradict each other, the earlier one wins.
const FILES: &[(&str, &str, Read)] = &[
    ("package.json", "", Whole(node::package_json)),
    ("rust-toolchain", "", Whole(rust::toolchain)),
    ("rust-toolchain.toml", "", Whole(rust::toolchain)),
    ("gradle-wrapper.properties", "gradle/wrapper", Start(START, java::gradle_wrapper)),
    ("gradle-daemon-jvm.properties", "gradle", Start(START, java::gradle_daemon)),
    ("maven-wrapper.properties", ".mvn/wrapper", Start(START, java::maven_wrapper)),
    ("mise.local.toml", "", Whole(managers::mise)),
    (".mise.local.toml", "", Whole(managers::mise)),
    ("mise.toml", ".config", Whole(managers::mise)),
    ("mise.toml", "", Whole(managers::mise)),
    (".mise.toml", "", Whole(managers::mise)),
    ("config.toml", ".config/mise", Whole(managers::mise)),
    ("config.toml", ".mise", Whole(managers::mise)),
    ("config.toml", "mise", Whole(managers::mise)),
    (".tool-versions", "", Start(START, managers::tool_versions)),
    (".sdkmanrc", "", Start(START, managers::sdkmanrc)),
    (".nvmrc", "", Pin(NODE)),
    (".node-version", "", Pin(NODE)),
    (".bun-version", "", Pin(BUN)),
    (".python-version", "", Pin(PYTHON)),
    (".ruby-version", "", Pin(RUBY)),
    (".java-version", "", Pin(JDK)),
    (".go-version", "", Pin(GO)),
    (".php-version", "", Pin(PHP)),
    (".dvmrc", "", Pin(DENO)),
    ("runtime.txt", "", Start(HEADER, python::runtime)),
    ("requirements.txt", "", Start(START, python::requirements)),
    ("requirements-dev.txt", "", Start(START, python::requirements)),
    ("deno.json", "", Name(DENO)),
    ("deno.jsonc", "", Name(DENO)),
    ("composer.json", "", Whole(php::composer_json)),
    ("global.json", "", Start(HEADER, dotnet::global_json)),
    ("Directory.Build.props", "", Whole(dotnet::project)),
    ("*.csproj", "", Whole(dotnet::project)),
    ("*.fsproj", "", Whole(dotnet::project)),
    ("pnpm-lock.yaml", "", Start(HEADER, node::pnpm_lock)),
    ("pnpm-workspace.yaml", "", Name(PNPM)),
    ("yarn.lock", "", Start(HEADER, node::yarn_lock)),
    ("package-lock.json", "", Name(NODE)),
    ("bun.lock", "", Name(BUN)),
    ("bun.lockb", "", Name(BUN)),
    ("pyvenv.cfg", ".venv", Start(HEADER, python::pyvenv)),
    ("pyproject.toml", "", Whole(python::pyproject)),
    ("setup.cfg", "", Start(START, python::setup_cfg)),
    ("setup.py", "", Start(START, python::setup_py)),
    ("Pipfile", "", Whole(python::pipfile)),
    ("uv.toml", "", Whole(python::uv_toml)),
    ("uv.lock", "", Name(UV)),
    ("poetry.lock", "", Start(HEADER, python::poetry_lock)),
    ("pdm.lock", "", Name(PDM)),
    ("hatch.toml", "", Top(HATCH)),
    ("Cargo.toml", "", Start(START, rust::manifest)),
    ("go.work", "", Start(START, go::module)),
    ("go.mod", "", Start(START, go::module)),
    ("pom.xml", "", Whole(java::pom)),
    ("build.gradle", "", Start(START, java::gradle_build)),
    ("build.gradle.kts", "", Start(START, java::gradle_build)),
    ("settings.gradle", "", Start(START, java::gradle_build)),
    ("settings.gradle.kts", "", Start(START, java::gradle_build)),
    ("Gemfile", "", Start(START, ruby::gemfile)),
    ("Gemfile.lock", "", Start(WHOLE, ruby::lock)),
    ("*.gemspec", "", Start(START, ruby::gemspec)),
    ("CMakeLists.txt", "", Start(16 << 10, native::cmake)),
    ("meson.build", "", Start(16 << 10, native::meson)),
    ("configure.ac", "", Start(START, native::autoconf)),
    (".pre-commit-config.yaml", "", Top(PRE_COMMIT)),
    ("lefthook.yml", ".config", Top(LEFTHOOK)),
    ("lefthook.yml", "", Top(LEFTHOOK)),
    ("lefthook.yaml", "", Top(LEFTHOOK)),
    ("lefthook.toml", "", Top(LEFTHOOK)),
    ("lefthook.json", "", Top(LEFTHOOK)),
    (".lefthook.yml", "", Top(LEFTHOOK)),
    (".lefthook.yaml", "", Top(LEFTHOOK)),
    (".lefthook.toml", "", Top(LEFTHOOK)),
    (".lefthook.json", "", Top(LEFTHOOK)),
    ("justfile", "", Name(JUST)),
    ("Justfile", "", Name(JUST)),
    (".justfile", "", Name(JUST)),
];

/// Directories that hold other people's code, or what a build made, or what isn't part of the project's build.
#[rustfmt::skip]
const FOREIGN_NAMES: &[&str] = &[
    "node_modules", "bower_components", "site-packages", "venv", "pods", "third_party", "third-party", "deps", "_deps",
    "extern", "external", "externals", "subprojects", "contrib", "target", "build", "dist", "out", "tmp",
    "test", "tests", "__tests__", "spec", "e2e", "bench", "benches", "doc", "docs", "android", "ios", "packaging",
    "support",
];
/// The same for a directory with one of these words in its name, or with its plural, as in `test-fixtures`.
#[rustfmt::skip]
const FOREIGN_WORDS: &[&str] = &[
    "vendor", "vendored", "thirdparty", "3rdparty", "fixture", "testdata", "example", "sample", "demo", "template",
    "playground", "benchmark",
];
const FOREIGN_ENDINGS: &[&str] = &["Example", "Examples", "Sample", "Demo", "-tests", "_tests"];

fn is_foreign(directory: &str) -> bool {
    let is_in = |list: &[&str], word: &str| list.iter().any(|listed| listed.eq_ignore_ascii_case(word));
    let mut words = directory.split(['-', '_', '.', ' ']);
    directory.starts_with('.')
        || FOREIGN_ENDINGS.iter().any(|ending| directory.ends_with(ending))
        || directory.contains("{{")
        || is_in(FOREIGN_NAMES, directory)
        || words.any(|word| is_in(FOREIGN_WORDS, word.strip_suffix('s').unwrap_or(word)))
}

/// The file's row in `FILES`, and the directory that it speaks for.
fn find(path: &Path) -> Option<(usize, &Path)> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let name = bytes.rsplit(|&byte| byte == b'/').next()?;
    let by_ending =
        ["*.gemspec", "*.csproj", "*.fsproj"].map(str::as_bytes).into_iter().find(|it| name.ends_with(&it[1..]));
    let name = by_ending.unwrap_or(name);
    let is_match = |&(known, inside, _): &(&str, &str, Read)| {
        known.as_bytes() == name && (inside.is_empty() || path.parent().is_some_and(|parent| parent.ends_with(inside)))
    };
    let row = FILES.iter().position(is_match)?;
    let directory = path.ancestors().nth(1 + Path::new(FILES[row].1).iter().count())?;
    let max_depth = if matches!(FILES[row].2, Top(_)) { 0 } else { MAX_DEPTH };
    let is_own = directory.is_relative()
        && directory.iter().count() <= max_depth
        && !directory.iter().any(|part| part.to_str().is_none_or(is_foreign));
    is_own.then_some((row, directory))
}

/// Whether detection reads this file, by its path from the top of the workspace.
pub fn is_declaration(path: &Path) -> bool {
    find(path).is_some()
}

/// How many bytes of the file detection needs at most. With 0, it only needs to know that the file is there.
pub fn bytes_needed(path: &Path) -> usize {
    find(path).map_or(0, |(row, _)| FILES[row].2.limit())
}

impl Read {
    fn limit(self) -> usize {
        match self {
            Name(_) | Top(_) => 0,
            Pin(_) => 4 * HEADER,
            Whole(_) => WHOLE,
            Start(limit, _) => limit,
        }
    }

    fn run(self, file: &mut File, bytes: &[u8]) -> Result<(), Problem> {
        match self {
            Name(tool) | Top(tool) => file.uses(tool),
            Pin(tool) => managers::version_file(file, tool, &formats::text(bytes)),
            Whole(_) if bytes.len() == WHOLE => return Err(Problem::TooLarge { limit: WHOLE }),
            Whole(reader) | Start(_, reader) => reader(file, &formats::text(bytes))?,
        }
        file.problem.map_or(Ok(()), Err)
    }
}

pub fn read_all<'a>(all: &'a BTreeMap<PathBuf, Vec<u8>>, notes: &mut Vec<String>) -> Vec<Declaration<'a>> {
    let mut known: Vec<_> = all.iter().filter_map(|(path, bytes)| Some((find(path)?, path, bytes))).collect();
    known.sort_by_cached_key(|&((row, directory), ..)| (directory.iter().count(), row));
    let (mut declarations, mut total) = (Vec::new(), 0);
    for (index, ((row, directory), path, bytes)) in known.into_iter().enumerate() {
        let read = FILES[row].2;
        let bytes = &bytes[..bytes.len().min(read.limit())];
        total += bytes.len();
        if index == MAX_FILES || total > MAX_BYTES {
            let limit = format!("{MAX_FILES} files and {} MiB", MAX_BYTES >> 20);
            notes.insert(0, format!("the search for the project's tools stopped at {path:?}: the limit is {limit}"));
            break;
        }
        let mut file = File { path, directory, all, found: Vec::new(), problem: None };
        if let Err(problem) = read.run(&mut file, bytes) {
            notes.push(format!("can't tell which versions {path:?} asks for: {problem}"));
        }
        declarations.extend(file.found.into_iter().take(MAX_DECLARATIONS_IN_FILE));
    }
    declarations
}
