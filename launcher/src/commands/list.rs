//! `yolo list`.

use crate::{
    branch::{self, Branch},
    host::{Host, one_line, pretty_json, print, short_duration},
    link::status,
    state::places::Projects,
};
use anyhow::Result;
use serde::Serialize;
use std::{io::Write, thread};
use tabwriter::TabWriter;
use yolo_protocol::status::{State, Status};

/// The counts are known only while the sandbox runs, and has a holder or can get one quickly: on a cluster, that takes a call each.
#[derive(Serialize)]
struct Row {
    branch: String,
    state: &'static str,
    activity: Option<&'static str>,
    activity_seconds: Option<u64>,
    last_message: Option<String>,
    age_seconds: i64,
    unpushed: Option<u32>,
    uncommitted: Option<u32>,
    refusals: Option<u64>,
    repository: String,
    sandbox: String,
}

pub fn run(host: &Host, json: bool) -> Result<u8> {
    branch::recover(host);
    let mut states = branch::refresh(host);
    let all = Branch::all(host);
    all.iter().for_each(Branch::report_damage);
    let own = Vec::from_iter(all.iter().filter(|branch| !branch.starts_unattended()));
    for (branch, runs) in own.iter().zip(branch::are_running(&own)) {
        states.extend(runs.ok().map(|runs| (branch.sandbox.name.clone(), if runs { "running" } else { "stopped" })));
    }
    let rows: Vec<_> = thread::scope(|scope| {
        let askers =
            all.iter().map(|branch| scope.spawn(|| row(host, branch, states.get(&branch.sandbox.name).copied())));
        let askers = Vec::from_iter(askers);
        askers.into_iter().map(|asker| asker.join().expect("it does not panic")).collect()
    });
    print(&if json { pretty_json(&rows)? } else { table(&rows)? })?;
    Ok(0)
}

fn row(host: &Host, branch: &Branch, state: Option<&'static str>) -> Row {
    let is_quick = !branch.starts_unattended() || branch.sandbox.has_holder();
    let (record, running) = (&branch.record, Some(branch).filter(|_| state == Some("running") && is_quick));
    let work = running.and_then(|branch| branch::unsaved_work(branch).ok());
    let status = running.and_then(|branch| status::now(&branch.sandbox).ok());
    let activity = match (state, &status) {
        (Some("stopped"), _) => Some("stopped"),
        (_, Some(status)) if status.activity.state == State::Working => Some("working"),
        (_, status) => status.as_ref().map(|_| "waiting"),
    };
    let workspace = record
        .project
        .as_ref()
        .and_then(|name| Projects::new(&host.state).last_seen(name))
        .or(record.workspace.clone());
    Row {
        branch: record.branch.clone(),
        state: state.unwrap_or("unknown"),
        activity,
        activity_seconds: status.as_ref().map(Status::seconds_in_state),
        last_message: status.as_ref().map(|status| status.activity.message.clone()).filter(|text| !text.is_empty()),
        age_seconds: jiff::Timestamp::now().as_second() - record.created,
        unpushed: work.as_ref().map(|work| work.unpushed),
        uncommitted: work.map(|work| work.uncommitted.count),
        refusals: status.map(|status| status.refusals.count()),
        repository: record.remote.clone().or(workspace.map(|path| path.display().to_string())).unwrap_or_default(),
        sandbox: branch.sandbox.name.clone(),
    }
}

fn table(rows: &[Row]) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "BRANCH\tSTATE\tACTIVITY\tAGE\tUNPUSHED\tREFUSALS\tSANDBOX\tREPOSITORY\tLAST MESSAGE")?;
    for row in rows {
        let Row { branch, state, sandbox, .. } = row;
        let activity = match (row.activity, row.activity_seconds) {
            (Some(activity), Some(seconds)) => format!("{activity} {}", short_duration(seconds)),
            _ => "-".to_owned(),
        };
        let age = short_duration(row.age_seconds.max(0) as u64);
        let counts = [row.unpushed.map(u64::from), row.refusals];
        let [unpushed, refusals] = counts.map(|count| count.map_or("-".into(), |count| count.to_string()));
        let repository = row.repository.escape_debug();
        let message = one_line(row.last_message.as_deref().unwrap_or("-").trim_start(), 60);
        writeln!(
            table,
            "{branch}\t{state}\t{activity}\t{age}\t{unpushed}\t{refusals}\t{sandbox}\t{repository}\t{message}"
        )?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}
