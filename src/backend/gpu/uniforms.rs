//! The host's side of the structs in `shaders/bindings.wgsl`, which documents their fields.

use bytemuck::{Pod, Zeroable};

use crate::network::{Counters, dropout};

/// In a buffer, a [`MemberStep`] for each member follows it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct MicroBatch {
    pub row_count: u32,
    pub padded_row_count: u32,
    pub position: u32,
    padding: u32,
}

impl MicroBatch {
    pub fn new(position: usize, row_count: usize) -> Self {
        let (position, row_count) = (position as u32, row_count as u32);
        Self { row_count, padded_row_count: row_count.next_multiple_of(4), position, padding: 0 }
    }

    /// Appends it to the contents of a uniform buffer, up to the next aligned offset.
    pub fn append_to(&self, bytes: &mut Vec<u8>, members: impl Iterator<Item = MemberStep>) {
        bytes.extend(bytemuck::bytes_of(self));
        members.for_each(|member| bytes.extend(bytemuck::bytes_of(&member)));
        bytes.resize(bytes.len().next_multiple_of(UNIFORM_ALIGNMENT), 0);
    }

    /// Its bytes, for one network whose rows are not permuted.
    pub fn to_bytes(self, step: MemberStep) -> Vec<u8> {
        let step = MemberStep { first_row: self.position, row_count: self.row_count, ..step };
        let mut bytes = Vec::new();
        self.append_to(&mut bytes, [step].into_iter());
        bytes
    }

    pub fn get_stride(member_count: usize) -> usize {
        (size_of::<Self>() + member_count * size_of::<MemberStep>())
            .next_multiple_of(UNIFORM_ALIGNMENT)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct MemberStep {
    pub first_row: u32,
    pub row_count: u32,
    pub normalizer: f32,
    pub learning_rate: f32,
    pub dropout_key: u32,
    pub is_idle: u32,
    pub padding: [u32; 2],
}

impl MemberStep {
    /// Without a `normalizer`, the kernels read it from the order.
    pub fn new(normalizer: Option<f64>, learning_rate: f64, seed: u64) -> Self {
        Self {
            normalizer: normalizer.unwrap_or(-1.0) as f32,
            learning_rate: learning_rate as f32,
            dropout_key: dropout::key(seed),
            ..Self::default()
        }
    }
}

/// The largest offset alignment that a device may require of a uniform binding.
pub(super) const UNIFORM_ALIGNMENT: usize = 256;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Layer {
    pub width: u32,
    pub vec4_count: u32,
    pub weights_offset: u32,
    pub bias_offset: u32,
    pub fragments_offset: u32,
    pub values_offset: u32,
    pub derivatives_offset: u32,
    pub deltas_offset: u32,
    pub activation: u32,
    pub derivative_source: u32,
    pub dropout_threshold: u32,
    pub dropout_scale: f32,
    pub gradient_tile_end: u32,
    pub padding: [u32; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct NetworkHeader {
    pub depth: u32,
    pub split_count: u32,
    pub parameter_vec4_count: u32,
    pub weight_vec4_count: u32,
    pub entry_vec4_count: u32,
    pub target_scale: f32,
    pub target_offset: f32,
    pub l2: f32,
    pub max_gradient_norm: f32,
    pub weight_decay: f32,
    pub epsilon: f32,
    pub base_loss_scale: f32,
    pub one_minus_beta: [f32; 2],
    pub log_beta: [f32; 2],
    pub lookup_rate: f32,
    pub lookup_decay: f32,
    pub padding: [u32; 2],
}

/// The `network` uniform.
#[derive(Clone, Debug)]
pub(super) struct Network {
    pub header: NetworkHeader,
    pub layers: Vec<Layer>,
}

impl Network {
    pub fn to_bytes(&self) -> Vec<u8> {
        [bytemuck::bytes_of(&self.header), bytemuck::cast_slice(&self.layers)].concat()
    }
}

/// The `entry_gradients` buffer starts with one for each member.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(super) struct FixedPoint {
    pub max_workgroup_sum: u32,
    pub workgroup_count: u32,
    pub shift: i32,
    pub unit: f32,
}

/// The `status` buffer holds one for each member.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct Status {
    pub counters: Counters,
    pub snapshot: Counters,
    pub clip_factor: f32,
    pub overflow_flags: u32,
    pub completion_count: u32,
}

impl Status {
    /// Whether a value or a weight has left the range of f16.
    pub fn has_range_error(&self) -> bool {
        self.overflow_flags & 4 != 0
    }

    /// Whether a gradient has overflowed, in a pass that no optimizer step has followed.
    pub fn has_gradient_overflow(&self) -> bool {
        self.overflow_flags & (1 << (self.counters.steps % 2)) != 0
    }

    /// Whether the loss scale is at the minimum that `optimizer.wgsl` allows.
    pub fn has_min_loss_scale(&self) -> bool {
        self.counters.scale_exponent <= -60
    }
}
