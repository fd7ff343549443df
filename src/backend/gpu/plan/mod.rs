//! Plans: from an architecture, a pass and an adapter's capabilities to a list of dispatches.
//! Planning needs no device.

mod capabilities;
mod cooperative_fusion;
mod dispatches;
mod fragments;
mod fusion;
mod lookups;
mod matmuls;
mod memory;
mod pass;
mod sequence;
mod single;
#[cfg(test)]
mod tests;
#[cfg(any(feature = "cli", test))]
mod traffic;
mod update;

pub(super) use capabilities::{Capabilities, Fragment, MAX_STORAGE_BUFFERS, check_storage_buffers};
pub(super) use cooperative_fusion::CooperativeFusion;
pub(super) use fragments::FragmentLayout;
pub(super) use fusion::FusedMemory;
pub(super) use memory::check_parameter_size;
pub(super) use pass::{Pass, Scoring, TargetKind};
pub(super) use sequence::{Dispatch, Grid, Plan};
