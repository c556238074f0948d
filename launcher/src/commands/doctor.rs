//! `yolo doctor`: checks the machine, and then tries each guard in a real sandbox.

use crate::{
    agent::login::Account,
    config::{Config, Flags, KEYS, Purpose},
    disk::{self, Thing},
    host::{Host, print},
    runtime,
    sandbox::{Basis, credentials},
    session::{self, Work},
    state::Project,
    workspace::trial,
};
use anyhow::{Result, anyhow, ensure};
use indicatif::HumanBytes;
use std::{collections::BTreeMap, fs};
use yolo_policy::{SandboxTable, Text, Variable};

/// It stands in for a credential, so that there is one to look for.
const MARKER: &str = "made-up-by-yolo-doctor";

pub fn run(host: &Host, runtime: Option<String>) -> Result<u8> {
    let mut report = Report::default();
    let (config, basis, way_to_model) = match prepare(host, runtime) {
        Ok(prepared) => prepared,
        Err(error) => return report.row("runtime and policy", Err(error)).map(|()| 1),
    };
    report.row("runtime and policy", Ok(basis.runtime.name().into()))?;
    report.row("sign-in", way_to_model)?;
    if let Ok(project) = Project::here(host) {
        report.row("workspace", trial::describe(&project.workspace))?;
    }
    show_disk(host, &mut report)?;
    if !config.has_firewall {
        return report.row("guards", Err(anyhow!("they are off; unset YOLO_NO_FIREWALL"))).map(|()| 1);
    }
    if let Err(error) = basis.ensure_image(host) {
        return report.row("image", Err(error)).map(|()| 1);
    }
    report.row("image", Ok(basis.image().into()))?;

    let (results, ran) = try_guards(config);
    for line in results.lines() {
        if let [verdict, check, detail] = line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            report.row(check, if verdict == "ok" { Ok(detail.into()) } else { Err(anyhow!("{detail}")) })?;
        }
    }
    if let Err(error) = ran {
        report.row("kernel and boot", Err(error))?;
    }
    Ok(report.has_failure.into())
}

/// The sum of each kind, and then the largest.
fn show_disk(host: &Host, report: &mut Report) -> Result<()> {
    let (items, mut sums) = (disk::inventory(host), BTreeMap::<_, u64>::new());
    items.iter().for_each(|item| *sums.entry(item.thing.kind()).or_default() += item.bytes);
    for (kind, bytes) in sums {
        report.row(&format!("disk: {kind}"), Ok(HumanBytes(bytes).to_string()))?;
    }
    let mut largest =
        items.iter().filter(|item| item.bytes >= 1 << 20 && !matches!(item.thing, Thing::Image(..))).take(5);
    largest.try_for_each(|item| {
        print(&format!("      {:>10}  {}\n", HumanBytes(item.bytes).to_string(), item.thing.name()))
    })
}

/// Returns the script's results, as far as it got, and whether it ran to its end.
fn try_guards(config: Config) -> (String, Result<()>) {
    // The results go to a file, so that the refusals which the script provokes are not taken for faults.
    let script = ["bash", "-c", include_str!("../../../images/doctor.sh"), "doctor", MARKER];
    let ran = session::run(&config, &Work::Trial(script.map(str::to_owned).into())).and_then(|status| {
        ensure!(status == 0, "see the message above");
        Ok(())
    });
    (fs::read_to_string(config.project.workspace.join("results")).unwrap_or_default(), ran)
}

/// The runtime and the sign-in are those that a session here would have. The sandbox gets nothing of the project.
fn prepare(host: &Host, runtime: Option<String>) -> Result<(Config, Basis, Result<String>)> {
    let flags = Flags { sandbox: SandboxTable { runtime, ..SandboxTable::default() }, incognito: false, dry_run: true };
    let project = Project::here(host).or_else(|_| Project::scratch(host))?;
    let of_session = Config::resolve(host, project, &flags, Purpose::Session)?;

    let env = [(Variable::from_words("GITHUB_TOKEN"), Text(MARKER.to_owned()))].into();
    let mut config = Config::for_yolo_itself(
        host,
        SandboxTable { runtime: of_session.settings.runtime.clone(), env, ..SandboxTable::default() },
        false,
    )?;
    let (basis, _) =
        Basis::prepare(&config, Account::None, runtime::choose(host, config.settings.runtime.as_deref())?)?;
    basis.runtime.check_access()?;
    if basis.runtime.abilities().may_lose_connection {
        // A trial is no reason to send a key to another machine.
        config.variables.for_init.retain(|name, _| !KEYS.contains(&name.as_str()));
    }
    let way_to_model = credentials::describe(&of_session);
    Ok((config, basis, way_to_model))
}

#[derive(Default)]
struct Report {
    has_failure: bool,
}

impl Report {
    /// A check that has passed has a detail, and one that has failed its cure.
    fn row(&mut self, check: &str, result: Result<String>) -> Result<()> {
        self.has_failure |= result.is_err();
        let (word, detail) = result.map_or_else(|cure| ("FAIL", format!("{cure:#}")), |detail| ("ok", detail));
        print(&format!("{}\n", format!("{word:4}  {check:36}  {detail}").trim_end()))
    }
}
