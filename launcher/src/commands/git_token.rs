//! The hidden command that prints the user's token for one GitLab or GitHub Enterprise host, or nothing if they have none.
//!
//! gh and glab give the token of a variable to whichever host is asked for. That could send a company's to a public host, so a
//! variable counts here only if another one names this host.

use crate::{
    host::{print, program},
    state::store::Lock,
};
use anyhow::{Result, ensure};
use serde_json::json;
use std::path::Path;
use yolo_policy::Entry;
use yolo_protocol::variables;

const OF_GH: [&str; 4] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];
const OF_GLAB: [&str; 4] = ["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN", "JOB_TOKEN"];

pub fn run(state: &Path, name: &str, host: &Entry) -> Result<()> {
    let (for_host, all, for_token) = match name {
        "gh" if host.to_string().ends_with(".ghe.com") => ("GH_HOST", OF_GH, &OF_GH[2..]),
        "gh" => ("GH_HOST", OF_GH, &OF_GH[..2]),
        _ => ("GITLAB_HOST", OF_GLAB, &OF_GLAB[..2]),
    };
    let in_variable = for_token.iter().find_map(|name| Some((name, variables::get(name)?)));
    let is_named = variables::get(for_host).and_then(|text| text.parse().ok()).as_ref() == Some(host);
    let stored = || {
        let ask = |input: &str, args: &[&str]| {
            let mut command = program::with_no_parent(input, &[&[name], args].concat());
            all.iter().for_each(|variable| _ = command.env_remove(variable));
            command.envs([("GLAB_CHECK_UPDATE", "false"), ("GLAB_SEND_TELEMETRY", "false")]);
            String::from_utf8(command.output().ok()?.stdout).ok().filter(|text| !text.trim().is_empty())
        };
        if name == "gh" {
            return Some((ask("", &["auth", "token", "--hostname", &host.to_string()])?.trim().to_owned(), None));
        }
        // Unlike `glab config get`, this has glab refresh an OAuth token. It takes no lock for that.
        let _turn = Lock::wait(&state.join("glab.lock")).ok()?;
        let of_glab = |host: &str| {
            let answer = ask(&format!("protocol=https\nhost={host}\n"), &["auth", "git-credential", "get"])?;
            let field = |start| answer.lines().find_map(|line| line.strip_prefix(start));
            Some((
                field("password=")?.to_owned(),
                field("password_expiry_utc=").and_then(|time| time.parse::<i64>().ok()),
            ))
        };
        // Its settings can have a token for no host in particular too.
        let login = of_glab(&host.to_string())?;
        of_glab("any.invalid").is_none_or(|(token, _)| token != login.0).then_some(login)
    };
    let found =
        in_variable.clone().filter(|_| is_named).map(|(_, token)| (token.trim().to_owned(), None)).or_else(stored);
    if let Some((variable, _)) = in_variable {
        ensure!(
            found.is_some(),
            "{variable} does not say which host it is for. If it is for this one, set {for_host}={host}"
        );
    }
    found.map_or(Ok(()), |(token, expiry)| print(&json!({ "accessToken": token, "expires_on": expiry }).to_string()))
}
