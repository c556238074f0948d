//! Dotenv and key files, as the launcher masks them.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| yolo::fuzz::dotenv(text));
