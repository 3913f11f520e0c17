//! End-to-end tests for Kubernetes and OpenShift operators, on an emulated cluster.
