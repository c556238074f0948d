//! The tools that a project can ask for, and how each one's versions are written for its registry.

use crate::version::{Range, Version, series_length};

/// What people call some packages.
pub const ALIASES: [(&str, &str); 6] = [
    ("golang", "go"),
    ("dotnet", "dotnet-sdk"),
    ("java", "openjdk"),
    ("node", "nodejs"),
    ("postgres", "postgresql"),
    ("redis", "redis-server"),
];
/// Yarn's package since version 2.
pub const NEWER_YARN: &str = "@yarnpkg/cli-dist";

/// The package that `name` stands for, which is `name` itself unless that is an alias.
pub fn package_called(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, package)| package)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Conda,
    Npm,
    /// It goes into the image, in the version that Debian has.
    Debian,
}

#[derive(Debug, PartialEq)]
pub struct Tool {
    pub source: Source,
    pub package: &'static str,
    /// How many numbers name a line of compatible releases: one for Node 22, and two for Python 3.12.
    pub line: usize,
    /// The lines to choose from an open range, best first. With none, the newest release is best.
    pub preferred: &'static [Version],
    /// The image has some version between these two, so a project that allows them all needs no download.
    pub in_image: Option<(Version, Version)>,
}

const fn v(major: u32, minor: u32) -> Version {
    Version::new(major, minor)
}

const fn conda(package: &'static str, line: usize, preferred: &'static [Version]) -> Tool {
    Tool { source: Source::Conda, package, line, preferred, in_image: None }
}

const fn npm(package: &'static str, preferred: &'static [Version]) -> Tool {
    Tool { source: Source::Npm, ..conda(package, 1, preferred) }
}

const UNKNOWN_VERSION: Option<(Version, Version)> = Some((Version::ZERO, Version::END));

pub const NODE: &Tool =
    &Tool { in_image: UNKNOWN_VERSION, ..conda("nodejs", 1, &[v(24, 0), v(22, 0), v(26, 0), v(20, 0)]) };
pub const NPM: &Tool = &Tool { in_image: UNKNOWN_VERSION, ..npm("npm", &[v(11, 0), v(10, 0)]) };
pub const PNPM: &Tool = &npm("pnpm", &[v(10, 0), v(9, 0)]);
pub const YARN: &Tool = &Tool { in_image: Some((v(1, 22), v(2, 0))), ..npm("yarn", &[v(1, 0), v(4, 0)]) };
pub const BUN: &Tool = &conda("bun", 2, &[]);
/// Locked dependencies often have no wheels for the newest releases.
pub const PYTHON: &Tool =
    &Tool { in_image: UNKNOWN_VERSION, ..conda("python", 2, &[v(3, 12), v(3, 13), v(3, 11), v(3, 14), v(3, 10)]) };
pub const UV: &Tool = &conda("uv", 2, &[]);
pub const POETRY: &Tool = &conda("poetry", 1, &[]);
pub const PDM: &Tool = &conda("pdm", 1, &[]);
pub const HATCH: &Tool = &conda("hatch", 1, &[]);
pub const PIPENV: &Tool = &conda("pipenv", 1, &[]);
pub const RUST: &Tool = &conda("rust", 2, &[]);
pub const GO: &Tool = &conda("go", 2, &[]);
/// Build plugins refuse a JDK that is newer than they are, and few need one that is newer than 17.
pub const JDK: &Tool = &conda("openjdk", 1, &[v(17, 0), v(21, 0), v(25, 0), v(11, 0), v(8, 0)]);
pub const MAVEN: &Tool = &conda("maven", 2, &[v(3, 9)]);
pub const GRADLE: &Tool = &conda("gradle", 1, &[v(8, 0), v(9, 0)]);
pub const RUBY: &Tool = &conda("ruby", 2, &[v(3, 3), v(3, 4), v(3, 2), v(4, 0)]);
/// CMake 4 refuses a build if any of its dependencies declares a minimum below 3.5.
pub const CMAKE: &Tool = &conda("cmake", 1, &[v(3, 0), v(4, 0)]);
pub const NINJA: &Tool = &conda("ninja", 1, &[]);
pub const MESON: &Tool = &conda("meson", 1, &[]);
pub const AUTOCONF: &Tool = &conda("autoconf", 1, &[]);
pub const AUTOMAKE: &Tool = &conda("automake", 1, &[]);
pub const LIBTOOL: &Tool = &conda("libtool", 1, &[]);
pub const PRE_COMMIT: &Tool = &conda("pre-commit", 1, &[]);
pub const LEFTHOOK: &Tool = &conda("lefthook", 1, &[]);
pub const JUST: &Tool = &conda("just", 1, &[]);
pub const DENO: &Tool = &conda("deno", 1, &[]);
/// A project runs only on the release that it targets.
pub const DOTNET: &Tool = &conda("dotnet-sdk", 1, &[]);
pub const PHP: &Tool = &conda("php", 2, &[v(8, 4), v(8, 3), v(8, 5)]);
pub const CHROMIUM: &Tool = &Tool { source: Source::Debian, ..conda("chromium", 1, &[]) };
/// Cypress needs a display. Its libraries come with Chromium.
pub const XVFB: &Tool = &Tool { source: Source::Debian, ..conda("xvfb", 1, &[]) };

impl Tool {
    /// The tool that version managers know by this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        let others = [
            NODE, NPM, PNPM, YARN, BUN, PYTHON, UV, POETRY, PDM, HATCH, PIPENV, RUST, GO, JDK, MAVEN, GRADLE, RUBY,
            CMAKE, NINJA, MESON, PRE_COMMIT, LEFTHOOK, JUST, DENO, DOTNET, PHP,
        ];
        others.into_iter().find(|tool| tool.package == package_called(name))
    }

    /// Yarn changed its package's name with version 2.
    pub fn package_for(&self, range: &Range) -> &'static str {
        if self == YARN && range.start().major() >= 2 { NEWER_YARN } else { self.package }
    }

    /// The parts of `range` that are in a preferred line, best first.
    pub fn preferred_in(&self, range: &Range) -> impl Iterator<Item = Range> {
        self.preferred.iter().filter_map(|&line| range.and(&Range::series(line, self.line)))
    }

    /// Whether `range` has a version that would be chosen for a project that declares none.
    pub fn is_current(&self, range: &Range) -> bool {
        if self.preferred.is_empty() { range.end() == Version::END } else { self.preferred_in(range).next().is_some() }
    }

    /// What to try when nothing in `range` can be had, nearest first.
    pub fn fallbacks(&self, range: &Range) -> Vec<Range> {
        let start = range.intervals().last().map_or(Version::ZERO, |interval| interval.0);
        let mut ranges: Vec<_> = (self.line..=2).rev().map(|count| Range::series(start, count)).collect();
        // The registry may lack whole lines, such as Node 21 or Java 12 to 16.
        let next = start.next(self.line);
        let later = self.preferred.iter().filter(|&&line| line > next).min();
        let lines = [next].into_iter().chain(later.copied().or(Some(next.next(self.line))));
        if range.end() != Version::END {
            ranges.extend(lines.map(|line| Range::series(line, self.line)));
        }
        ranges.push(Range::any());
        ranges.retain(|fallback| !range.contains(fallback));
        ranges
    }

    /// `range` in the syntax of the tool's registry.
    pub fn spec(&self, range: &Range) -> String {
        let conda = self.source == Source::Conda;
        let intervals = range.intervals().iter().map(|&(start, end)| {
            let (from, to) = (start.text(3), end.text(3));
            match (series_length((start, end)), end) {
                (Some(3), _) if conda => format!("=={from}"),
                (Some(3), _) => from,
                (Some(count), _) => format!("{}.*", start.text(count)),
                (None, Version::END) if start == Version::ZERO => "*".into(),
                (None, Version::END) => format!(">={from}"),
                // To conda, 3.15.0rc1 is less than 3.15.0.
                (None, _) if conda => format!(">={from},<{to}a0"),
                (None, _) => format!(">={from} <{to}"),
            }
        });
        intervals.collect::<Vec<_>>().join(if conda { "|" } else { " || " })
    }
}
