//! Where the arithmetic runs: one coarse trait, and the reference, CPU and GPU behind it.

mod check;
mod choice;
mod cpu;
mod device;
mod engine;
pub mod gpu;
mod interface;
mod layout;
mod reference;

pub use choice::{Choice, DeviceOptions, Workload};
pub use device::Device;
pub(crate) use engine::{Engine, MAX_MEMBER_COUNT};
use interface::Backend;
