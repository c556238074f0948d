//! The bed's addresses and ports, and the directory that outlasts a run.

pub const RESOLVER: &str = "198.51.100.53";
/// The address of `allowed.example`.
pub const ALLOWED: &str = "203.0.113.10";
pub const ALLOWED6: &str = "2001:db8:a::10";
/// The address of `unlisted.example`.
pub const UNLISTED: &str = "203.0.113.20";
pub const UNLISTED6: &str = "2001:db8:a::20";
/// No name resolves to this address until a test adds one.
pub const SPARE: &str = "203.0.113.30";
/// The address of the hosts that yolo allows by default.
pub const SERVICES: &str = "203.0.113.40";
pub const LAN: &str = "10.9.0.5";
/// Every address of the bed says "hello" on these ports, and then echoes.
pub const ECHO_PORTS: [u16; 3] = [22, 5432, 8080];

/// This directory keeps the test CA and the engines' images between runs, because they are slow to make.
pub(crate) const CACHE: &str = "/var/tmp/yolo-tests";
/// Where the user of an engine has yolo.
pub(crate) const BINARIES: &str = "/run/bin";
