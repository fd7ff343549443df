//! The state of a network, or of an ensemble's members, in device memory. Every program for them
//! shares it. Each buffer holds the members consecutively.

use half::f16;

use super::Gpu;
use super::plan::{FragmentLayout, check_parameter_size};
use super::uniforms::Status;
use crate::backend::layout::Layout;
use crate::error::ensure;
use crate::network::{Mlp, Parameters, State, largest_magnitude};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct DeviceParameters {
    pub gpu: Gpu,
    pub layout: Layout,
    pub master_weights: wgpu::Buffer,
    /// In f16: a rounded copy of the layers, followed by any [`FragmentLayout`].
    pub half_weights: Option<wgpu::Buffer>,
    /// Allocated when a program first needs them.
    pub moments: Vec<wgpu::Buffer>,
    pub status: wgpu::Buffer,
    pub expected: ExpectedCounts,
}

/// The values of the device's counters after all submitted work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ExpectedCounts {
    /// Summed over the members.
    pub step_count: u32,
    /// Of each member.
    pub completion_count: u32,
}

impl ExpectedCounts {
    pub fn add_micro_batch(&mut self, step_count: u32) {
        self.step_count = self.step_count.wrapping_add(step_count);
        self.completion_count = self.completion_count.wrapping_add(1);
    }
}

impl DeviceParameters {
    pub async fn new(gpu: &Gpu, mlps: &[&Mlp]) -> Result<Self> {
        let (mut gpu, member_count) = (gpu.clone(), mlps.len());
        gpu.capabilities.member_count = member_count;
        let layout = Layout::for_gpu(mlps[0].architecture());
        check_parameter_size(&layout, &gpu.capabilities)?;
        let half_count = FragmentLayout::new(&layout, &gpu.capabilities)
            .map_or(layout.layer_count(), |fragments| fragments.total_count);
        let created = gpu.catch_errors(|| Self {
            master_weights: gpu.create_storage("weights", 4 * member_count * layout.count()),
            half_weights: (gpu.capabilities.half)
                .then(|| gpu.create_storage("f16 weights", 2 * member_count * half_count)),
            moments: Vec::new(),
            status: gpu.create_storage("status", member_count * size_of::<Status>()),
            expected: ExpectedCounts::default(),
            gpu: gpu.clone(),
            layout,
        });
        let mut parameters = created.await?;
        let states = Vec::from_iter(mlps.iter().map(|mlp| State::fresh(mlp.parameters().clone())));
        parameters.set_states(&states).await?;
        Ok(parameters)
    }

    /// The same weights, with separate moments and counters.
    pub async fn with_new_optimizer(&self) -> Result<Self> {
        let size = self.status.size() as usize;
        let status = self.gpu.catch_errors(|| self.gpu.create_storage("status", size)).await?;
        Ok(Self { moments: Vec::new(), status, ..self.clone() })
    }

    pub fn member_count(&self) -> usize {
        self.gpu.capabilities.member_count
    }

    pub fn is_half(&self) -> bool {
        self.half_weights.is_some()
    }

    /// Every buffer that a training step modifies, starting with the master weights.
    pub fn iter_buffers(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        let buffers = [&self.master_weights, &self.status].into_iter();
        buffers.chain(&self.half_weights).chain(&self.moments)
    }

    pub async fn allocate_moments(&mut self, count: usize) -> Result<()> {
        let (gpu, size) = (&self.gpu, self.master_weights.size() as usize);
        while self.moments.len() < count {
            self.moments.push(gpu.catch_errors(|| gpu.create_storage("moments", size)).await?);
        }
        Ok(())
    }

    pub async fn set_states(&mut self, states: &[State]) -> Result<()> {
        let layout = &self.layout;
        let packed = Vec::from_iter(states.iter().flat_map(|state| layout.pack(&state.parameters)));
        if let Some(half_weights) = &self.half_weights {
            let max_weight = largest_magnitude(&packed);
            ensure!(
                max_weight <= f16::MAX.to_f32(),
                Data,
                "the weights reach {max_weight}, and f16 ends at 65504\n  use f32"
            );
            let fragments = FragmentLayout::new(layout, &self.gpu.capabilities);
            let rounded = packed.chunks(layout.count()).flat_map(|member| {
                let layers = member[..layout.layer_count()].iter();
                let mut values = Vec::from_iter(layers.map(|&value| f16::from_f32(value)));
                fragments.iter().for_each(|fragments| fragments.append_to(&mut values, layout));
                values
            });
            let rounded = Vec::from_iter(rounded);
            self.gpu.upload(half_weights, bytemuck::cast_slice(&rounded)).await?;
        }
        self.gpu.upload(&self.master_weights, bytemuck::cast_slice(&packed)).await?;
        self.set_optimizer_states(states).await
    }

    /// Sets everything except the weights. Moments that a state lacks become zero.
    pub async fn set_optimizer_states(&mut self, states: &[State]) -> Result<()> {
        let moment_count = states.iter().map(|state| state.moments.len()).max().unwrap_or(0);
        self.allocate_moments(moment_count).await?;
        let (gpu, layout) = (&self.gpu, &self.layout);
        gpu.submit(|encoder| {
            self.moments.iter().for_each(|moment| encoder.clear_buffer(moment, 0, None))
        })
        .await?;
        for (index, buffer) in self.moments[..moment_count].iter().enumerate() {
            let packed = Vec::from_iter(states.iter().flat_map(|state| {
                let moment = state.moments.get(index);
                moment.map_or_else(|| vec![0.0; layout.count()], |moment| layout.pack(moment))
            }));
            gpu.upload(buffer, bytemuck::cast_slice(&packed)).await?;
        }
        let statuses = Vec::from_iter(
            states.iter().map(|state| Status { counters: state.counters, ..Default::default() }),
        );
        self.expected = ExpectedCounts { step_count: sum_steps(&statuses), completion_count: 0 };
        gpu.upload(&self.status, bytemuck::cast_slice(&statuses)).await
    }

    /// Waits for the device, and reads a buffer that has the layout of the master weights.
    pub async fn read_parameters(&self, buffer: &wgpu::Buffer) -> Result<Vec<Parameters>> {
        let packed = self.gpu.read(buffer, self.member_count() * self.layout.count()).await?;
        Ok(packed.chunks(self.layout.count()).map(|member| self.layout.unpack(member)).collect())
    }

    /// Waits for the device, and reads everything that a step changes.
    pub async fn read_states(&self) -> Result<Vec<State>> {
        let weights = self.read_parameters(&self.master_weights).await?;
        let mut states = Vec::from_iter(weights.into_iter().map(State::fresh));
        for buffer in &self.moments {
            for (state, moment) in states.iter_mut().zip(self.read_parameters(buffer).await?) {
                state.moments.push(moment);
            }
        }
        let statuses = self.gpu.read::<Status>(&self.status, self.member_count()).await?;
        for (state, status) in states.iter_mut().zip(statuses) {
            state.counters = status.counters;
        }
        Ok(states)
    }

    /// Waits for the device, and reads and checks each member's status.
    pub async fn read_statuses(&self) -> Result<Vec<Status>> {
        let statuses = self.gpu.read(&self.status, self.member_count()).await?;
        self.check_statuses(&statuses, self.expected, false).await.map(|()| statuses)
    }

    /// Returns an error if the counters in `statuses` differ from `expected` or, unless
    /// `allows_range_error`, if an f16 range error is set. It clears any range error on the device.
    pub async fn check_statuses(
        &self,
        statuses: &[Status],
        expected: ExpectedCounts,
        allows_range_error: bool,
    ) -> Result<()> {
        // Some drivers abort long work without an error, which only these counters reveal.
        if sum_steps(statuses) != expected.step_count
            || statuses.iter().any(|status| status.completion_count != expected.completion_count)
        {
            return Err(Error::lost("it completed fewer steps than were submitted"));
        }
        if statuses.iter().any(Status::has_range_error) {
            self.gpu.submit(|encoder| self.clear_overflow_flags(encoder)).await?;
            ensure!(
                allows_range_error,
                Data,
                "the network's values pass 65504, where f16 ends\n  scale the inputs down, lower \
                 the learning rate, or use f32"
            );
        }
        Ok(())
    }

    pub fn clear_overflow_flags(&self, encoder: &mut wgpu::CommandEncoder) {
        for member in 0..self.member_count() {
            let offset =
                member * size_of::<Status>() + std::mem::offset_of!(Status, overflow_flags);
            encoder.clear_buffer(&self.status, offset as u64, Some(4));
        }
    }
}

fn sum_steps(statuses: &[Status]) -> u32 {
    statuses.iter().fold(0, |sum, status| sum.wrapping_add(status.counters.steps))
}
