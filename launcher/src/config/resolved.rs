//! `Config`, and the order in which its sources count.

use super::{
    accounts::{Accounts, Sources},
    agents::{self, Description},
    claude::{ClaudeFiles, Values},
    command::OwnCommand,
    git_hosts::{self, GitHost},
    project_limits::{self, ProjectSettings},
    settings::{Purpose, Settings},
    sign_in::CLAIMS,
    trust::Trusted,
    variables::Variables,
};
use crate::{
    host::{Host, company, say},
    state::{
        Project,
        mcp_logins::{self, McpLogin},
        pulls,
        trust::Remotes,
    },
};
use anyhow::{Context, Result};
use std::{
    env,
    path::{Path, PathBuf},
};
use yolo_policy::{Change, Content, Entry, GitApi, Layer, List, Repository, SandboxTable, Target};
use yolo_protocol::{policy_file, variables};
use yolo_tools::mirrors::Mirrors;

/// What the command line says of a sandbox.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub sandbox: SandboxTable,
    pub incognito: bool,
    pub dry_run: bool,
}

#[derive(Default)]
pub struct Config {
    pub host: Host,
    pub project: Project,
    pub incognito: bool,
    pub dry_run: bool,
    pub settings: Settings,
    pub variables: Variables,
    pub agent: Description,
    /// They are empty for any other agent.
    pub claude: ClaudeFiles,
    pub accounts: Accounts,
    pub has_firewall: bool,
    pub pids_limit: u32,
    /// The policy from the host, apart from the remotes, the saved denies and the way to the model.
    pub layers: Vec<Layer>,
    pub remotes: Remotes,
    /// The text of each `[image] dockerfile`.
    pub dockerfiles: Vec<String>,
    /// The policy's files that count with no `yolo trust`.
    pub policy_files: Vec<PathBuf>,
    pub mirrors: Mirrors,
    /// Each sign-in to an MCP server that the project may use, with its name in the store.
    pub mcp_logins: Vec<(String, McpLogin)>,
    /// When `yolo pull` last ran.
    pub pulled_at: String,
}

impl Config {
    pub fn resolve(host: &Host, project: Project, flags: &Flags, purpose: Purpose) -> Result<Self> {
        let user_file = host.config.join("config.toml");
        let named_file = variables::get(variables::POLICY).map(std::path::absolute).transpose()?;
        // A broken link is an error: the file may have had denies in it.
        let users = user_file.symlink_metadata().is_ok().then(|| policy_file::read(&user_file)).transpose()?;
        let trusted = Trusted::read(&project, flags.dry_run)?;
        let from_variables = variables::layers()?;
        from_variables.iter().try_for_each(project_limits::check_has_no_command)?;
        let from_flags =
            Layer::with_saved_flags("--allow", Content { sandbox: flags.sandbox.clone(), ..Content::default() })?;

        let dockerfile = |layer: Option<&Layer>, file: Option<&PathBuf>| {
            Some(file?.with_file_name("").join(layer?.content.image.dockerfile.as_ref()?))
        };
        let own_dockerfiles =
            [dockerfile(users.as_ref(), Some(&user_file)), dockerfile(from_variables.first(), named_file.as_ref())];
        let [first, last] = own_dockerfiles.each_ref().map(|path| path.as_deref().map(read_dockerfile).transpose());
        let dockerfiles = [first?, trusted.dockerfile, last?].into_iter().flatten().collect();

        let saved_grants = project.saved_grants().allowed()?;
        let mut layers: Vec<_> =
            users.iter().cloned().chain(trusted.layers.clone()).chain([saved_grants]).chain(from_variables).collect();
        let environment = |name: &str| env::var(name).ok();
        let purpose = if flags.incognito && purpose == Purpose::Session { Purpose::Incognito } else { purpose };
        let mut settings = Settings::resolve(&layers, &flags.sandbox, purpose, host, &project, &environment)?;
        layers.push(from_flags);
        let has_firewall = !variables::no_firewall()?;

        let agent = Description::find(host, settings.agent.as_deref().unwrap_or(agents::DEFAULT))?;
        let claude = if agent.is_default() { ClaudeFiles::read(host)? } else { ClaudeFiles::default() };
        let of_shell = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut of_agent: Values = of_shell.chain(claude.variables()).collect();
        let (accounts, claude) = match purpose {
            Purpose::YoloItself => (Accounts::default(), claude.for_signing_in()),
            Purpose::Policy => (Accounts::default(), claude),
            _ if !agent.is_default() => {
                agent.check_hosts(host, &project.directory, &of_agent)?;
                let mut accounts = Accounts::of_described(&agent, users.as_ref(), &of_agent, &settings, has_firewall)?;
                if let Some(login) = agent.login.as_ref().filter(|_| has_firewall)
                    && let Some(token) = login.token(host, &agent.name)?
                {
                    accounts.commands.push(login.command(&agent.name, settings.runtime.as_deref())?);
                    settings.env.extend(token.split('.').nth(1).map(|claims| (CLAIMS.into(), claims.into())));
                }
                of_agent.retain(|_, value| !value.trim().is_empty());
                for (name, value) in agent.read_stored_keys(host)? {
                    if !accounts.commands.iter().any(|command| command.credential.as_str() == name) {
                        of_agent.entry(name).or_insert(value);
                    }
                }
                (accounts, claude)
            }
            _ => {
                let sources = Sources {
                    host,
                    environment: &of_agent,
                    claude: &claude,
                    project: &ProjectSettings::read(&project),
                    users: users.as_ref(),
                    flags: &flags.sandbox,
                    settings: &settings,
                    has_firewall,
                };
                (Accounts::resolve(&sources)?, claude)
            }
        };
        for layer in &trusted.layers {
            project_limits::check_policy(layer, users.as_ref(), &accounts.route)?;
            project_limits::check_leaves_agents_hosts(layer, &agent)?;
        }
        Ok(Self {
            variables: Variables::resolve(&agent, &layers, &settings, &accounts.route, has_firewall, &of_agent)?,
            agent,
            claude,
            accounts,
            pids_limit: variables::pids_limit()?,
            policy_files: [Some(user_file), named_file, Some(host.config.join("agents"))]
                .into_iter()
                .chain(own_dockerfiles)
                .flatten()
                .collect(),
            mirrors: company::mirrors_of_toolchains(&host.home),
            mcp_logins: if flags.incognito || !has_firewall { Vec::new() } else { mcp_logins::of(host, &project) },
            pulled_at: pulls::last(host),
            host: host.clone(),
            incognito: flags.incognito,
            dry_run: flags.dry_run,
            remotes: trusted.remotes,
            project,
            settings,
            has_firewall,
            layers,
            dockerfiles,
        })
    }

    /// For a sandbox of yolo's own, which has no agent and none of the user's files.
    pub fn for_yolo_itself(host: &Host, sandbox: SandboxTable, dry_run: bool) -> Result<Self> {
        Self::resolve(host, Project::scratch(host)?, &Flags { sandbox, incognito: true, dry_run }, Purpose::YoloItself)
    }

    /// A copy of what it takes to install a tool for a sandbox that runs.
    pub fn for_tools(&self) -> Self {
        Self {
            host: self.host.clone(),
            project: self.project.clone(),
            incognito: self.incognito,
            has_firewall: self.has_firewall,
            layers: self.layers.clone(),
            remotes: self.remotes.clone(),
            mirrors: self.mirrors.clone(),
            pulled_at: self.pulled_at.clone(),
            ..Self::default()
        }
    }

    /// The one that the project pushes to comes first.
    pub fn git_hosts(&self) -> Vec<GitHost> {
        let layers = [&[self.remotes_layer(true)], &self.layers[..]].concat();
        git_hosts::among(if self.has_firewall { &layers } else { &[] }, self.incognito)
    }

    /// For such a host gh reads the variables that are otherwise the public GitHub's, so the sandbox has no token for that.
    pub fn has_tenant_of_github(&self) -> bool {
        self.host_for_gh().is_some_and(|host| host.is_tenant())
    }

    pub fn host_pushed_to(&self) -> Option<Entry> {
        self.remotes
            .push
            .iter()
            .find_map(|url| Repository::try_from(url.clone()).ok())
            .map(|repository| repository.host())
    }

    /// The company's GitHub, if the project pushes to that.
    pub fn host_for_gh(&self) -> Option<GitHost> {
        let pushed_to = self.host_pushed_to()?;
        self.git_hosts().into_iter().find(|host| host.api == GitApi::GitHub && host.entry.target == pushed_to.target)
    }

    /// The commands for the tokens of git hosts and MCP servers.
    pub fn own_commands(&self) -> Vec<OwnCommand> {
        let of_server = |(name, login): &(String, McpLogin)| OwnCommand {
            credential: mcp_logins::credential(name),
            label: format!("your sign-in to {}", login.url),
            args: vec![mcp_logins::COMMAND.to_owned(), name.clone()],
            expires: true,
        };
        let hosts = if self.incognito { Vec::new() } else { self.git_hosts() };
        hosts.iter().map(GitHost::command).chain(self.mcp_logins.iter().map(of_server)).collect()
    }

    /// Whether the user has set this credential, or has a command that prints it.
    pub fn has_credential(&self, name: &str) -> bool {
        self.variables.for_init.contains_key(name)
            || self.accounts.commands.iter().any(|command| command.credential.as_str() == name)
    }

    /// Whether a described agent needs a credential, and has none.
    pub fn lacks_key(&self) -> bool {
        let keys = Vec::from_iter(self.agent.keys());
        !self.agent.is_default() && !keys.is_empty() && !keys.iter().any(|key| self.has_credential(key))
    }

    /// The project's remotes, as a layer. A branch sandbox has a remote of its own to push to.
    pub fn remotes_layer(&self, may_push: bool) -> Layer {
        let parsed = |urls: &[String]| urls.iter().filter_map(|url| url.clone().try_into().ok()).collect();
        let mut layer = Layer::empty("the project's remotes");
        layer.content.git.repositories = parsed(if may_push { &self.remotes.push } else { &[] });
        layer.content.git.readable = parsed(&self.remotes.fetch);
        layer
    }

    /// The layers, with what `yolo deny` has saved by now. A sandbox calls this once it is on record, so that it either
    /// starts with a deny or is told of it.
    pub fn layers_with_saved_denies(&self) -> Result<Vec<Layer>> {
        let mut layers = self.layers.clone();
        layers.extend(self.accounts.route.layer());
        // Under its source, `yolo allow` can take one of the project's own back in a running sandbox.
        let around = self.project.enclosing.iter().map(|around| (around, "`yolo deny` in a project around this one"));
        for (project, source) in around.chain([(&self.project, Change::SOURCE)]) {
            let denied = project.saved_grants().denied()?.into_iter();
            let (stars, others): (Vec<_>, _) = denied.partition(|entry| entry.target == Target::AnyName);
            // Taking back `*` must not close what is allowed by name, so there the grants are only removed.
            for change in stars.into_iter().map(|entry| Change { list: List::Deny, entry }) {
                if layers.iter_mut().map(|layer| layer.make_way_for(&change)).filter(|&had_it| had_it).count() > 0 {
                    say(&format!(
                        "{0} is left out, since you denied it. To take that back: yolo allow '{0}' --save",
                        change.entry
                    ));
                }
            }
            layers.push(Layer::of_list(source, List::Deny, others));
        }
        Ok(layers)
    }
}

fn read_dockerfile(path: &Path) -> Result<String> {
    policy_file::read_text(path).context("can't read an [image] dockerfile")
}
