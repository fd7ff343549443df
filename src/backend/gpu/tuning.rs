//! The choices that suit a kind of adapter, as data.

use serde::{Deserialize, Serialize};

use super::{CooperativeTile, FusedTile, Tile};

/// What plans for an adapter choose from. Each dispatch takes the tile with the lowest estimated
/// cost for its shape. Nothing is measured at start-up: [`tune`](crate::tune) does that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
// A stored tuning that lacks a field gets a value that suits even a weak GPU.
#[serde(default = "Tuning::integrated")]
pub struct Tuning {
    /// Tiles for the forward and backward matmuls.
    pub layered: Vec<Tile>,
    /// Tiles for the weight gradient.
    pub gradient: Vec<Tile>,
    /// Tiles for the fused kernel. With none, it is never used.
    pub fused: Vec<Tile>,
    /// The maximum weight count of a layer in the fused kernel. Each of its workgroups reads all the
    /// weights, which for a large layer costs more than a separate dispatch.
    pub fused_weights: usize,
    /// The invocations that saturate the device.
    pub invocations: usize,
    /// The maximum work in a micro-batch, in GFLOP. A submission has at least one micro-batch, so
    /// this must take far less time than a driver's watchdog allows.
    pub micro_batch_gflop: usize,
    /// Whether f16 uses cooperative matrices, where the adapter has them.
    pub cooperative: bool,
    /// Tiles for matmuls on cooperative matrices.
    pub cooperative_tiles: Vec<CooperativeTile>,
    /// Tiles for the fused kernel on cooperative matrices, from those for large batches to those for
    /// small ones. With none, it is never used.
    pub cooperative_fused: Vec<FusedTile>,
    /// Whether wgpu clamps every index in the kernels. Plans keep them in range, so this changes no
    /// result. It slows hardware down, and speeds up lavapipe, which can then omit its own checks.
    pub bounds_checks: bool,
}

impl Tuning {
    /// The built-in tuning for a kind of adapter.
    pub fn for_adapter(info: &wgpu::AdapterInfo) -> Self {
        match info.device_type {
            wgpu::DeviceType::Cpu => Self::software(),
            wgpu::DeviceType::IntegratedGpu => Self::integrated(),
            _ => Self::hardware(),
        }
    }

    /// For a discrete GPU. The shapes come from reading a real compiler's output, and have not been
    /// timed on hardware.
    pub fn hardware() -> Self {
        let matmul_tiles = vec![
            Tile::new((2, 2), (16, 16), 2),
            Tile::new((2, 2), (8, 8), 4).split(2),
            Tile::new((2, 1), (8, 16), 4).split(2),
            Tile::new((1, 1), (16, 16), 8),
            Tile::new((1, 1), (8, 8), 8).split(4),
        ];
        Self {
            layered: matmul_tiles.clone(),
            gradient: matmul_tiles,
            fused: vec![
                Tile::new((2, 1), (8, 16), 0),
                Tile::new((2, 1), (4, 32), 0),
                Tile::new((2, 1), (2, 64), 0),
                Tile::new((1, 1), (4, 32), 0),
                Tile::new((1, 1), (1, 64), 0).split(4),
            ],
            fused_weights: 256 * 256,
            invocations: 32_768,
            micro_batch_gflop: 40,
            cooperative: true,
            cooperative_tiles: vec![
                CooperativeTile::new((128, 128), (2, 4), 32),
                CooperativeTile::new((64, 64), (2, 2), 32),
                CooperativeTile::new((32, 32), (2, 2), 64),
            ],
            cooperative_fused: vec![
                FusedTile::new(32, 4, 256),
                FusedTile::new(32, 8, 128),
                FusedTile::new(16, 8, 128),
            ],
            bounds_checks: false,
        }
    }

    fn integrated() -> Self {
        let mut tuning = Self { invocations: 8192, micro_batch_gflop: 20, ..Self::hardware() };
        tuning.cooperative_fused.iter_mut().for_each(|tile| tile.workgroup_count /= 4);
        tuning
    }

    /// For software adapters, from timings on lavapipe.
    pub fn software() -> Self {
        Self {
            layered: vec![Tile::new((4, 2), (1, 8), 0), Tile::new((1, 1), (8, 1), 0)],
            gradient: vec![Tile::new((4, 2), (1, 8), 0)],
            fused: vec![Tile::new((4, 2), (1, 8), 0)],
            fused_weights: 128 * 128,
            invocations: 64,
            micro_batch_gflop: 4,
            cooperative: true,
            cooperative_tiles: vec![CooperativeTile::new((32, 32), (2, 2), 32)],
            cooperative_fused: vec![FusedTile::new(32, 4, 8), FusedTile::new(16, 8, 8)],
            bounds_checks: true,
        }
    }

    /// Whether a device with these limits can run any network with it.
    pub(crate) fn is_usable(&self, limits: &wgpu::Limits) -> bool {
        let has_tile = |tiles: &[Tile]| tiles.iter().any(|tile| tile.supports_matmul(limits));
        has_tile(&self.layered) && has_tile(&self.gradient)
    }

    /// A dispatch's time, if each of its invocations takes `cost`. A dispatch that leaves part of
    /// the device idle is no faster for it.
    pub(super) fn estimate_time(&self, invocation_count: usize, cost: f64) -> f64 {
        invocation_count.max(self.invocations) as f64 * cost
    }
}
