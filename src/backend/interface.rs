//! What the reference and the CPU do.

use crate::network::{Parameters, State, Step, StepSettings, Storage, Totals, Work};

/// One network on the host. Calls are whole jobs, never single operations, so that each backend is
/// free to fuse. Callers have checked every shape and label. The GPU's driver has the same calls,
/// for many networks at once.
pub(crate) trait Backend {
    /// Runs the steps in order.
    fn run(&mut self, settings: &StepSettings, work: Work, rows: &Storage, steps: &[Step<'_>]);

    /// The sums of the steps run since the last call.
    fn totals(&mut self) -> Totals;

    /// The gradient of the last [`Work::Differentiate`] step, with the L2 penalty and unclipped.
    fn gradient(&mut self) -> Parameters;

    /// The derivative by each input of each row of the last [`Work::InputGradients`] step.
    fn input_gradients(&mut self) -> Vec<f32>;

    fn predict(&mut self, inputs: &[f32], outputs: &mut [f32]);

    fn parameters(&mut self) -> Parameters;

    /// Copies the current weights, for [`Self::get_best_weights`].
    fn save_best_weights(&mut self);

    /// The weights last saved or, if there are none, the current ones.
    fn get_best_weights(&self) -> Parameters;

    fn state(&mut self) -> State;

    fn set_state(&mut self, state: &State);
}
