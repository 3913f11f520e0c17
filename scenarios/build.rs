//! The suite is built into the program, and cargo does not know that by itself.

fn main() {
    println!("cargo::rerun-if-changed=suite");
}
