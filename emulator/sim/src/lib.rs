//! Virtual time, seeded entropy and the in-process transport of kubestage.
