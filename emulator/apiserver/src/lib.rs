//! The Kubernetes API as a tower Service, with an HTTPS front.
