//! The changes to a tuning that the search tries.

use crate::gpu::{CooperativeTile, FusedTile, Tile, Tuning};

#[derive(Clone, Copy, Debug)]
pub(super) enum List {
    Layered,
    Gradient,
    Fused,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    /// Start again from the software adapters' row: some "GPUs" are processors in disguise.
    Software,
    /// Multiply the invocations that fill the device by 2ⁿ.
    Invocations(i32),
    FusedWeights(usize),
    /// Make this the list's only tile, add it to the list, or take out the list's nth.
    Only(List, Tile),
    Add(List, Tile),
    Remove(List, usize),
    NoCooperative,
    /// Make this the only tile of the cooperative matmul, or add it to the list.
    OnlyCooperative(CooperativeTile),
    AddCooperative(CooperativeTile),
    NoCooperativeFused,
    RemoveCooperativeFused(usize),
    /// Put this tile of the fused cooperative kernel first, for large batches, or last, for small
    /// ones. Its workgroups get as many subgroups in total as those of the tile that was there.
    PrependCooperativeFused(FusedShape),
    AppendCooperativeFused(FusedShape),
    /// Multiply the workgroup counts of that kernel by this factor.
    ScaleWorkgroups(f64),
}

/// The row count and the subgroup count of a [`FusedTile`].
type FusedShape = (usize, usize);

const COOPERATIVE_FUSED: [FusedShape; 8] =
    [(32, 8), (48, 4), (64, 8), (32, 4), (16, 4), (16, 8), (32, 16), (16, 16)];

const COOPERATIVE: [CooperativeTile; 9] = [
    CooperativeTile::new((128, 128), (2, 4), 32),
    CooperativeTile::new((128, 64), (2, 2), 32),
    CooperativeTile::new((128, 64), (4, 2), 64),
    CooperativeTile::new((64, 128), (2, 4), 64),
    CooperativeTile::new((64, 64), (2, 2), 64),
    CooperativeTile::new((64, 64), (2, 2), 32),
    CooperativeTile::new((128, 128), (2, 2), 32),
    CooperativeTile::new((32, 64), (2, 2), 64),
    CooperativeTile::new((32, 32), (2, 2), 128),
];

const MATMULS: [Tile; 13] = [
    Tile::new((2, 2), (8, 8), 2),
    Tile::new((2, 1), (8, 16), 4),
    Tile::new((1, 1), (8, 8), 4),
    Tile::new((2, 2), (16, 16), 4),
    Tile::new((2, 2), (16, 8), 2),
    Tile::new((1, 1), (8, 16), 8).split(2),
    Tile::new((1, 1), (4, 8), 16).split(8),
    Tile::new((2, 2), (8, 8), 4).split(4),
    Tile::new((2, 1), (4, 16), 0),
    Tile::new((1, 1), (4, 16), 0),
    Tile::new((4, 1), (1, 16), 0),
    Tile::new((2, 2), (1, 8), 0),
    Tile::new((2, 2), (1, 32), 0),
];

const FUSED: [Tile; 7] = [
    Tile::new((2, 1), (4, 16), 0),
    Tile::new((1, 1), (2, 32), 0).split(4),
    Tile::new((2, 2), (8, 8), 0),
    Tile::new((1, 1), (1, 32), 0).split(2),
    Tile::new((1, 1), (8, 16), 0),
    Tile::new((4, 1), (1, 16), 0),
    Tile::new((2, 1), (1, 64), 0),
];

impl Change {
    /// The changes that affect only cooperative matrices, in the order of [`Self::list_general`].
    pub fn list_cooperative() -> Vec<Self> {
        let scalings = [2.0, 0.5, 1.5, 0.75].map(Self::ScaleWorkgroups);
        let mut all = vec![Self::NoCooperativeFused, Self::NoCooperative];
        all.extend(scalings);
        for (index, &tile) in COOPERATIVE.iter().enumerate() {
            all.extend([Self::AddCooperative(tile), Self::OnlyCooperative(tile)]);
            if let Some(&shape) = COOPERATIVE_FUSED.get(index) {
                all.extend([
                    Self::PrependCooperativeFused(shape),
                    Self::AppendCooperativeFused(shape),
                ]);
            }
        }
        all.extend((0..3).rev().map(Self::RemoveCooperativeFused).chain(scalings));
        all
    }

    /// The other changes, those likeliest to help first, since time may run out.
    pub fn list_general() -> Vec<Self> {
        let mut all = vec![Self::Software];
        all.extend([1, -1, 2, -2, -4].map(Self::Invocations));
        all.extend([0, 1 << 12, 1 << 14, 1 << 16, 1 << 18].map(Self::FusedWeights));
        for (index, &tile) in MATMULS.iter().enumerate() {
            let fused = FUSED.get(index).map(|&tile| (List::Fused, tile));
            for (list, tile) in
                [(List::Layered, tile), (List::Gradient, tile)].into_iter().chain(fused)
            {
                all.extend([
                    Self::Add(list, tile),
                    Self::Only(list, tile),
                    Self::Remove(list, index),
                ]);
            }
        }
        all.extend([1, -1].map(Self::Invocations));
        all
    }

    pub fn apply(self, tuning: &Tuning) -> Tuning {
        let mut changed = tuning.clone();
        match self {
            Self::Software => changed = Tuning::software(),
            Self::Invocations(power) => {
                changed.invocations =
                    (tuning.invocations as f64 * 2f64.powi(power)).ceil() as usize;
            }
            Self::FusedWeights(count) => changed.fused_weights = count,
            Self::Only(list, tile) => *list.of(&mut changed) = vec![tile],
            Self::Add(list, tile) if list.of(&mut changed).contains(&tile) => {}
            Self::Add(list, tile) => list.of(&mut changed).push(tile),
            Self::Remove(list, index) if index < list.of(&mut changed).len() => {
                list.of(&mut changed).remove(index);
            }
            Self::Remove(..) => {}
            Self::NoCooperative => changed.cooperative = false,
            Self::OnlyCooperative(tile) => changed.cooperative_tiles = vec![tile],
            Self::AddCooperative(tile) if tuning.cooperative_tiles.contains(&tile) => {}
            Self::AddCooperative(tile) => changed.cooperative_tiles.push(tile),
            Self::NoCooperativeFused => changed.cooperative_fused.clear(),
            Self::RemoveCooperativeFused(index) if index < tuning.cooperative_fused.len() => {
                changed.cooperative_fused.remove(index);
            }
            Self::RemoveCooperativeFused(_) => {}
            Self::PrependCooperativeFused(shape) => {
                changed
                    .cooperative_fused
                    .insert(0, resize_tile(tuning.cooperative_fused.first(), shape, tuning));
            }
            Self::AppendCooperativeFused(shape) => {
                changed.cooperative_fused.push(resize_tile(
                    tuning.cooperative_fused.last(),
                    shape,
                    tuning,
                ));
            }
            Self::ScaleWorkgroups(factor) => {
                changed.cooperative_fused.iter_mut().for_each(|tile| {
                    tile.workgroup_count = (tile.workgroup_count as f64 * factor).ceil() as usize;
                })
            }
        }
        changed
    }
}

/// A tile of this shape, with as many subgroups in total as `tile` or, without one, as fill the device.
fn resize_tile(
    tile: Option<&FusedTile>,
    (row_count, subgroup_count): FusedShape,
    tuning: &Tuning,
) -> FusedTile {
    let total =
        tile.map_or(tuning.invocations / 32, |tile| tile.subgroup_count * tile.workgroup_count);
    FusedTile::new(row_count, subgroup_count, (total / subgroup_count).max(1))
}

impl List {
    fn of(self, tuning: &mut Tuning) -> &mut Vec<Tile> {
        match self {
            Self::Layered => &mut tuning.layered,
            Self::Gradient => &mut tuning.gradient,
            Self::Fused => &mut tuning.fused,
        }
    }
}

/// A tuning for each tile that is built in or that the search may try, in which that tile is the
/// only one that its kernel can take.
#[cfg(test)]
pub(crate) fn one_tile_tunings() -> Vec<Tuning> {
    let (hardware, software) = (Tuning::hardware(), Tuning::software());
    let matmuls = [&hardware.layered, &software.layered, &MATMULS[..]].concat();
    let fused = [&hardware.fused, &software.fused, &FUSED[..]].concat();
    let layered = |tile| Tuning {
        layered: vec![tile],
        gradient: vec![tile],
        fused: Vec::new(),
        ..hardware.clone()
    };
    let fuse = |tile| Tuning { fused: vec![tile], ..software.clone() };
    matmuls.into_iter().map(layered).chain(fused.into_iter().map(fuse)).collect()
}

/// The same for the kernels on cooperative matrices.
#[cfg(test)]
pub(crate) fn list_cooperative_tunings() -> Vec<Tuning> {
    let base = Tuning { fused: Vec::new(), cooperative_fused: Vec::new(), ..Tuning::hardware() };
    let matmuls = base
        .cooperative_tiles
        .iter()
        .chain(COOPERATIVE.iter().filter(|tile| !base.cooperative_tiles.contains(tile)))
        .map(|&tile| Change::OnlyCooperative(tile));
    let changes = matmuls.chain(COOPERATIVE_FUSED.map(Change::AppendCooperativeFused));
    changes.map(|change| change.apply(&base)).collect()
}
