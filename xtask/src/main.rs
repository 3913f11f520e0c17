//! Development tasks of the kubestage workspace.

fn main() {}
