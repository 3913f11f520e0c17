//! The kubestage program, with node tuning and the bundled scenarios.
