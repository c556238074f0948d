//! What a sandbox sends on the stream that carries its ports.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yolo::fuzz::ports(bytes));
