//! The control socket. Through it root changes the policy, the login or a credential of the running sandbox. So does
//! the host, through the link.

use crate::{
    agent::Agent,
    guards::{self, Guards},
    login,
    paths::{CONTROL_DIRECTORY, CONTROL_SOCKET, POLICY},
    publish::{listen, make_closed_directory, publish},
    relay_port,
};
use anyhow::{Context, Result, anyhow, bail};
use secrecy::ExposeSecret;
use std::{
    fs,
    io::{BufReader, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    rc::Rc,
    time::Duration,
};
use yolo_policy::{Change, Layer, Policy};
use yolo_protocol::{Credentials, Outcome, Request, log::Log, login::Login};

const MAX_MESSAGE_BYTES: u64 = 1 << 20;

type Reply = Result<(), String>;

pub struct Control {
    listener: UnixListener,
    policy: Policy,
    log: Rc<Log>,
    /// This is `None` if the firewall is off.
    pub guards: Option<Guards>,
    _relay_port: Vec<OwnedFd>,
    /// The client that has asked for the end, and waits for the reply.
    pub ending: Option<UnixStream>,
}

impl Control {
    pub fn open(policy: Policy, guards: Option<Guards>, log: Rc<Log>, has_link: bool) -> Result<Self> {
        make_closed_directory(CONTROL_DIRECTORY, has_link)?;
        publish(POLICY, &policy.layers)?;
        let _relay_port = if guards.is_some() { relay_port::reserve()? } else { Vec::new() };
        let listener = listen(CONTROL_SOCKET.as_ref())?;
        Ok(Self { listener, policy, log, guards, _relay_port, ending: None })
    }

    /// An error means that some guard may be enforcing another policy than the rest.
    pub fn serve_one(&mut self) -> Result<()> {
        let Ok((client, _)) = self.listener.accept() else { return Ok(()) };
        client.set_read_timeout(Some(Duration::from_secs(2)))?;
        let reply: Reply = match serde_json::from_reader(BufReader::new(&client).take(MAX_MESSAGE_BYTES)) {
            Ok(Request::Change(change)) => self.change_policy(&change)?,
            Ok(Request::Login(login)) => self.set_login(login)?,
            Ok(Request::Credentials(values)) => self.set_credentials(values)?,
            Ok(Request::Signed(commit)) => {
                self.log.record("init", "commit".into(), Some(commit), Outcome::allowed("signed with your key"));
                Ok(())
            }
            Ok(Request::End) => {
                self.ending = Some(client);
                return Ok(());
            }
            Err(error) => Err(error.to_string()),
        };
        // The client may have given up.
        let _ = (&client).write_all(&serde_json::to_vec(&reply)?);
        Ok(())
    }

    fn change_policy(&mut self, change: &Change) -> Result<Reply> {
        let Some(guards) = &mut self.guards else {
            return Ok(Err("this sandbox has no firewall to change".to_owned()));
        };
        match change.apply(&self.policy) {
            Ok(policy) => {
                guards.change_policy(&policy)?;
                publish(POLICY, &policy.layers)?;
                self.policy = policy;
                self.log.record("init", change.entry.to_string(), None, Outcome::Changed(change.clone()));
                Ok(Ok(()))
            }
            Err(cause) => Ok(Err(cause)),
        }
    }

    /// Commands that start from now on have a placeholder for each of these.
    fn set_credentials(&mut self, values: Credentials) -> Result<Reply> {
        let Some(guards) = &mut self.guards else { return Ok(Err("this sandbox has no proxy".to_owned())) };
        for (name, value) in &values {
            if !self.policy.credentials.contains_key(name) || value.is_empty() || !value.fits_in_a_header() {
                return Ok(Err(format!("this sandbox can't hold that value as {}", name.as_str())));
            }
        }
        let (mut agent, mut placeholders) = (Agent::published()?, guards::placeholders(&values));
        guards.hold(values)?;
        placeholders.retain(|placeholder| !agent.variables.contains(placeholder));
        agent.variables.extend(placeholders);
        Ok(agent.publish().map_err(|error| format!("{error:#}")))
    }

    /// The proxy is told first, so that it knows the token by the time that Claude Code uses it.
    fn set_login(&mut self, login: Login) -> Result<Reply> {
        if let Some(guards) = &mut self.guards {
            guards.accept_token(login.access_token.expose_secret())?;
        }
        Ok(login::write(login).map_err(|error| format!("{error:#}")))
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

/// Sends a request to PID 1, and returns once it has taken effect.
pub fn request(request: &Request) -> Result<()> {
    let mut socket = match UnixStream::connect(CONTROL_SOCKET) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            bail!("only the user can do that, on the host")
        }
        socket => socket.context("no sandbox is running here")?,
    };
    socket.write_all(&serde_json::to_vec(request)?).and_then(|()| socket.shutdown(Shutdown::Write))?;
    serde_json::from_reader::<_, Reply>(socket)?.map_err(|cause| anyhow!(cause))
}

/// The policy that is in force. The agent may read it too.
pub fn current_policy() -> Result<Policy> {
    let layers: Vec<Layer> = serde_json::from_slice(&fs::read(POLICY).context("no sandbox is running here")?)?;
    Ok(Policy::new(layers))
}
