use crate::{best, detect, only};
use yolo_tools::Source;

const WRAPPER: &str = "gradle/wrapper/gradle-wrapper.properties";

/// A file's path, its text, and the first choices.
#[rustfmt::skip]
pub const SAMPLES: &[(&str, &str, &str)] = &[
    (".nvmrc", "v20.11.0\n", "nodejs ==20.11.0"),
    (".nvmrc", "# Keep in step with CI.\n\n22 # LTS\n", "nodejs 22.*"),
    (".nvmrc", "lts/*", "nodejs 24.*"),
    (".nvmrc", "lts/Hydrogen", "nodejs 18.*"),
    (".nvmrc", "mirror=none\n20.x", "nodejs 20.*"),
    (".nvmrc", "node", ""),
    (".node-version", "system", ""),
    ("runtime.txt", "python-3.11.4\r\n", "python ==3.11.4"),
    ("runtime.txt", "3.9", "python 3.9.*"),
    ("runtime.txt", "r-4.1-2022-01-01", ""),
    ("deno.jsonc", "", "deno *"),
    (".dvmrc", "v2.1.4", "deno ==2.1.4"),
    (".php-version", "8.2", "php 8.2.*"),
    ("composer.json", r#"{"require": {"php": "^7.4|~8.1"}}"#, "php 8.4.*"),
    ("composer.json", r#"{"require": {"php": ">=8.1,<8.4"}}"#, "php 8.3.*"),
    ("global.json", r#"{"sdk": {"version": "8.0.100", "rollForward": "latestFeature"}}"#, "dotnet-sdk >=8.0.100,<9.0.0a0"),
    ("global.json", r#"{"version": "1"}"#, ""),
    ("App.csproj", "<Project><P><TargetFrameworks>net48;net8.0;net9.0-windows</TargetFrameworks></P></Project>", "dotnet-sdk 9.*"),
    ("package.json", r#"{"devDependencies": {"@playwright/test": "1", "eslint-plugin-cypress": "1"}}"#, "chromium *"),
    ("package.json", r#"{"devDependencies": {"cypress": "15"}}"#, "chromium *, xvfb *"),
    ("requirements.txt", "pytest-playwright==0.5", "chromium *"),
    ("requirements.txt", "flask # not playwright", ""),
    ("pyproject.toml", "[dependency-groups]\ndev = ['pytest', 'playwright>=1']", "chromium *"),
    (".node-version", "", ""),
    (".bun-version", "bun-v1.2.4", "bun ==1.2.4"),
    (".python-version", "3.11.4\n3.10.12\n", "python ==3.11.4"),
    (".python-version", "my-env 3.13 3.12", "python 3.13.*"),
    (".python-version", "cpython-3.12.3-linux-x86_64-gnu", "python ==3.12.3"),
    (".python-version", "3.10.4/envs/shop", "python ==3.10.4"),
    (".python-version", ">=3.13", "python 3.13.*"),
    (".ruby-version", "ruby-3.2.2@shop", "ruby ==3.2.2"),
    (".ruby-version", "2.7.2-p137", "ruby ==2.7.2"),
    (".java-version", "1.8", "openjdk 8.*"),
    (".java-version", "openjdk64-11.0.2", "openjdk 11.*"),
    (".go-version", "go1.22.3", "go ==1.22.3"),
    (".sdkmanrc", "# sdk env\njava=22.3.r17-grl\nmaven=3.9.6\nscala=3.3.0", "maven ==3.9.6, openjdk 17.*"),
    (".sdkmanrc", "gradle=6.8.2", "gradle ==6.8.2"),
    (".tool-versions", "nodejs lts-iron\npython\t3.12.1 3.11.7 # both\nterraform 1.5.0", "nodejs 20.*, python ==3.12.1"),
    (".tool-versions", "java temurin-21.0.2+13.0.LTS\ngolang 1.23\nruby system", "go 1.23.*, openjdk 21.*, ruby 3.3.*"),
    ("mise.toml", "[tools]\nnode = 22\npython = ['3.13', '3.12']\njust = 'latest'", "just *, nodejs 22.*, python 3.13.*"),
    (".config/mise/config.toml", "[tools]\n'aqua:astral-sh/uv' = { version = '0.9' }", "uv 0.9.*"),
    (".mise.toml", "[tools]\ngo = \"{{ env.GO }}\"\njava = 'corretto-8.392.08.1'", "go *, openjdk 8.*"),

    ("package.json", r#"{"name": "plain"}"#, ""),
    ("package.json", r#"{"engines": ["node >= 0.4"], "volta": 1}"#, ""),
    ("package.json", r#"{"engines": {"node": "*", "npm": ">=9", "pnpm": "please-use-yarn", "bun": ">=1"}}"#, ""),
    ("package.json", r#"{"engines": {"node": ">= 18.17"}}"#, "nodejs 24.*"),
    ("package.json", r#"{"engines": {"node": "^18.18.0 || ^20.9.0"}}"#, "nodejs >=20.9.0,<21.0.0a0"),
    ("package.json", r#"{"engines": {"node": "14 - 16"}}"#, "nodejs >=14.0.0,<17.0.0a0"),
    ("package.json", r#"{"engines": {"node": ">16 <=22"}}"#, "nodejs 22.*"),
    ("package.json", r#"{"engines": {"node": "18"}, "engines": {"node": "~20.10"}}"#, "nodejs 20.10.*"),
    ("package.json", r#"{"packageManager": "pnpm@9.1.0+sha512.67f5879"}"#, "pnpm 9.1.0"),
    ("package.json", r#"{"packageManager": "yarn@1.22.19"}"#, "yarn 1.22.19"),
    ("package.json", r#"{"packageManager": "yarn@4.5.1"}"#, "@yarnpkg/cli-dist 4.5.1"),
    ("package.json", r#"{"packageManager": "bun@1.2.0"}"#, "bun ==1.2.0"),
    ("package.json", r#"{"volta": {"node": "20.5.1", "npm": "9.8.0"}, "engines": {"node": ">=22"}}"#, "nodejs ==20.5.1, npm 9.8.0"),
    ("package.json", r#"{"devEngines": {"runtime": [{"name": "node", "version": "^22"}], "packageManager": {"name": "pnpm"}}}"#, "nodejs 22.*, pnpm 10.*"),
    ("pnpm-lock.yaml", "lockfileVersion: '9.0'\n\nsettings:\n", "pnpm 10.*"),
    ("pnpm-lock.yaml", "lockfileVersion: '6.0'\n", "pnpm 8.*"),
    ("pnpm-lock.yaml", "lockfileVersion: 5.4\n", "pnpm 7.*"),
    ("yarn.lock", "# yarn lockfile v1\n\nleft@^1:\n  version \"1.0.0\"\n", ""),
    ("yarn.lock", "__metadata:\n  version: 6\n  cacheKey: 8\n", "@yarnpkg/cli-dist 3.*"),
    ("yarn.lock", "__metadata:\n  version: 8\n", "@yarnpkg/cli-dist 4.*"),
    ("bun.lockb", "", "bun *"),

    ("pyproject.toml", "[tool.ruff]\nline-length = 100\n[tool.hatch.version]\npath = 'a.py'", ""),
    ("pyproject.toml", "[project]\nrequires-python = '>=3.9'", "python 3.12.*"),
    ("pyproject.toml", "[project]\nrequires-python = '>=3.9, <3.12'", "python 3.11.*"),
    ("pyproject.toml", "[project]\nrequires-python = '~=3.13.1'", "python >=3.13.1,<3.14.0a0"),
    ("pyproject.toml", "[project]\nrequires-python = '>3.12,!=3.12.*'", "python 3.13.*"),
    ("pyproject.toml", "[tool.poetry.dependencies]\npython = '^3.8'", "poetry *, python 3.12.*"),
    ("pyproject.toml", "[tool.uv]\nrequired-version = '==0.8.4'\n[tool.hatch.envs.default]", "hatch *, uv ==0.8.4"),
    ("setup.cfg", "[metadata]\nclassifiers =\n  Programming Language :: Python :: 3.11\n[options]\npython_requires = >=3.7", "python 3.11.*"),
    ("setup.py", "setup(python_requires='>=2.7, !=3.0.*', classifiers=['Programming Language :: Python :: 3.4'])", "python 3.10.*"),
    ("setup.py", "setup(python_requires='>={}'.format(OLDEST))", ""),
    ("Pipfile", "[requires]\npython_version = \"3.9\"", "pipenv *, python 3.9.*"),
    ("uv.toml", "required-version = '>=0.5'", "uv >=0.5.0"),
    ("poetry.lock", "# This file is automatically @generated by Poetry 1.8.3 and", "poetry 1.*"),
    ("pdm.lock", "", "pdm *"),
    (".venv/pyvenv.cfg", "version = 3.11.2", ""),

    ("Cargo.toml", "[package]\nname = 'a'\nrust-version.workspace = true", "rust *"),
    ("Cargo.toml", "[workspace.package]\n# rust-version = '1.60'\nrust-version = \"1.74\" # MSRV", "rust >=1.74.0"),
    ("rust-toolchain", "1.75.0-x86_64-unknown-linux-gnu\n", "rust ==1.75.0"),
    ("rust-toolchain", "[toolchain]\nchannel = 'stable'", "rust *"),
    ("rust-toolchain.toml", "# Pinned.\n[toolchain]\nchannel = \"1.82\"\ncomponents = ['clippy']", "rust 1.82.*"),
    ("go.mod", "module example.com/a\n\ngo 1.21 // oldest\n\ntoolchain go1.22.3\n", "go >=1.22.3"),
    ("go.work", "go 1.24rc1\ntoolchain default\nuse ./a", "go >=1.24.0"),

    ("pom.xml", "<project/>", "maven 3.9.*, openjdk 17.*"),
    ("pom.xml", "<project><properties><v>21</v><maven.compiler.release>${v}</maven.compiler.release></properties></project>", "maven 3.9.*, openjdk 21.*"),
    ("pom.xml", "<project><build><configuration><source>1.6</source></configuration></build></project>", "maven 3.9.*, openjdk 11.*"),
    ("pom.xml", "<project><profiles><configuration><release>25</release></configuration></profiles><!-- <java.version>21 --></project>", "maven 3.9.*, openjdk 17.*"),
    ("pom.xml", "<project><requireJavaVersion><version>[1.8,1.9),[11]</version></requireJavaVersion></project>", "maven 3.9.*, openjdk 11.*"),
    (".mvn/wrapper/maven-wrapper.properties", "distributionUrl=https://repo.example/3.9.6/apache-maven-3.9.6-bin.zip", "maven ==3.9.6"),
    (WRAPPER, "distributionUrl=https\\://dl.example/gradle-6.9-all.zip", "gradle ==6.9.0, openjdk 11.*"),
    (WRAPPER, "distributionUrl = https\\://dl.example/gradle-4.10.3-bin.zip", "gradle ==4.10.3, openjdk 8.*"),
    ("gradle/gradle-daemon-jvm.properties", "toolchainVersion=21", "openjdk 21.*"),
    ("build.gradle", "sourceCompatibility = JavaVersion.VERSION_1_8\n// targetCompatibility = '21'", "gradle 8.*, openjdk 17.*"),
    ("build.gradle", "java { toolchain { languageVersion = JavaLanguageVersion.of(11) } }", "gradle 8.*, openjdk 11.*"),
    ("build.gradle.kts", "kotlin { jvmToolchain(25) }", "gradle >=9.1.0,<10.0.0a0, openjdk 25.*"),

    ("Gemfile", "source 'https://gems.example'\nruby '3.2.2' # as in production", "ruby ==3.2.2"),
    ("Gemfile", "ruby \">= 3.1.0\", \"< 3.3\"", "ruby 3.2.*"),
    ("Gemfile", "ruby file: '.ruby-version'", "ruby 3.3.*"),
    ("Gemfile", "ruby '>= 2.6.10'\ngem 'cocoapods', '>= 1.13'", ""),
    ("shop.gemspec", "s.required_ruby_version = Gem::Requirement.new(\"~> 3.4.0\".freeze)", "ruby 3.4.*"),

    ("CMakeLists.txt", "# Licence\nCMAKE_MINIMUM_REQUIRED (\n  VERSION 2.8.12 FATAL_ERROR)", "cmake 3.*, ninja *"),
    ("CMakeLists.txt", "cmake_minimum_required(VERSION 4.1)", "cmake >=4.1.0,<5.0.0a0, ninja *"),
    ("src/CMakeLists.txt", "add_library(a a.c)", ""),
    ("meson.build", "project('a', 'c',\n  meson_version : '>= 1.1.0')", "meson >=1.1.0, ninja *"),
    ("configure.ac", "AC_INIT([a], [1])\nLT_INIT", "autoconf *, automake *, libtool *"),
    (".pre-commit-config.yaml", "", "pre-commit *"),
    (".config/lefthook.yml", "", "lefthook *"),
    ("Justfile", "", "just *"),
];

#[test]
fn each_file_gives_its_tools() {
    for (path, text, expected) in SAMPLES {
        assert_eq!(best(&[(path, text)]), *expected, "{path}: {text}");
    }
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    for (path, text, _) in SAMPLES {
        let windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        assert_eq!(detect(&[(path, &windows)]), detect(&[(path, text)]));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(yolo_tools::detect(&[(path.into(), utf16)].into()), detect(&[(path, text)]));
    }
}

#[test]
fn pin_falls_back_to_the_nearest_versions() {
    let node = only(&[(".nvmrc", "21.7.3")]);
    assert_eq!(node.versions, ["==21.7.3", "21.7.*", "21.*", "22.*", "24.*", "*"]);
    assert_eq!((node.source, node.exact, &*node.declared), (Source::Conda, 1, "21.7.3"));
}

#[test]
fn open_range_is_satisfied_by_each_mature_line() {
    let python = only(&[("pyproject.toml", "project.requires-python = '>=3.12'")]);
    assert_eq!(python.versions, ["3.12.*", "3.13.*", "3.14.*", ">=3.12.0", "*"]);
    assert_eq!((python.exact, &*python.declared), (4, ">=3.12"));
}

#[test]
fn npm_ranges_are_in_npms_syntax() {
    let pnpm = only(&[("package.json", r#"{"engines": {"pnpm": "^7.3 || ^8.6"}}"#)]);
    assert_eq!((pnpm.source, &*pnpm.versions[0]), (Source::Npm, ">=7.3.0 <8.0.0 || >=8.6.0 <9.0.0"));
}

#[test]
fn nightly_gets_the_newest_release_as_a_stand_in() {
    let rust = only(&[("rust-toolchain", "nightly-2025-02-01"), ("Cargo.toml", "rust-version = '1.80'")]);
    assert_eq!((&*rust.versions[0], rust.exact, &*rust.declared), (">=1.80.0", 0, "nightly"));
    assert_eq!(rust.file.to_str(), Some("rust-toolchain"));
}

#[test]
fn pin_beats_a_range() {
    assert_eq!(best(&[(".nvmrc", "18"), ("package.json", r#"{"engines": {"node": ">=20"}}"#)]), "nodejs 18.*");
    let manager = ("package.json", r#"{"packageManager": "yarn@4.1.0"}"#);
    assert_eq!(best(&[manager, ("yarn.lock", "# yarn lockfile v1")]), "@yarnpkg/cli-dist 4.1.0");
}

#[test]
fn hosts_version_is_preferred_if_the_project_allows_it() {
    let project = ("setup.cfg", "python_requires = >=3.10\nclassifiers = Programming Language :: Python :: 3.11");
    assert_eq!(best(&[project, (".venv/pyvenv.cfg", "home = /usr/bin\nversion_info = 3.14.1")]), "python 3.14.*");
    assert_eq!(best(&[project, (".venv/pyvenv.cfg", "version = 3.8.10")]), "python 3.11.*");
    assert_eq!(best(&[("Gemfile", ""), ("Gemfile.lock", "RUBY VERSION\n   ruby 3.1.2p20\n")]), "ruby 3.1.*");
}

#[test]
fn cmake_4_is_no_match_for_a_minimum_that_it_refuses() {
    let declared = |call| detect(&[("CMakeLists.txt", call)]).wanted.remove(0).declared;
    assert_eq!(declared("cmake_minimum_required(VERSION 3.1)"), ">=3.1 <4");
    assert_eq!(declared("cmake_minimum_required(VERSION 3.1...3.20)"), ">=3.1");
}

#[test]
fn jdk_runs_gradle_and_compiles_the_release() {
    let with = |gradle: &str, script| {
        best(&[(WRAPPER, &format!("distributionUrl=gradle-{gradle}-bin.zip")), ("build.gradle", script)])
    };
    assert_eq!(with("7.2", "sourceCompatibility = 1.8"), "gradle ==7.2.0, openjdk 11.*");
    assert_eq!(with("8.5", "options.release.set(21)"), "gradle ==8.5.0, openjdk 21.*");
    assert_eq!(with("9.0", "jvmToolchain(8)"), "gradle ==9.0.0, openjdk 17.*");
    assert_eq!(best(&[(".java-version", "25"), ("build.gradle", "")]), "gradle >=9.1.0,<10.0.0a0, openjdk 25.*");
}

#[test]
fn broken_file_is_named_with_its_cause_and_its_tool_still_comes() {
    let detected =
        detect(&[("pom.xml", "<project>\n<a></b>"), (".ruby-version", "newest!"), ("package.json", "{\n\n,}")]);
    let expected = [
        r#"can't tell which versions "package.json" asks for: it isn't valid JSON at line 3"#,
        r#"can't tell which versions ".ruby-version" asks for: what it gives for ruby isn't a version or a range of versions"#,
        r#"can't tell which versions "pom.xml" asks for: it isn't valid XML at line 2"#,
    ];
    assert_eq!(detected.notes, expected);
    assert_eq!(detected.wanted.iter().map(|wanted| wanted.package).collect::<Vec<_>>(), ["maven", "openjdk", "ruby"]);
}
