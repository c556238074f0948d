//! PID 1 of a VM, which does the engine's job there. It brings the network up, and runs an SSH server on the virtio
//! port. Through that the launcher starts the sandbox, which has a PID 1 of its own. When the server exits, the VM
//! powers off.

use crate::{exit, network, supervisor::Supervisor, sys};
use anyhow::{Context, Result, bail, ensure};
use nix::{
    libc::ENXIO,
    sys::reboot::{RebootMode, reboot},
    unistd::{Pid, sync},
};
use std::{
    ffi::OsString,
    fs::File,
    os::unix::process::CommandExt,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

const PORT_TIMEOUT: Duration = Duration::from_secs(10);
const PORT_RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub fn run(server: &[OsString]) -> Result<u8> {
    // Elsewhere this would power off the user's machine.
    ensure!(Pid::this().as_raw() == 1 && Path::new("/yolo/private/machine").exists(), "this is not one of yolo's VMs");
    let supervisor = Supervisor::new()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(network::bring_up()).context("can't bring the network up")?;

    let port = open_port()?;
    let mut command = Command::new(&server[0]);
    command.args(&server[1..]).stdin(port.try_clone()?).stdout(port);
    let server = sys::fork(|| {
        let _ = nix::sys::signal::SigSet::empty().thread_set_mask();
        exit::status(Err(command.exec().into()))
    })?;
    supervisor.watch(server)?;
    Supervisor::kill_all();
    Supervisor::reap_all();
    sync();
    match reboot(RebootMode::RB_POWER_OFF)? {}
}

/// Opens the virtio port, whose name depends on its device's place on the bus.
///
/// The kernel adds the port shortly after the driver has loaded. It creates the file before the port can be opened, so
/// waiting for the file with inotify would wake too early. Only a successful `open` shows that the port is ready.
fn open_port() -> Result<File> {
    let deadline = Instant::now() + PORT_TIMEOUT;
    while Instant::now() < deadline {
        let mut devices = Path::new("/dev").read_dir()?.flatten();
        if let Some(port) = devices.find(|device| device.file_name().to_string_lossy().starts_with("vport")) {
            match File::options().read(true).write(true).open(port.path()) {
                Err(error) if error.raw_os_error() == Some(ENXIO) => {}
                result => return Ok(result?),
            }
        }
        thread::sleep(PORT_RETRY_INTERVAL);
    }
    bail!("the VM has no virtio port")
}
