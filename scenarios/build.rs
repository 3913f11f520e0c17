//! Makes cargo rebuild the program when a bundled scenario changes.
//!
//! `include_dir!` builds the suite into the program, and cargo does not track that folder by
//! itself.

fn main() {
    println!("cargo::rerun-if-changed=suite");
}
