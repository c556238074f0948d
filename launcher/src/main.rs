//! The host's command. Its code is a library, so that `fuzz/` can reach its parsers.

fn main() -> std::process::ExitCode {
    yolo::main()
}
