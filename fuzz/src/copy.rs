//! What the host reads from a sandbox's copy of the workspace.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yolo::fuzz::copy(bytes));
