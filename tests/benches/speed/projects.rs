//! Made-up projects of any size.

use std::{fmt::Write, fs, path::Path};
use yolo_tests::*;

/// Makes `count` files of 100 bytes to 8 kB, ten to a directory, each with a content of its own.
pub fn make_files(engine: &Engine, top: &Path, count: usize) {
    for number in 0..count {
        let directory = top.join(format!("p{}/d{}", number / 500, number / 10));
        fs::create_dir_all(&directory).unwrap();
        let text = format!("export const value = {number};\n").repeat(4 + number * 7919 % 300);
        fs::write(directory.join(format!("f{number}.js")), text).unwrap();
    }
    sh(&format!("chown -R {0}:{0} {top:?}", engine.uid));
}

/// Makes a repository beside the user's project, with `count` files in one commit.
pub fn with_files(engine: &Engine, name: &str, count: usize) {
    make_files(engine, &engine.home.join(name), count);
    engine.sh(&format!(
        "cd ~/{name}; git init -qb main; git config gc.auto 0; git add .; git commit -qm one; git gc -q; git status -s"
    ));
}

/// Makes a repository beside the user's project, packed as a clone is. Each of its 20,000 commits changes one of 500
/// files, and every fourth has a tag.
pub fn with_history(engine: &Engine, name: &str) {
    let mut stream = String::new();
    for number in 1..=20_000 {
        let (file, text) = (number * 7919 % 500, format!("export const value = {number};\n"));
        let path =
            if number % 1000 == 0 { ".vscode/settings.json".to_owned() } else { format!("d{}/f{file}.js", file % 25) };
        let person = format!("Tester <tester@example.com> {} +0000", 1_600_000_000 + number * 3600);
        writeln!(stream, "commit refs/heads/main\nmark :{number}\ncommitter {person}\ndata 1\nc").unwrap();
        writeln!(stream, "M 644 inline {path}\ndata {}\n{text}", text.len()).unwrap();
        if number % 4 == 0 {
            writeln!(stream, "tag v{number}\nfrom :{number}\ntagger {person}\ndata 1\nt").unwrap();
        }
    }
    let script =
        format!("git init -qb main ~/{name}; cd ~/{name}; git fast-import --quiet; git gc -q; git reset -q --hard");
    engine.command("bash").args(["-ec", &script]).run_with_input(&stream).ok();
}

/// Makes a home whose Claude Code has 200 skills of three files each, and 2,000 transcripts of the user's project.
pub fn home_with_history(engine: &Engine, home: &Path) {
    engine.exec("true").env("HOME", home).run().ok();
    let claude = home.join(".claude");
    let history = fs::read_dir(claude.join("projects")).unwrap().next().unwrap().unwrap().path();
    for number in 0..2000 {
        let line = format!("{{\"type\": \"user\", \"message\": \"question {number}\"}}\n");
        fs::write(history.join(format!("{number:08}.jsonl")), line.repeat(100 + number * 7919 % 2000)).unwrap();
    }
    for number in 0..200 {
        let skill = claude.join(format!("skills/s{number}"));
        fs::create_dir_all(skill.join("scripts")).unwrap();
        for file in ["SKILL.md", "reference.md", "scripts/run.py"] {
            fs::write(skill.join(file), format!("print('step {number} of {file}')\n").repeat(100)).unwrap();
        }
    }
    sh(&format!("chown -R {0}:{0} {home:?}", engine.uid));
}
