//! Rust types and CRDs of the OpenShift APIs that kubestage emulates.
