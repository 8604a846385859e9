//! The few things that every layer of Landfall shares: errors, time, secrets, memory, and a file's bytes.

pub mod copy;
pub mod descriptors;
pub mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub mod input;
pub mod memory;
mod request_failure;
pub mod secrets;
pub mod text;
pub mod time;
#[cfg(feature = "arrow")]
pub mod variant;
