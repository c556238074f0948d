//! Each ecosystem's directories of dependencies, build results and caches, and the commands that install into them. Such
//! a directory is private: the sandbox has its own.

/// How the sandbox's directory starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// A build makes it again.
    Empty,
    /// The others start as a copy of the host's, which `images/fill.sh` then makes work in the sandbox.
    Node,
    Python,
    Hooks,
}

impl Fill {
    /// What `images/fill.sh` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "",
            Self::Node => "node",
            Self::Python => "python",
            Self::Hooks => "hooks",
        }
    }
}

/// Each row has the ends of paths, and the files of which one must be beside the directory, if any.
const BY_NAME: [(&[&str], &[&str], Fill); 6] = [
    (&["node_modules"], &[], Fill::Node),
    (&[".venv"], &[], Fill::Python),
    (&[".husky/_", ".vite-hooks/_"], &[], Fill::Hooks),
    (&["target"], &["Cargo.toml"], Fill::Empty),
    (&["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"], &[], Fill::Empty),
    (
        &[
            ".gradle",
            ".next",
            ".nuxt",
            ".turbo",
            ".parcel-cache",
            ".pnpm-store",
            ".zig-cache",
            ".dart_tool",
            ".direnv",
            ".devenv",
        ],
        &[],
        Fill::Empty,
    ),
];

/// CMake and Meson may build among the sources, so what they make counts only in a directory with such a name.
const BUILDS_OF_C: [&str; 4] = ["build", "_build", "builddir", "out"];
const STARTS_OF_BUILDS_OF_C: [&str; 3] = ["build-", "build_", "cmake-build-"];
const MADE_BY_BUILDS_OF_C: [&str; 3] = ["CMakeCache.txt", "CMakeFiles", "meson-private"];
/// After `python -m venv .` a directory has sources too, and those are shared.
const IN_VIRTUAL_ENVIRONMENT: &str =
    "bin etc include lib lib64 man share pyvenv.cfg CACHEDIR.TAG .gitignore .lock .DS_Store";

/// What tools make too, but is shared, since the host may need it or it may be a source. Each is a name, which may have a `*`.
const ALSO_REBUILT: &str = "bower_components .pnp.* install-state.gz unplugged .output .svelte-kit .astro .angular .vite \
    .eslintcache *.tsbuildinfo .nyc_output coverage *.pyc *.pyo *.egg-info .eggs .coverage htmlcov .*_cache .cache build _build \
    dist obj cmake-build-* CMakeFiles .bundle vendor .terraform";
/// A directory with such a name, like `conf.d`, is not made by a build.
const REBUILT_FILES: &str = "*.a *.o *.d *.so *.class .DS_Store";

/// Where package managers and compilers keep what they can download or build again.
pub const CACHES_IN_HOME: [&str; 16] = [
    ".cache",
    ".npm",
    ".pnpm-store",
    ".local/share/pnpm/store",
    ".yarn/berry/cache",
    ".bun/install/cache",
    ".cargo/registry",
    ".cargo/git",
    ".rustup/downloads",
    "go/pkg",
    "go/bin",
    ".m2/repository",
    ".gradle/caches",
    ".gradle/wrapper",
    ".local/share/yolo-tool/cache",
    ".local/share/yolo-containers",
];

/// Each lock file, the command that catches up with a change to it, and the one that installs exactly what it says.
pub const LOCK_FILES: [(&str, &str, Fill, &str); 8] = [
    ("pnpm-lock.yaml", "pnpm install", Fill::Node, "npx --yes pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install", Fill::Node, "yarn install --frozen-lockfile"),
    ("package-lock.json", "npm install", Fill::Node, "npm ci"),
    ("bun.lock", "bun install", Fill::Node, "bun install --frozen-lockfile"),
    ("uv.lock", "uv sync", Fill::Python, ""),
    ("poetry.lock", "poetry install", Fill::Python, ""),
    ("Pipfile.lock", "pipenv sync", Fill::Python, ""),
    ("requirements.txt", "pip install -r requirements.txt", Fill::Python, ""),
];

/// Whether a directory is private by its path, in any letter case. `is_beside` tells whether a file is beside it.
pub fn by_name(path: &[u8], is_beside: impl Fn(&[u8]) -> bool) -> Option<Fill> {
    let is_end = |end: &&str| {
        let Some((above, last)) = path.len().checked_sub(end.len()).map(|at| path.split_at(at)) else { return false };
        last.eq_ignore_ascii_case(end.as_bytes()) && (above.is_empty() || above.ends_with(b"/"))
    };
    let applies = |(ends, beside, _): &&(&[&str], &[&str], Fill)| {
        ends.iter().any(is_end) && (beside.is_empty() || beside.iter().any(|file| is_beside(file.as_bytes())))
    };
    BY_NAME.iter().find(applies).map(|(.., fill)| *fill)
}

/// Whether a directory of this `name` is private by the names that it has in it.
pub fn by_content(name: &[u8], contained: &[&[u8]]) -> Option<Fill> {
    let has = |file: &str| contained.iter().any(|own| own.eq_ignore_ascii_case(file.as_bytes()));
    let is_usual =
        |own: &&[u8]| IN_VIRTUAL_ENVIRONMENT.split(' ').any(|usual| own.eq_ignore_ascii_case(usual.as_bytes()));
    let is_build_of_c = BUILDS_OF_C.iter().any(|listed| name == listed.as_bytes())
        || STARTS_OF_BUILDS_OF_C.iter().any(|start| name.starts_with(start.as_bytes()));
    if has("pyvenv.cfg") {
        contained.iter().all(is_usual).then_some(Fill::Python)
    } else {
        (has("CACHEDIR.TAG") || (is_build_of_c && MADE_BY_BUILDS_OF_C.into_iter().any(has))).then_some(Fill::Empty)
    }
}

/// Whether a path that git ignores is no one's work, since tools make it again.
pub fn is_rebuilt(path: &[u8], is_directory: bool) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let matches = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start.as_bytes()).is_some_and(|rest| rest.ends_with(end.as_bytes())),
        None => name == pattern.as_bytes(),
    };
    by_name(path, |_| true).is_some()
        || ALSO_REBUILT.split(' ').any(matches)
        || (!is_directory && REBUILT_FILES.split(' ').any(matches))
}

/// Whether a file of this name makes a directory beside it private.
pub fn is_manifest(name: &[u8]) -> bool {
    BY_NAME.iter().flat_map(|(_, beside, _)| *beside).any(|file| name == file.as_bytes())
}

/// The paths that are private by name, from the directory that has them.
pub fn names() -> impl Iterator<Item = &'static str> {
    BY_NAME.iter().flat_map(|(ends, ..)| *ends).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_counts_whole_and_some_only_beside_their_manifest() {
        let in_crate = |path: &str| by_name(path.as_bytes(), |file| file == b"Cargo.toml");
        assert_eq!(
            ["a/Node_Modules", "my_node_modules", "target"].map(in_crate),
            [Some(Fill::Node), None, Some(Fill::Empty)]
        );
        assert_eq!(by_name(b"target", |_| false), None);
    }

    #[test]
    fn directory_with_sources_is_shared_whatever_it_is_called() {
        assert_eq!(by_content(b"build-aux", &[b"install-sh"]), None);
        assert_eq!(by_content(b"build-debug", &[b"CMakeFiles"]), Some(Fill::Empty));
        assert_eq!(by_content(b"library", &[b"CMakeFiles", b"main.c"]), None);
        assert_eq!(by_content(b"env", &[b"pyvenv.cfg", b"bin"]), Some(Fill::Python));
        assert_eq!(by_content(b"app", &[b"pyvenv.cfg", b"bin", b"CACHEDIR.TAG", b"main.py"]), None);
    }
}
