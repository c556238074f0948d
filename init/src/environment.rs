//! The variables by which the agent finds the project's tools, and what it installs into its home.

use crate::agent::Variables;
use std::{
    env, fs,
    path::{Path, PathBuf},
};
use yolo_protocol::{BootSettings, variables};

/// Lines of `NAME=VALUE`, from the image.
const DEFAULTS: &str = "/etc/yolo/environment";
/// Where package managers put programs.
const IN_HOME: [&str; 6] =
    [".local/bin", ".local/share/pnpm", ".local/share/gem/bin", ".cargo/bin", ".bun/bin", ".local/share/go/bin"];

/// Where `yolo-tool add` puts programs: for this session, and in the home for later ones.
const ADDED_NOW: &str = "/tmp/yolo-tool";
const ADDED_EARLIER: &str = ".local/share/yolo-tool/bin";

/// Each command here installs itself.
const ON_DEMAND: &str = "/usr/local/lib/yolo/on-demand";

/// What the user has set, in the image or with `--env`, stays.
pub fn for_tools(settings: &BootSettings, home: &Path) -> Variables {
    let is_passed = |name: &str| env::var_os([variables::FOR_AGENT, name].concat()).is_some();
    let defaults = fs::read_to_string(DEFAULTS).unwrap_or_default();
    let defaults = defaults.lines().filter_map(|line| line.split_once('='));
    let defaults = defaults.chain(settings.default_variables.iter().map(|(name, value)| (&**name, &**value)));
    let unset = defaults.filter(|(name, _)| env::var_os(name).is_none());
    let in_home = |value: &str| value.strip_prefix("~/").map_or(value.into(), |rest| home.join(rest));
    let mut all: Vec<_> = unset.map(|(name, value)| (name, in_home(value))).collect();
    all.extend(path(settings, home).map(|path| ("PATH", path)));
    all.retain(|(name, _)| !is_passed(name));
    all.into_iter().map(|(name, value)| (name.to_owned(), Some(value.display().to_string()))).collect()
}

/// A toolchain that the user has put in the image is at the start of `PATH`, and stays there.
fn path(settings: &BootSettings, home: &Path) -> Option<PathBuf> {
    let mut path: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    let system = path.iter().position(|directory| directory == "/usr/local/sbin").unwrap_or(0);
    let before_tools = [ADDED_NOW].iter().chain(&IN_HOME).map(|directory| home.join(directory));
    let ours = before_tools.chain(settings.programs.iter().cloned()).chain([home.join(ADDED_EARLIER)]);
    // A directory with a colon in its name can't be in `PATH`.
    path.splice(system..system, ours.filter(|directory| env::join_paths([directory]).is_ok()));
    env::join_paths(path.iter().chain(&settings.further_programs).chain([&ON_DEMAND.into()])).ok().map(PathBuf::from)
}
