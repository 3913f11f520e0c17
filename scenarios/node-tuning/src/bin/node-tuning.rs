//! The `node-tuning` executable.
//!
//! All of it is in the library's `program` module, so that another program can link the same code
//! in.

fn main() -> std::process::ExitCode {
    node_tuning::program::main()
}
