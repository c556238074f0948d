//! `yolo trust`.

use crate::{
    config::{
        split_mount,
        trust::{self, FILE, ProjectFile},
    },
    host::{Host, print, real_path, say, terminal::Terminal},
    state::{Project, trust::Remotes},
};
use anyhow::{Context, Result, ensure};

/// With `yes` it does not ask.
pub fn run(host: &Host, yes: bool) -> Result<u8> {
    let project = Project::open(host)?.with_all_git_places();
    let (file, remotes) = (ProjectFile::read(&project)?, trust::current_remotes(&project));
    if file.is_none() {
        say(&format!("this project has no {FILE}"));
    }
    let text = describe(host, &project, file.as_ref(), &remotes);
    print(&text)?;
    if !yes {
        let mut terminal = Terminal::open()
            .context("nothing was trusted, since there is no terminal to ask on. To go ahead, add --yes")?;
        terminal.repeat_redirected_output(&text)?;
        ensure!(terminal.ask("Trust this? [y/N]")? == 'y', "nothing was trusted");
    }
    trust::record(&project, file.as_ref(), remotes)?;
    project.git_places.record(&project.shared_state)?;
    say("trusted, from the next sandbox on");
    Ok(0)
}

/// What opens the host comes last, so that no amount of other lines can push it off the screen.
fn describe(host: &Host, project: &Project, file: Option<&ProjectFile>, remotes: &Remotes) -> String {
    let line = |(key, value): (&str, String)| format!("{key:12} {}\n", value.replace('\n', "\\n"));
    let mut openings = file.map(|file| file.layer.openings()).unwrap_or_default();
    for place in &project.git_places.granted {
        let access = if place.is_writable() { "WRITABLE" } else { "read-only" };
        openings.push(("for git", format!("{}, {access}", place.path.display())));
    }
    let rules = file.iter().flat_map(|file| file.layer.lines()).filter(|line| !openings.contains(line));
    let pushed_to = remotes.push.iter().map(|url| ("push to", url.clone()));
    let read = remotes.fetch.iter().filter(|url| !remotes.push.contains(url)).map(|url| ("read", url.clone()));
    let mut text: String = rules.chain(pushed_to).chain(read).map(line).collect();

    if let Some(dockerfile) = file.and_then(|file| file.dockerfile.as_ref()) {
        text += &format!("\nThis runs as root when the image is built, with no firewall:\n{dockerfile}\n");
    }
    if !openings.is_empty() {
        text += "\nTHIS OPENS YOUR MACHINE TO THE AGENT:\n";
    }
    for (key, mut value) in openings {
        if key == "mount" {
            let (path, writable) = split_mount(&value, host, &project.workspace);
            value = format!("{}, {}", real_path(&path).display(), if writable { "WRITABLE" } else { "read-only" });
        }
        text += &format!("  {}", line((key, value)));
    }
    text
}
