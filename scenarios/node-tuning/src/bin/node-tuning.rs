//! The `node-tuning` executable.

fn main() -> std::process::ExitCode {
    node_tuning::program::main()
}
