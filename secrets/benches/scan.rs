//! Measures the secret scan on one core. docs/internals/performance.md has the command.

use std::{env, fs, time::Instant};
use yolo_secrets::{Scan, Scanner};

/// Each file is scanned this many times, and the fastest counts.
const ROUNDS: usize = 9;

fn main() {
    let scanner = Scanner::default();
    let start = Instant::now();
    scanner.scan_name("registry.packages.example.com").expect("the name has no secret");
    println!("first use: {:.2?}", start.elapsed());

    for path in env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        let bytes = fs::read(&path).expect("the file can be read");
        let round = |_| {
            let mut scan = Scan::new(&[]);
            let start = Instant::now();
            for chunk in bytes.chunks(32 << 10) {
                scan.push(&scanner, chunk, false).expect("the file has no secret");
            }
            start.elapsed()
        };
        let fastest = (0..ROUNDS).map(round).min().expect("there are rounds");
        println!("{path}: {:.0} MB/s", bytes.len() as f64 / fastest.as_secs_f64() / 1e6);
    }
}
