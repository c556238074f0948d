//! A new branch sandbox, from its request to its first prompt.

use super::{
    backup, clone,
    describe::{NO_REMOTE_LOGIN, Prepared, SETUP_STEPS},
    end,
    find::Branch,
    prompt, shared, start,
};
use crate::{
    agent::login::Account,
    config::{Config, Flags, Purpose},
    host::{Host, git, print, say},
    link::{
        Running,
        process::{Foreground, Reads},
    },
    runtime::INTERRUPTION,
    sandbox::{self, ports},
    spec::{HostFiles, prepare_command},
    state::{
        Project,
        branches::{BranchDirectory, BranchRecord},
        runs,
        store::{self, Lock},
    },
    tools,
    workspace::{clone::starts_at_head, uncommitted::Uncommitted},
};
use anyhow::{Context, Result, bail, ensure};
use std::sync::atomic::Ordering::Relaxed;
use yolo_policy::{Repository, SandboxTable};

pub struct Request {
    pub branch: String,
    /// What to clone, if not the current project.
    pub repository: Option<String>,
    pub prompt: Option<String>,
    /// Whether it gets the checkout's uncommitted changes, and its dotenv files.
    pub with_changes: bool,
    pub with_dotenv: bool,
    pub flags: Flags,
}

/// Returns the exit status: 0, or that of the signal that interrupted it.
pub fn create(host: &Host, request: &Request) -> Result<u8> {
    // Describe the sandbox.
    let project = match Project::here(host) {
        Ok(_) if !request.flags.dry_run => Project::open(host)?,
        Ok(project) => project,
        Err(_) => Project::scratch(host)?,
    };
    ensure!(
        request.repository.is_some() || project.git.is_some(),
        "this is no git repository; start in one, or add --repo URL"
    );
    let config = Config::resolve(host, project.clone(), &request.flags, Purpose::Branch)?;
    request.prompt.as_deref().map(prompt::check).transpose()?;
    let to_bring = files_to_bring(request, &config)?;
    let dotenv = to_bring.dotenv.iter().map(|path| path.as_path().to_owned()).collect();
    let mut record = BranchRecord { dotenv, ..new_record(request, &config)? };
    let mut prepared = Prepared::new(config, &record, false)?;
    if !request.flags.dry_run {
        ensure!(prepared.account != Account::None, NO_REMOTE_LOGIN);
        // `spec::join` would refuse it too, but only once the image and the disk are made.
        let (runtime, mounts) = (&*prepared.basis.runtime, &prepared.config.settings.mounts);
        if let (HostFiles::None, Some(mount)) = (runtime.abilities().mounts, mounts.first()) {
            bail!("this runtime has none of your machine's files, so it can't mount {:?}", mount.path);
        }
        shared::prepare_for_new(host, runtime)?;
    }
    check_name_is_free(host, &record)?;
    let directory = BranchDirectory::named(host, &runs::new_sandbox_name());
    let source = request.repository.is_none().then_some(&project);
    // The clone is likely to declare the same, which spares a second boot.
    let declared = source.map(|project| tools::in_checkout(&project.workspace)).unwrap_or_default();
    if request.flags.dry_run {
        let plan = prepared.take_plan(&directory, declared)?;
        return print(&sandbox::describe(&prepared.config, &prepared.basis, plan, Some(&record))?).map(|()| 0);
    }
    ports::check_local_ports(&prepared.config)?;
    if let Some(how) = prepared.account.missing(&prepared.config).filter(|_| request.prompt.is_some()) {
        bail!("you are not signed in. {how}");
    }
    prepared.basis.ensure_image(host)?;
    record.runtime = prepared.basis.runtime.name().to_owned();
    let branch = Branch {
        sandbox: Running::of_branch(prepared.basis.runtime.clone(), &directory),
        directory,
        record,
        damage: None,
    };

    // From here on there is something to remove. At a signal the sandbox ends, and with it the step that is under way.
    let (sandbox, signal) = (branch.sandbox.clone(), &*INTERRUPTION);
    let signals = Foreground::default();
    signals.catch_signals(move || drop(sandbox.runtime.remove(&sandbox.name)))?;
    let being_created = register(host, &branch)?;
    store::save(&branch.directory.tools_file(), &declared)?;
    let is_set_up = boot_and_clone(&branch, prepared, source, &to_bring);
    signals.release();
    if signal.load(Relaxed) != 0 {
        end::remove(&branch)?;
        say(&format!("interrupted, so {} was not created", branch.name()));
        return Ok(128 + signal.load(Relaxed) as u8);
    }
    // If the removal fails too, `recover` tries again, and the first cause matters more.
    let is_set_up = is_set_up.inspect_err(|_| drop(end::remove(&branch)))?;
    store::remove(&branch.directory.unfinished_mark())?;
    drop(being_created);
    if let Err(error) = branch.sandbox.runtime.publish(&branch.sandbox.name) {
        say(&format!("your other machines find the sandbox only after a `yolo list` here: {error:#}"));
    }

    // Set the agent to work.
    ensure!(is_set_up, "the sandbox is kept. To look: yolo shell {}", branch.name());
    if let Some(text) = &request.prompt {
        prompt::send(&branch, text)?;
    }
    say(&format!("{0} is ready. To join it: yolo attach {0}", branch.name()));
    Ok(0)
}

fn files_to_bring(request: &Request, config: &Config) -> Result<Uncommitted> {
    if !request.with_changes && !request.with_dotenv {
        return Ok(Uncommitted::default());
    }
    ensure!(
        !request.with_changes || starts_at_head(&request.branch, &config.project)?,
        "{} exists and is at another commit than your checkout, so your changes do not apply to it. Choose a new name",
        request.branch
    );
    let mut found = Uncommitted::find(config)?;
    found.changed.retain(|_| request.with_changes);
    found.dotenv.retain(|path| request.with_dotenv && path.as_path().to_str().is_some());
    Ok(found)
}

/// It has no runtime yet.
fn new_record(request: &Request, config: &Config) -> Result<BranchRecord> {
    let remote = match &request.repository {
        Some(text) => Some(remote_url(text)?),
        None => config.remotes.push.first().cloned(),
    };
    // It keeps its agent, whatever the files say later.
    let agent = (!config.agent.is_default()).then(|| config.agent.name.clone());
    // A credential is not stored, so the next start takes it from the environment.
    let mut flags = SandboxTable { runtime: None, agent, ..request.flags.sandbox.clone() };
    flags.env.retain(|name, _| !config.variables.for_init.contains_key(name.as_str()));
    flags.pass_env.retain(|name| !config.variables.for_init.contains_key(name.as_str()));
    let project = Some(&config.project).filter(|project| project.scratch.is_none());
    Ok(BranchRecord {
        branch: request.branch.clone(),
        remote,
        project: project.map(|project| project.name.clone()),
        workspace: project.map(|project| project.workspace.clone()),
        runtime: String::new(),
        created: jiff::Timestamp::now().as_second(),
        flags,
        incognito: request.flags.incognito,
        dotenv: Vec::new(),
    })
}

fn remote_url(text: &str) -> Result<String> {
    let short = || Repository::try_from(text.to_owned()).ok().map(|repository| format!("https://{repository}"));
    git::without_credentials(text).or_else(short).with_context(|| format!("--repo: {text:?} is no URL of a repository"))
}

fn check_name_is_free(host: &Host, new: &BranchRecord) -> Result<()> {
    let is_of_same_project = |other: &Branch| {
        other.record.project == new.project
            || (other.directory.is_adopted() && new.remote.iter().any(|url| other.has_remote(url)))
    };
    let is_taken = Branch::all(host).iter().any(|other| other.name() == new.branch && is_of_same_project(other));
    ensure!(!is_taken, "{0} has a sandbox already. To join it: yolo attach {0}", new.branch);
    Ok(())
}

/// Stores the record, marked as unfinished. Returns the lock on that mark.
fn register(host: &Host, branch: &Branch) -> Result<Lock> {
    let _one_at_a_time = BranchDirectory::lock_all(host)?;
    check_name_is_free(host, &branch.record)?;
    let being_created = Lock::wait(&branch.directory.unfinished_mark())?;
    branch.directory.save(&branch.record).map(|()| being_created)
}

/// Tells whether `[sandbox] setup` then succeeded.
fn boot_and_clone(
    branch: &Branch,
    mut prepared: Prepared,
    source: Option<&Project>,
    to_bring: &Uncommitted,
) -> Result<bool> {
    let has_setup = !prepared.config.settings.setup.is_empty();
    let lock = branch.lock()?;
    branch.sandbox.runtime.disks().create(&branch.directory, prepared.config.settings.containers == Some(true))?;
    start::boot(branch, &mut prepared, &lock)?;
    drop(lock);
    clone::make(branch, source, to_bring)?;
    start::boot_again_for_other_tools(branch, prepared.config, &branch.lock()?)?;
    backup::save_now(branch);
    Ok(!has_setup
        || Foreground::default().run(&branch.sandbox, &prepare_command(SETUP_STEPS), Reads::Nothing)? == Some(0))
}
