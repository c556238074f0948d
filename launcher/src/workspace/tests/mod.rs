//! The host's half with a real copy, and with no root, engine or sandbox.

mod crossing;
mod git;
mod held;
mod helpers;
mod parity;
mod simulation;
mod undo;
