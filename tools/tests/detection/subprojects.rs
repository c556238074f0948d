use crate::{best, by_path, detect};
use std::path::Path;
use yolo_tools::{bytes_needed, is_declaration};

fn engines(range: &str) -> String {
    format!(r#"{{"engines": {{"node": "{range}"}}}}"#)
}

#[test]
fn monorepo_gets_one_node() {
    let ranges = [">=18", "^20.9 || ^22.3", "^14", "<25"];
    let members: Vec<_> = (0..60).map(|n| (format!("packages/p{n}/package.json"), engines(ranges[n % 4]))).collect();
    let mut files: Vec<_> = members.iter().map(|(path, text)| (&**path, &**text)).collect();
    files.push(("package.json", "{}"));
    assert_eq!(best(&files), "nodejs >=22.3.0,<23.0.0a0");
}

#[test]
fn subproject_that_needs_another_version_gets_it() {
    let old = engines("^16");
    let files = [(".nvmrc", "22"), ("package.json", "{}"), ("old/package.json", &old), ("old/package-lock.json", "")];
    assert_eq!(best(&files), "nodejs 22.*, nodejs 16.* in old");
}

#[test]
fn old_pin_in_a_subproject_leaves_the_rest_on_a_current_version() {
    assert_eq!(best(&[("package.json", "{}"), ("old/.nvmrc", "12")]), "nodejs 24.*, nodejs 12.* in old");
    assert_eq!(best(&[("Cargo.toml", ""), ("old/rust-toolchain", "1.60")]), "rust *, rust 1.60.* in old");
}

#[test]
fn old_pin_is_no_default_for_another_subproject() {
    assert_eq!(best(&[("a/rust-toolchain", "1.60"), ("b/Cargo.toml", "")]), "rust 1.60.*, rust * in b");
}

#[test]
fn member_of_any_workspace_gets_no_version_of_its_own() {
    let files = [("a/.nvmrc", "22"), ("b/package.json", "{}"), ("b/member/package.json", &engines("^14"))];
    assert_eq!(best(&files), "nodejs 22.*");
}

#[test]
fn current_pin_in_a_subproject_serves_the_rest_too() {
    assert_eq!(best(&[("package.json", &engines(">=18")), ("web/.nvmrc", "22.3.0")]), "nodejs ==22.3.0");
}

#[test]
fn directory_goes_back_to_the_main_version_below_one_that_left_it() {
    let files = [(".nvmrc", "22"), ("a/.nvmrc", "16"), ("a/b/.nvmrc", "22"), ("a/c/.nvmrc", "16")];
    assert_eq!(best(&files), "nodejs 22.*, nodejs 16.* in a, nodejs 22.* in a/b");
}

#[test]
fn tool_of_a_subproject_alone_is_the_main_choice() {
    let files = [("services/a/go.mod", "go 1.21"), ("services/b/go.mod", "go 1.23"), ("web/pnpm-lock.yaml", "")];
    assert_eq!(best(&files), "go >=1.23.0, pnpm 10.*");
}

#[test]
fn modules_share_the_newest_jdk_that_one_needs() {
    let files =
        [("settings.gradle", ""), ("a/build.gradle", "jvmToolchain(11)"), ("b/build.gradle", "jvmToolchain(21)")];
    assert_eq!(best(&files), "gradle >=8.5.0,<9.0.0a0, openjdk 21.*");
}

#[test]
fn members_of_a_uv_workspace_narrow_its_python() {
    let root = ("pyproject.toml", "[project]\nrequires-python = '>=3.10'");
    let member = ("libs/a/pyproject.toml", "[project]\nrequires-python = \">=3.13\"");
    assert_eq!(best(&[root, ("uv.lock", ""), member]), "python 3.13.*, uv *");
}

#[test]
fn what_is_not_the_projects_own_is_left_out() {
    for path in [
        "node_modules/a/package.json",
        "vendor/a/go.mod",
        "src/__fixtures__/pom.xml",
        "packages/create/template-rust/Cargo.toml",
        "Examples/Gemfile",
        "FabricExample/.ruby-version",
        "{{cookiecutter.name}}/pyproject.toml",
        ".github/actions/a/package.json",
        "android/gradle/wrapper/gradle-wrapper.properties",
        "a/b/c/d/e/Cargo.toml",
        "web/lefthook.yml",
        "config.toml",
        "../package.json",
        "/package.json",
    ] {
        assert!(!is_declaration(Path::new(path)), "{path}");
        assert_eq!(yolo_tools::detect(&by_path(&[(path, "broken")])), detect(&[]), "{path}");
    }
}

#[test]
fn little_of_a_lock_file_is_read() {
    assert_eq!(bytes_needed(Path::new("package-lock.json")), 0);
    assert_eq!(bytes_needed(Path::new("web/pnpm-lock.yaml")), 1024);
}
