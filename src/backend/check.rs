//! Comparing a GPU's first training step with the CPU's, since a driver may compile a kernel wrongly.
//!
//! The CPU computes the same batch's loss and gradient. The update is checked on the GPU's own
//! gradient, because Adam magnifies the rounding of a gradient that is nearly zero.

use rand::RngExt;

use super::Backend;
use super::cpu::Cpu;
use crate::Result;
use crate::network::random::{Purpose, generator};
use crate::network::{Architecture, Mlp, Parameters, State, Storage, clip_factor};
use crate::network::{Step, StepSettings, Work, distance, norm};
use crate::platform::{cores, pool};

/// A GPU's results for one step.
pub(super) struct StepResult {
    /// The sum over the batch.
    pub loss: f64,
    pub gradient: Parameters,
    pub weights: Parameters,
}

/// A step, and the state that it starts from.
pub(super) struct StepCheck<'a> {
    pub architecture: &'a Architecture,
    pub before: &'a State,
    pub settings: &'a StepSettings,
    pub storage: &'a Storage,
    pub step: Step<'a>,
    pub half: bool,
}

/// How many single rows, and how many pairs of perturbed steps, a doubtful result is measured against.
const SINGLE_ROWS: usize = 16;
const PERTURBATION_COUNT: u64 = 8;

impl StepCheck<'_> {
    /// Describes how `actual` differs from the CPU's result, if it does.
    pub fn find_mismatch(&self, actual: &StepResult) -> Result<Option<String>> {
        let mlp = Mlp::from_parts(self.architecture.clone(), self.before.parameters.clone());
        let mut cpu = Cpu::new(pool(cores())?, &mlp);
        let expected = self.compute_on_cpu(&mut cpu, self.settings, mlp.parameters().clone());
        let sizes: Vec<f64> = expected.iter().map(|part| norm(part)).collect();
        let whole = sizes[1..].iter().map(|size| size * size).sum::<f64>().sqrt();
        // A run that has blown up is reported as that, by the training loop.
        if !(0.0..1e15).contains(&(sizes[0] + whole)) {
            return Ok(None);
        }
        let (tolerance, rounding) = if self.half { (2e-2, 2e-3) } else { (1e-3, 1e-5) };
        let mut allowed: Vec<f64> =
            sizes.iter().map(|size| tolerance * (size + 0.01 * whole)).collect();
        let distances = |parts: &[Vec<f32>]| -> Vec<f64> {
            parts
                .iter()
                .zip(&expected)
                .map(|(actual, expected)| distance(actual, expected))
                .collect()
        };
        let errors = distances(&parts(actual.loss, &actual.gradient));
        let wrong =
            |allowed: &[f64]| errors.iter().zip(allowed).position(|(a, b)| a > b || a.is_nan());

        // Near a minimum, the rows' large terms cancel, and leave little but their rounding errors.
        // So before a result is called wrong, some single rows show how large those terms are.
        let row_count = self.step.rows.row_count();
        let normalizer =
            self.step.get_normalizer(&self.settings.objective(Work::Train), self.storage);
        let mut terms = vec![0.0; allowed.len()];
        let samples = self.step.rows.rebatch(1).step_by(row_count.div_ceil(SINGLE_ROWS));
        for rows in samples.take_while(|_| wrong(&allowed).is_some()) {
            let alone = Step { rows, normalizer: Some(normalizer * row_count as f64), ..self.step };
            let parts = Self { step: alone, ..*self }.compute_on_cpu(
                &mut cpu,
                self.settings,
                mlp.parameters().clone(),
            );
            terms.iter_mut().zip(parts).for_each(|(max, part)| *max = norm(&part).max(*max));
        }
        allowed
            .iter_mut()
            .zip(terms)
            .for_each(|(allowed, terms)| *allowed += f64::from(rounding) * terms);

        // Rounding may also switch a ReLU. So the CPU shows, too, how far its own result moves when
        // the network is perturbed by a few times the rounding error.
        let base = allowed.clone();
        for draw in 0..2 * PERTURBATION_COUNT {
            if wrong(&allowed).is_none() {
                break;
            }
            let (settings, parameters) = self.perturb(draw, rounding * (1 + draw / 4) as f32);
            let moved = distances(&self.compute_on_cpu(&mut cpu, &settings, parameters));
            for ((allowed, base), moved) in allowed.iter_mut().zip(&base).zip(moved) {
                *allowed = allowed.max(base + 2.0 * moved);
            }
        }
        Ok(match wrong(&allowed) {
            Some(0) => Some(format!("its loss is {:.6}, not {:.6}", actual.loss, expected[0][0])),
            Some(part) if part > 2 * self.architecture.layers().len() => Some(format!(
                "the gradient of the entries that it looks up is off by {:.1}%",
                100.0 * errors[part] / sizes[part]
            )),
            Some(part) => Some(format!(
                "the gradient of layer {}'s {} is off by {:.1}%",
                part.div_ceil(2),
                if part % 2 == 1 { "weights" } else { "bias" },
                100.0 * errors[part] / sizes[part]
            )),
            None => self.find_update_mismatch(actual),
        })
    }

    fn compute_on_cpu(
        &self,
        cpu: &mut Cpu,
        settings: &StepSettings,
        weights: Parameters,
    ) -> Vec<Vec<f32>> {
        cpu.set_state(&State { counters: self.before.counters, ..State::fresh(weights) });
        cpu.run(settings, Work::Differentiate, self.storage, &[self.step]);
        parts(cpu.totals().loss, &cpu.gradient())
    }

    /// Draws 2n and 2n + 1 push each parameter opposite ways.
    fn perturb(&self, draw: u64, size: f32) -> (StepSettings, Parameters) {
        let (mut settings, mut parameters) =
            (self.settings.clone(), self.before.parameters.clone());
        let mut random = generator(draw / 2, Purpose::Samples);
        let signed = if draw.is_multiple_of(2) { size } else { -size };
        for value in parameters.values_mut() {
            *value += signed * random.random_range(-2.0..2.0) * (value.abs() + 0.01);
        }
        // A confident classifier's gradient is smaller than the rounding of its probabilities.
        if settings.loss.is_cross_entropy() {
            settings.label_smoothing += 0.1 * f64::from(size);
        }
        (settings, parameters)
    }

    fn find_update_mismatch(&self, actual: &StepResult) -> Option<String> {
        let (options, State { parameters, moments, counters }) = (self.settings, self.before);
        let (before, gradient) = (parameters.values(), actual.gradient.values());
        let updates = options.updates(self.step.learning_rate, counters.updates + 1);
        let layers = parameters.layer_count();
        let factor =
            options.clip.map_or(1.0, |limit| clip_factor(limit, norm(&gradient[..layers]).powi(2)));
        let updated = |index: usize| {
            let mut moment_values =
                [0, 1].map(|n| moments.get(n).map_or(0.0, |moment| moment.values()[index]));
            let moment_values = &mut moment_values[..options.optimizer.moments()];
            match index >= layers && gradient[index] == 0.0 {
                true => before[index],
                false => updates[usize::from(index >= layers)].apply(
                    before[index],
                    gradient[index] * factor as f32,
                    moment_values,
                ),
            }
        };
        let expected: Vec<f32> = (0..before.len()).map(updated).collect();
        let (error, moved) =
            (distance(actual.weights.values(), &expected), distance(before, &expected));
        let right = error <= 1e-2 * moved + 1e-6 * norm(before) || !moved.is_finite();
        (!right).then(|| format!("the optimizer's update is off by {:.1}%", 100.0 * error / moved))
    }
}

/// What is compared: the loss, and then each tensor of the gradient.
fn parts(loss: f64, gradient: &Parameters) -> Vec<Vec<f32>> {
    [vec![loss as f32]].into_iter().chain(gradient.tensors().map(<[f32]>::to_vec)).collect()
}
