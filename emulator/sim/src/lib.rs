//! Virtual time, seeded entropy and the in-process transport of kubestage.

mod quantity;

pub use quantity::{Quantity, QuantityError, QuantityFormat};
