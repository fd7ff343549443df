//! Tile shapes: their resource use, validity and estimated cost.

use serde::{Deserialize, Serialize};

use super::plan::Fragment;
use super::shader::TileShape;

/// Approximate costs of moving a vec4, in multiply-adds: from workgroup memory or a cache, and from
/// storage.
const CACHE_COST: f64 = 8.0;
pub(super) const STORAGE_COST: f64 = 32.0;

fn is_power_of_two_up_to(size: usize, max: usize) -> bool {
    size.is_power_of_two() && size <= max
}

/// Whether a workgroup of this size, with this much workgroup memory, is within `limits`.
pub(super) fn fits_limits(workgroup_size: usize, bytes: usize, limits: &wgpu::Limits) -> bool {
    workgroup_size <= limits.max_compute_invocations_per_workgroup as usize
        && workgroup_size <= limits.max_compute_workgroup_size_x as usize
        && bytes <= limits.max_compute_workgroup_storage_size as usize
}

/// How a workgroup divides its tile of a matmul among its invocations. Every size is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tile {
    /// The 4×4 blocks that an invocation keeps in registers, along the rows.
    #[serde(rename = "blocks")]
    pub row_blocks: usize,
    /// The same, along the columns.
    #[serde(rename = "quads")]
    pub column_blocks: usize,
    /// Invocations along the rows.
    #[serde(rename = "down")]
    pub workgroup_rows: usize,
    /// Invocations along the columns.
    #[serde(rename = "across")]
    pub workgroup_columns: usize,
    /// The vec4s of the k axis that are staged in workgroup memory at a time, or 0 to read the
    /// operands directly from storage.
    #[serde(rename = "stage")]
    pub tile_k: usize,
    /// Invocations that share each sum, by splitting the k axis.
    #[serde(rename = "splits")]
    pub split_count: usize,
}

impl Tile {
    /// A tile with (row, column) `blocks` for each invocation of a (row, column) `grid`.
    pub const fn new(blocks: (usize, usize), grid: (usize, usize), tile_k: usize) -> Self {
        Self {
            row_blocks: blocks.0,
            column_blocks: blocks.1,
            workgroup_rows: grid.0,
            workgroup_columns: grid.1,
            tile_k,
            split_count: 1,
        }
    }

    /// The same tile, with its k axis split among `split_count` times as many invocations.
    #[must_use]
    pub const fn split(self, split_count: usize) -> Self {
        Self { split_count, ..self }
    }

    pub(super) fn row_count(self) -> usize {
        4 * self.row_blocks * self.workgroup_rows
    }

    fn column_count(self) -> usize {
        4 * self.column_blocks * self.workgroup_columns
    }

    pub(super) fn workgroup_size(self) -> usize {
        self.workgroup_rows * self.workgroup_columns * self.split_count
    }

    /// The sums that half of the invocations pass to the other half in a split's reduction.
    pub(super) fn exchanged_vec4_count(self) -> usize {
        2 * self.workgroup_size() * self.row_blocks * self.column_blocks
    }

    /// The workgroup memory of `staged.wgsl`.
    fn staged_vec4_count(self) -> usize {
        let stages = self.tile_k * (self.row_count() + self.column_count() + 8);
        let is_split = self.split_count > 1;
        stages.max(if is_split { self.exchanged_vec4_count() } else { self.workgroup_size() })
    }

    pub(super) fn to_shape(self) -> TileShape {
        TileShape {
            row_count: self.row_count(),
            column_count: self.column_count(),
            tile_k: self.tile_k,
            workgroup_rows: self.workgroup_rows,
            workgroup_columns: self.workgroup_columns,
            row_blocks: self.row_blocks,
            column_blocks: self.column_blocks,
            split_count: self.split_count,
            scratch_vec4_count: self.staged_vec4_count(),
            description: self.to_string(),
        }
    }

    /// Whether the kernels support it, and the device its workgroup size. They run without bounds
    /// checks, so no other tile may reach them.
    pub(super) fn is_valid(self, limits: &wgpu::Limits) -> bool {
        let grid = [self.workgroup_rows, self.workgroup_columns, self.split_count];
        [self.row_blocks, self.column_blocks].iter().all(|&size| is_power_of_two_up_to(size, 8))
            && grid.iter().all(|&size| is_power_of_two_up_to(size, 1024))
            && (self.tile_k == 0 || is_power_of_two_up_to(self.tile_k, 64))
            && fits_limits(self.workgroup_size(), 0, limits)
    }

    /// Whether `direct.wgsl` or `staged.wgsl` can run on it.
    pub(super) fn supports_matmul(self, limits: &wgpu::Limits) -> bool {
        self.is_valid(limits)
            && self.split_count <= (4 * self.tile_k).max(1)
            && (self.tile_k == 0
                || 4 * self.workgroup_size() >= self.row_count().max(self.column_count()))
            && fits_limits(self.workgroup_size(), 16 * self.staged_vec4_count(), limits)
    }

    /// An invocation's time, in multiply-adds, for `k_length` vec4s that are split `split_count` ways.
    pub(super) fn estimate_cost(self, k_length: usize, split_count: usize) -> f64 {
        let block_count = (self.row_blocks * self.column_blocks) as f64;
        let load_count = (4 * (self.row_blocks + self.column_blocks)) as f64;
        let mut iteration_cost = 64.0 * block_count + CACHE_COST * load_count;
        let mut iteration_count = k_length.div_ceil(split_count) as f64;
        if self.tile_k > 0 {
            let staged_count = (self.row_count() + self.column_count()) as f64;
            iteration_cost +=
                STORAGE_COST * staged_count / (self.workgroup_rows * self.workgroup_columns) as f64;
            iteration_count = k_length.next_multiple_of(self.tile_k) as f64 / split_count as f64;
        }
        let store_cost = STORAGE_COST + CACHE_COST * f64::from(split_count.ilog2());
        iteration_count * iteration_cost + 4.0 * block_count * store_cost
    }
}

/// As `8×4 sums, 8×16×2 invocations, k 16`.
impl std::fmt::Display for Tile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}×{} sums, ", 4 * self.row_blocks, 4 * self.column_blocks)?;
        write!(formatter, "{}×{}", self.workgroup_rows, self.workgroup_columns)?;
        if self.split_count > 1 {
            write!(formatter, "×{}", self.split_count)?;
        }
        formatter.write_str(" invocations")?;
        if self.tile_k > 0 { write!(formatter, ", k {}", 4 * self.tile_k) } else { Ok(()) }
    }
}

/// How a workgroup divides its tile of a matmul on cooperative matrices. Every size is a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CooperativeTile {
    /// The tile's (rows, columns).
    pub size: (usize, usize),
    /// The grid of subgroups over it, as (rows, columns).
    pub subgroups: (usize, usize),
    /// The elements of the k axis that are staged in workgroup memory at a time.
    pub tile_k: usize,
}

impl CooperativeTile {
    /// A tile from its fields.
    pub const fn new(size: (usize, usize), subgroups: (usize, usize), tile_k: usize) -> Self {
        Self { size, subgroups, tile_k }
    }

    pub(super) fn workgroup_size(self, fragment: Fragment) -> usize {
        self.subgroups.0 * self.subgroups.1 * fragment.subgroup_size
    }

    fn scratch_vec4_count(self, fragment: Fragment) -> usize {
        let strip = self.subgroups.0 * fragment.size * (self.size.1 / 4 + 2);
        strip.max(self.workgroup_size(fragment))
    }

    pub(super) fn to_shape(self, fragment: Fragment) -> TileShape {
        TileShape {
            row_count: self.size.0,
            column_count: self.size.1,
            tile_k: self.tile_k / 4,
            workgroup_rows: self.subgroups.0,
            workgroup_columns: self.subgroups.1,
            scratch_vec4_count: self.scratch_vec4_count(fragment),
            description: self.to_string(),
            ..TileShape::default()
        }
    }

    /// Whether `cooperative.wgsl` can run on it.
    pub(super) fn supports_matmul(self, fragment: Fragment, limits: &wgpu::Limits) -> bool {
        let Self { size: (rows, columns), subgroups, tile_k } = self;
        let sizes = [rows, columns, tile_k, subgroups.0, subgroups.1];
        if !sizes.iter().all(|&size| is_power_of_two_up_to(size, 256)) {
            return false;
        }
        let workgroup_size = self.workgroup_size(fragment);
        // An operand's lines are padded by 8 elements, and may lie along either axis.
        let count_stage_bytes = |outer: usize| 2 * (outer * tile_k + 8 * outer.max(tile_k));
        let bytes = count_stage_bytes(rows)
            + count_stage_bytes(columns)
            + 16 * self.scratch_vec4_count(fragment);
        (rows / subgroups.0).min(columns / subgroups.1).min(tile_k) >= fragment.size
            && rows.max(columns).max(tile_k) <= 4 * workgroup_size
            && rows.min(columns) * tile_k >= 4 * workgroup_size
            && fits_limits(workgroup_size, bytes, limits)
    }

    /// An invocation's time for `k_length` vec4s, in the units of [`Tile::estimate_cost`].
    pub(super) fn estimate_cost(self, k_length: usize, fragment: Fragment) -> f64 {
        // Matrix units are about this many times as fast as f32 arithmetic.
        const SPEEDUP: f64 = 8.0;
        let (area, edge) = ((self.size.0 * self.size.1) as f64, (self.size.0 + self.size.1) as f64);
        let k = (4 * k_length).next_multiple_of(self.tile_k) as f64;
        let cost = k * (area / SPEEDUP + STORAGE_COST * edge / 8.0) + STORAGE_COST * area / 4.0;
        cost / self.workgroup_size(fragment) as f64
    }
}

/// As `128×64 on 2×2 subgroups, k 32`.
impl std::fmt::Display for CooperativeTile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { size, subgroups, tile_k } = self;
        write!(formatter, "{}×{} on ", size.0, size.1)?;
        write!(formatter, "{}×{} subgroups, k {tile_k}", subgroups.0, subgroups.1)
    }
}

/// How the fused kernel on cooperative matrices divides a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FusedTile {
    /// The rows that a workgroup processes at a time: a multiple of 16.
    pub row_count: usize,
    /// The subgroups in a workgroup, if they have 32 invocations or more: a power of two.
    pub subgroup_count: usize,
    /// The maximum workgroup count. Each workgroup stores one partial gradient.
    pub workgroup_count: usize,
}

impl FusedTile {
    /// A tile from its fields.
    pub const fn new(row_count: usize, subgroup_count: usize, workgroup_count: usize) -> Self {
        Self { row_count, subgroup_count, workgroup_count }
    }

    pub(super) fn is_valid(self) -> bool {
        (16..=256).contains(&self.row_count)
            && self.row_count.is_multiple_of(16)
            && is_power_of_two_up_to(self.subgroup_count, 32)
            && (1..=4096).contains(&self.workgroup_count)
    }
}

/// As `32 rows on 4 subgroups, up to 256 workgroups`.
impl std::fmt::Display for FusedTile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { row_count, subgroup_count, workgroup_count } = self;
        write!(formatter, "{row_count} rows on {subgroup_count} subgroups, ")?;
        write!(formatter, "up to {workgroup_count} workgroups")
    }
}
