//! Everything that a training step changes.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::Parameters;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Pod, Zeroable)]
pub(crate) struct Counters {
    /// Steps taken, which picks the dropout masks.
    pub steps: u32,
    /// Steps that moved the weights. In f16, a step whose gradient overflows does not.
    pub updates: u32,
    /// In f16, how often the loss scale has doubled, less how often it has halved.
    pub scale_exponent: i32,
    /// In f16, steps since the loss scale last changed.
    pub steady_steps: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct State {
    pub parameters: Parameters,
    /// The optimizer's running averages. None at all stands for zeros.
    pub moments: Vec<Parameters>,
    pub counters: Counters,
}

impl State {
    pub fn fresh(parameters: Parameters) -> Self {
        Self { parameters, moments: Vec::new(), counters: Counters::default() }
    }
}
