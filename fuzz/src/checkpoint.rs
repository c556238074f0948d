//! A checkpoint's list of files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| yolo::fuzz::checkpoint(bytes));
