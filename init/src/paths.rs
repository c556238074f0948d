//! Where a running sandbox keeps its files.

pub const RUN_DIRECTORY: &str = "/run/yolo";
pub const LOG_DIRECTORY: &str = "/run/yolo/log";
pub const AGENT: &str = "/run/yolo/agent.json";
pub const POLICY: &str = "/run/yolo/policy.json";
/// The real CAs, and the proxy's.
pub const CA_BUNDLE: &str = "/run/yolo/ca-bundle.pem";
/// Only those that Node does not bring.
pub const CAS_FOR_NODE: &str = "/run/yolo/ca.pem";
/// The agent owns it.
pub const ACTIVITY_DIRECTORY: &str = "/run/yolo/activity";
pub const ACTIVITY: &str = "/run/yolo/activity/activity.json";
/// Only root and the link may enter it.
pub const WATCH_DIRECTORY: &str = "/run/yolo/watch";
pub const WATCHERS: &str = "/run/yolo/watch/watchers";
/// A link to the directory that the guards write. The agent's view of it may be another share, which sends no events.
pub const LOG_AS_WRITTEN: &str = "/run/yolo/watch/log";
/// Only root and the link may enter it.
pub const CONTROL_DIRECTORY: &str = "/run/yolo/control";
pub const CONTROL_SOCKET: &str = "/run/yolo/control/socket";
pub const SPAWNER_SOCKET: &str = "/run/yolo/control/spawner";
/// What the launcher has to tell the agent of its workspace.
pub const NEWS: &str = "/run/yolo/activity/news";
/// It answers once the workspace and its copy agree.
pub const AGREEMENT_SOCKET: &str = "/run/yolo/activity/agreement";
pub const CONTAINERS_SOCKET: &str = "/run/docker.sock";
pub const SOCKETS_FOR_CONTAINERS: &str = "/run/yolo/activity/sockets";
/// The image's `docker` prints the first of these, and makes the second.
pub const WHY_NO_CONTAINERS: &str = "/run/yolo/no-containers";
pub const WANTED_CONTAINERS: &str = "/run/yolo/activity/wanted-containers";
