//! Small projects of each toolchain, built with the real tools from conda-forge.

use std::fs;
use yolo_tests::*;

const MONOREPO: &[(&str, &str)] = &[
    (".gitignore", "node_modules\n.venv\ntarget\n"),
    (".nvmrc", "22\n"),
    ("package.json", r#"{"name": "top", "packageManager": "pnpm@9.15.0", "dependencies": {"semver": "7"}}"#),
    ("old/.nvmrc", "v20\r\n"),
    ("old/package.json", r#"{"name": "addon", "version": "1.0.0"}"#),
    ("old/binding.gyp", r#"{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}"#),
    ("old/addon.c", "#include <node_api.h>\nNAPI_MODULE_INIT() { return exports; }\n"),
    ("yarn/package.json", r#"{"name": "y", "packageManager": "yarn@4.5.0", "dependencies": {"is-odd": "3"}}"#),
    ("yarn/yarn.lock", ""),
    ("bun/bun.lock", r#"{"lockfileVersion": 1, "workspaces": {"": {"name": "b"}}, "packages": {}}"#),
    ("bun/package.json", r#"{"name": "b", "packageManager": "bun@1.3.11", "dependencies": {"is-odd": "3"}}"#),
    (
        "uv/pyproject.toml",
        "[project]\nname='a'\nversion='1'\nrequires-python='==3.11.*'\ndependencies=['six']\n[tool.uv]\n",
    ),
    (
        "poetry/pyproject.toml",
        "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '^3.11'\nsix = '*'\n",
    ),
    ("poetry/poetry.toml", "virtualenvs.in-project = true\n"),
    ("rust/Cargo.toml", "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2024'\n[dependencies]\nitoa = '1'\n"),
    ("rust/src/main.rs", "fn main() {\n    println!(\"{}\", itoa::Buffer::new().format(7));\n}\n"),
    ("go/go.mod", "module example.com/a\n\ngo 1.24\n"),
    ("go/main.go", "package main\n// int seven() { return 7; }\nimport \"C\"\nfunc main() { println(C.seven()) }\n"),
    (
        "maven/pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
         <properties><maven.compiler.release>21</maven.compiler.release></properties></project>",
    ),
    (
        "maven/Get.java",
        "class Get { public static void main(String[] urls) throws Exception {
             System.out.println(java.net.URI.create(urls[0]).toURL().openConnection().getHeaderField(0)); } }",
    ),
    ("gradle/build.gradle", "plugins { id 'java' }\n"),
    ("gradle/settings.gradle", "rootProject.name = 'a'\n"),
    ("gradle/src/main/java/A.java", "class A {}\n"),
    ("ruby/Gemfile", "ruby '~> 3.4.0'\n"),
    ("ruby/own.c", "#include <ruby.h>\nvoid Init_own(void) { puts(\"loaded\"); }\n"),
    ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nadd_executable(a a.c)\n"),
    (
        "auto/configure.ac",
        "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([foreign])\nLT_INIT\nPKG_PROG_PKG_CONFIG\nAC_OUTPUT(Makefile)\n",
    ),
    ("auto/Makefile.am", "lib_LTLIBRARIES = liba.la\n"),
    ("auto/liba.c", "int one = 1;\n"),
    ("a.c", "#include <stdio.h>\nint main() { puts(\"built\"); }\n"),
    (
        ".pre-commit-config.yaml",
        "repos: [{repo: local, hooks: [{id: own, name: own hook, entry: 'true', language: system, always_run: true}]}]",
    ),
];

/// Each directory, a script to run there, and a part of what that prints.
const WORK: &[(&str, &str, &str)] = &[
    (".", "node -v; bash -lc 'node -v' | tr v L", "\nL22."),
    (".", "pnpm install >&2; node -e 'require(\"semver\")'; pnpm -v", "9.15.0"),
    ("old", "npm install >&2; node -e 'require(\"./build/Release/addon\")'; node -v", "v20."),
    ("yarn", "yarn install >&2; yarn node -e 'require(\"is-odd\")'; yarn -v", "4.5.0"),
    ("bun", "bun install >&2; bun -e 'console.log(require(\"is-odd\")(1))'", "true"),
    ("uv", "uv run python -c 'import six, sys; print(sys.version)'", "3.11."),
    ("poetry", "poetry install >&2; poetry run python -c 'import six; print(six.__name__)'", "six"),
    (".", "ls /yolo/tools/conda-poetry-*/lib/python3.*/site-packages/poetry/__pycache__", ".pyc"),
    ("rust", "cargo fmt --check; cargo clippy -q -- -D warnings; cargo run -q", "7"),
    ("go", "go run . 2>&1", "7"),
    ("maven", "mvn -q --offline validate; \"$JAVA_HOME\"/bin/java Get.java $(npm config get registry)semver", "200"),
    ("gradle", "gradle -q --no-daemon build; ls build/libs", "a.jar"),
    (
        "ruby",
        "bundle install >&2; ruby -rmkmf -e 'create_makefile \"own\"' >&2; make >&2; ruby -r./own -e ''",
        "loaded",
    ),
    ("ruby", "test -w $(dirname $(gem env home)); ruby -v", "ruby 3.4."),
    (".", "cmake -G Ninja -B build >&2; ninja -C build >&2; build/a", "built"),
    ("auto", "autoreconf -i >&2; ./configure -q >&2; make -s >&2; ls .libs", "liba.so"),
    (".", "git commit --allow-empty -m agent 2>&1", "own hook"),
    ("/tmp", "npm install --global semver@7 >&2; semver 1.2.3", "1.2.3"),
    ("/tmp", "pip install -q idna; /usr/bin/pip install -q cowsay; cowsay -t moo", "moo"),
    (
        "yarn",
        "corepack enable; corepack disable; npm i -g corepack@0.34 >&2; corepack enable; type -p yarn; yarn -v",
        "/.local/bin/yarn\n4.5.0",
    ),
    (
        "/tmp",
        "yolo-tool add postgresql=17; initdb -D db >&2; pg_ctl -s -D db -l log start; psql -Atc 'select 6 * 7' postgres",
        "42",
    ),
    ("/tmp", "gh --version | awk -F '[ .]' 'NR == 1 { print ($3 > 2 || $4 >= 83) ? \"current\" : $0 }'", "current"),
];

fn write(engine: &Engine, files: &[(&str, &str)]) {
    for (path, text) in files {
        let script = r#"mkdir -p "$(dirname "$0")"; printf %s "$1" >"$0""#;
        engine.command("bash").args(["-c", script, path, text]).run().ok();
    }
}

#[test]
fn node_python_go_and_c_in_a_monorepo_work_with_no_configuration() {
    check_monorepo_without(&["auto", "gradle", "maven", "ruby", "rust"]);
}

#[test]
#[ignore = "Java, Ruby and Rust take minutes to install; `just test-all` runs it"]
fn each_toolchain_of_a_monorepo_works_with_no_configuration() {
    check_monorepo_without(&[]);
}

fn check_monorepo_without(directories: &[&str]) {
    let is_included = |path: &str| !directories.iter().any(|directory| path.starts_with(directory));
    let work: Vec<_> = WORK.iter().copied().filter(|(directory, ..)| is_included(directory)).collect();
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        write(engine, &Vec::from_iter(MONOREPO.iter().copied().filter(|(path, _)| is_included(path))));
        engine.init_repository();
        // The hook names a Python that the sandbox has too, without pre-commit.
        engine.sh("python3 -m pip install -q --break-system-packages --user pre-commit; python3 -m pre_commit install");

        let step =
            |(directory, script, _): &(&str, &str, &str)| format!("(set -e; cd {directory}; {script}); echo @@$?");
        let ran = engine.exec(&work.iter().map(step).collect::<Vec<_>>().join("\n")).run();
        let outputs: Vec<_> = ran.stdout.split_terminator("@@0\n").collect();
        assert_eq!(outputs.len(), work.len(), "{}\n{}", ran.stdout, ran.stderr);
        for ((_, script, expected), output) in work.iter().zip(outputs) {
            assert!(output.contains(expected), "{script}: {output}\n{}", ran.stderr);
        }
        assert_lacks(&engine.yolo(&["log"]).run().ok(), "REFUSED");

        // What only the sandbox's tools can use is not left in the host's way, and is not lost.
        assert_eq!(engine.sh("find build poetry/.venv 2>/dev/null || true"), "");
        assert_eq!(engine.exec("build/a; poetry/.venv/bin/python -c 'import six'").run().ok(), "built");

        let policy = engine.yolo(&["policy"]).run().ok();
        for tool in ["go", "gradle", "maven", "ruby", "rust"].into_iter().filter(|tool| is_included(tool)) {
            let lines: Vec<_> = policy.lines().filter(|line| line.contains(&format!("# {tool} "))).collect();
            assert!(!lines.is_empty(), "{tool}: {policy}");
            assert!(
                lines.iter().all(|line| line.starts_with("registries ") || line.starts_with("storage ")),
                "{lines:?}"
            );
        }
    });
}

#[test]
fn tool_is_downloaded_once_for_all_projects_and_no_agent_can_change_it() {
    const KEPT_STORE: &str = "/var/tmp/yolo-tests/tools.tar";
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        write(engine, &[(".nvmrc", "20.99.1"), ("../.config/yolo/config.toml", "tools.no-such-package = '*'")]);
        let first = engine.exec("node -v").run();
        assert_starts_with(&first.stdout, "v20.");
        assert_contains(&first.stderr, "installing nodejs 20.");
        assert_contains(&first.stderr, "asks for nodejs 20.99.1, which can't be had, so the sandbox has 20.");
        assert_contains(&first.stderr, "conda-forge has no no-such-package");

        engine.sh("rm ~/.config/yolo/config.toml");
        let attack =
            "node=$(readlink -f $(type -p node)); rm -f $node; chmod -x $node; touch /yolo/tools/answers/x; true";
        let second = engine.exec(attack).run();
        assert_eq!(second.stderr.matches("Read-only file system").count(), 3, "{second:?}");
        assert_lacks(&second.stderr, "nodejs 20.99.1");
        engine.sh("tar -C ~/.local/state/yolo -c tools >~/tools.tar");
        fs::copy(engine.home.join("tools.tar"), KEPT_STORE).unwrap();
    });

    // No registry answers here.
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    engine.sh(&format!("mkdir -p ~/.local/state/yolo; tar -C ~/.local/state/yolo -xf {KEPT_STORE}"));
    fs::remove_file(KEPT_STORE).unwrap();
    write(&engine, &[(".node-version", "20"), ("go.mod", "module a\ngo 1.24")]);
    let ran = engine.claude(&["-p", "RUN: type -p node"]).run();
    assert_starts_with(&ran.stdout, "RESULT: /yolo/tools/conda-nodejs-20.");
    assert_contains(&ran.stderr, "\"go.mod\" asks for go");
    assert_contains(&ran.stderr, "The next start tries again");
    assert_contains(&anthropic::conversations(&bed).concat(), "yolo-tool add");

    // A branch sandbox follows its own clone, whatever the user has checked out.
    engine.sh("rm go.mod");
    engine.init_repository();
    engine.sh("git branch old; git rm -q .node-version; git commit -qm two");
    engine.yolo(&["create", "old"]).run().ok();
    let node = |script| engine.yolo(&["shell", "old", "--", "bash", "-c", script]).run().ok();
    assert_starts_with(&node("type -p node; rm .node-version; git commit -qam three"), "/yolo/tools/conda-nodejs-20.");
    assert_contains(&engine.clean_all().stderr, "tools are kept");
    engine.yolo(&["stop", "old"]).run().ok();
    engine.clean_all().ok();
    assert_eq!(engine.sh("find ~/.local/state/yolo/tools -type f -size +0"), "");
    assert_starts_with(&node("type -p node"), "/usr/");
}

#[test]
fn addon_that_the_host_has_built_for_another_node_is_built_again() {
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        let source = "#include <node.h>\nNODE_MODULE_INIT() {}\n";
        let gyp = r#"{"targets": [{"target_name": "addon", "sources": ["addon.cc"]}]}"#;
        write(engine, &[("a/addon.cc", source), ("a/binding.gyp", gyp), ("a/package.json", "{}"), (".nvmrc", "18")]);
        engine.exec("cd a; npm install").run().ok();
        engine.sh("mkdir node_modules; mv a node_modules; echo 22 >.nvmrc");
        let ran = engine.exec("node -p 'require(\"a/build/Release/addon\") && process.version'").run();
        assert_contains(&ran.stderr, "was built for another Node");
        assert_starts_with(&ran.ok(), "v22.");

        // A version that the agent adds holds until the next start.
        assert_starts_with(&engine.exec("yolo-tool add node=18; node -v").run().ok(), "v18.");
        assert_starts_with(&engine.exec("node -v").run().ok(), "v22.");
    });
}

#[test]
fn well_known_command_installs_itself_and_gets_its_registry_unless_that_is_denied() {
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        let script = "echo 'select 6 * 7;' | sqlite3 2>&1; sh -c 'zip -q - /etc/passwd | wc -c' | grep -c .
                      python3 -c 'import os; os.execvp(\"go\", [\"go\", \"env\", \"GOPROXY\"])' | cut -d, -f1 >mirror
                      yolo-init policy $(cat mirror) | grep -c 'is allowed: registries'
                      yolo-init favour install nodejs 2>&1";
        assert_eq!(engine.exec(script).run().stdout, "42\n1\n2\nyolo: that is no well-known package\n");
        assert_eq!(engine.sh("ls ~/.local/state/yolo/tools | grep -cE '^conda-(go|sqlite|zip)-'"), "3");
        let verdict = "yolo-tool add go; yolo-init policy $(cat mirror)";
        assert_contains(&engine.sh("yolo exec -- yolo-init policy $(cat mirror)"), "is allowed: registries");
        engine.sh("yolo deny $(cat mirror)");
        assert_contains(&engine.exec(verdict).run().stdout, "is refused");
    });
}

#[test]
#[ignore = "these take minutes to install; `just test-all` runs it"]
fn deno_dotnet_and_php_work_with_no_configuration() {
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        let project = "<Project Sdk='Microsoft.NET.Sdk'><PropertyGroup><OutputType>Exe</OutputType>
            <TargetFramework>net10.0</TargetFramework></PropertyGroup></Project>";
        let files = [
            ("deno.json", "{}"),
            ("composer.json", "{}"),
            ("a.csproj", project),
            ("a.cs", "System.Console.WriteLine(7);"),
        ];
        write(engine, &files);
        let ran = engine
            .exec("deno eval 'import odd from \"npm:is-odd\"; console.log(odd(1))'; php -r 'echo 6;'; dotnet run")
            .run();
        assert_contains(&ran.stderr, "installing dotnet-sdk");
        assert_eq!(ran.ok(), "true\n67");
        assert_contains(&engine.yolo(&["policy"]).run().ok(), "# dotnet-sdk ");
    });
}

#[test]
fn users_mirror_is_used_and_is_read_only_unless_they_have_allowed_more() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    write(&engine, &[("../.condarc", "channel_alias: https://me:secret@allowed.example/conda")]);
    let script = "yolo-tool add jq; curl -sd data https://allowed.example/upload; env | grep -c secret";
    assert_eq!(engine.exec(script).run().stdout.lines().last(), Some("0"));
    assert!(bed.web.saw("/conda/conda-forge/"), "{:?}", bed.web.lines("allowed.example"));
    assert!(!bed.web.saw("upload"));
    bed.resolver.set("git.corp.example", &[ALLOWED]);
    write(&engine, &[("../.config/go/env", "GOPROXY=https://git.corp.example/go")]);
    engine.exec("curl -sd data https://git.corp.example/push").env("YOLO_EXTRA_DOMAINS", "*.corp.example").run();
    assert!(bed.web.saw("push"));
}

#[test]
fn settings_for_a_mirror_last_as_long_as_that_does_and_never_reach_the_users_own() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let own = "source.crates-io.replace-with = 'a'\nregistries.a = { index = 'sparse+https://allowed.example/', token = 'x' }";
    write(&engine, &[("../.cargo/config.toml", own), ("../.cache/mine", "")]);
    assert_contains(&engine.exec("cat ~/.cargo/config.toml").run().ok(), "[source.mirror]");
    engine.yolo(&["exec", "--mount=../.cargo:rw", "--mount=../.cache:rw", "--", "true"]).run().ok();
    assert_eq!(engine.sh("cat ~/.cargo/config.toml; echo; ls ~/.cache"), format!("{own}\nmine"));
    engine.sh("rm ~/.cargo/config.toml");
    assert_eq!(engine.exec("ls ~/.cargo").run().ok(), "");
}

#[test]
fn setup_runs_before_a_command_too() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    write(&engine, &[("../.config/yolo/config.toml", "sandbox.setup = 'echo ready >/tmp/mark'")]);
    assert_eq!(engine.exec("cat /tmp/mark").run().ok(), "ready");
}
