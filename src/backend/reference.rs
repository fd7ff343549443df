//! The oracle: one row at a time, in f64, in loops that read like the formulas. It is never tuned.
//!
//! ```text
//! forward    z = W·a + b         a′ = σ(z)·mask
//! backward   δ = ∂a′·σ′(z)·mask  ∂W += δ·aᵀ      ∂b += δ      ∂a = Wᵀ·δ
//! ```
//!
//! Between steps the weights are f32, as on every backend, so that a checkpoint holds them exactly.

use super::Backend;
use crate::network::dropout::{self, Dropout};
use crate::network::{
    Architecture, Corner, Lookup, Mlp, Parameters, RowTarget, State, Storage, clip_factor,
    frequency,
};
use crate::network::{Step, StepSettings, Totals, Work};

pub(crate) struct Reference {
    architecture: Architecture,
    lookup: Lookup,
    state: State,
    best_weights: Option<Parameters>,
    gradient: Vec<f64>,
    input_gradients: Vec<f32>,
    totals: Totals,
}

/// One row's way through the network.
struct Path {
    /// a, for each layer.
    values: Vec<Vec<f64>>,
    /// σ′(z)·mask, for each layer.
    derivatives: Vec<Vec<f64>>,
}

impl Reference {
    pub fn new(mlp: &Mlp) -> Self {
        Self {
            architecture: mlp.architecture().clone(),
            state: State::fresh(mlp.parameters().clone()),
            lookup: mlp.architecture().lookup(),
            best_weights: None,
            gradient: Vec::new(),
            input_gradients: Vec::new(),
            totals: Totals::default(),
        }
    }

    /// `mask(layer, unit)` is what dropout multiplies a unit by.
    fn forward(&self, input: &[f32], mask: impl Fn(usize, usize) -> f64) -> Path {
        let mut features = vec![0.0; self.architecture.width(0)];
        self.lookup.each_corner(input, |corner: Corner<'_, f64>| {
            for n in 0..self.lookup.features {
                let entry = f64::from(self.state.parameters.lookup()[corner.parameter + n]);
                features[corner.feature + n] += corner.weight(None) * entry;
            }
        });
        frequency::encode(&input[self.lookup.inputs()..], &mut features[self.lookup.width()..]);
        let mut path = Path { values: vec![features], derivatives: Vec::new() };
        for (index, spec) in self.architecture.layers().iter().enumerate() {
            let (weights, bias) =
                (self.state.parameters.weights(index), self.state.parameters.bias(index));
            let a = &path.values[index];
            let unit = |unit: usize| {
                let row = &weights[unit * a.len()..][..a.len()];
                let z: f64 = row.iter().zip(a).map(|(&w, a)| f64::from(w) * a).sum();
                let (value, derivative) =
                    spec.activation.value_and_derivative(z + f64::from(bias[unit]));
                (value * mask(index + 1, unit), derivative * mask(index + 1, unit))
            };
            let (values, derivatives) = (0..spec.width).map(unit).unzip();
            path.values.push(values);
            path.derivatives.push(derivatives);
        }
        path
    }

    /// Adds one row's gradient, given the derivative of the loss by its outputs. Returns that by
    /// the first layer's inputs.
    fn backward(&mut self, input: &[f32], path: &Path, mut by_output: Vec<f64>) -> Vec<f64> {
        for index in (0..path.derivatives.len()).rev() {
            let (weights, bias) = self.state.parameters.ranges(index);
            let a = &path.values[index];
            let mut by_input = vec![0.0; a.len()];
            for (unit, derivative) in path.derivatives[index].iter().enumerate() {
                let delta = by_output[unit] * derivative;
                self.gradient[bias.start + unit] += delta;
                for input in 0..a.len() {
                    let at = weights.start + unit * a.len() + input;
                    self.gradient[at] += delta * a[input];
                    by_input[input] += delta * f64::from(self.state.parameters.values()[at]);
                }
            }
            by_output = by_input;
        }
        let entries = &mut self.gradient[self.state.parameters.layer_count()..];
        self.lookup.each_corner(input, |corner: Corner<'_, f64>| {
            for n in 0..self.lookup.features {
                entries[corner.parameter + n] +=
                    corner.weight(None) * by_output[corner.feature + n];
            }
        });
        by_output
    }

    fn step(&mut self, settings: &StepSettings, work: Work, rows: &Storage, step: &Step<'_>) {
        let objective = settings.objective(work);
        let (dropouts, key) = (settings.dropouts(&self.architecture), dropout::key(step.seed));
        let steps = self.state.counters.steps;
        self.gradient = vec![0.0; self.architecture.parameter_count()];
        self.input_gradients.clear();
        let normalizer = step.get_normalizer(&objective, rows);
        for (position, row) in step.rows.to_indices().into_iter().enumerate() {
            let row = row as usize;
            let input = rows.inputs.row(row);
            let path = self.forward(input, |layer, unit| match work {
                Work::Evaluate => 1.0,
                _ => dropouts[layer]
                    .factor(Dropout::row_key(key, steps, layer, position), unit as u32)
                    .into(),
            });
            let outputs = &path.values[path.derivatives.len()];
            let (target, weight) = (rows.target(row), f64::from(rows.weight(row)));
            let (mut scratch, mut by_output) = (outputs.clone(), outputs.clone());
            let scale = weight * normalizer;
            self.totals.loss +=
                weight * objective.row(outputs, target, scale, &mut scratch, &mut by_output);
            let rounded: Vec<f32> = outputs.iter().map(|&output| output as f32).collect();
            let right = matches!(target, RowTarget::Class(class) if class == settings.loss.class_of(&rounded));
            self.totals.correct += f64::from(right);
            if work == Work::Evaluate {
                continue;
            }
            let by_feature = self.backward(input, &path, by_output);
            if work == Work::InputGradients {
                let (entries, mut by_input) =
                    (self.state.parameters.lookup(), vec![0.0; input.len()]);
                self.lookup.input_gradient(entries, input, &by_feature, &mut by_input);
                self.input_gradients.extend(by_input.iter().map(|&it| it as f32));
            }
        }
        for layer in 0..self.architecture.layers().len() {
            for at in self.state.parameters.ranges(layer).0 {
                self.gradient[at] += settings.l2 * f64::from(self.state.parameters.values()[at]);
            }
        }
        if work == Work::Train {
            self.update(settings, step.learning_rate);
        }
    }

    fn update(&mut self, settings: &StepSettings, rate: f64) {
        let State { parameters, moments, counters } = &mut self.state;
        moments.resize(settings.optimizer.moments(), Parameters::zeros(&self.architecture));
        counters.steps += 1;
        counters.updates += 1;
        let (updates, layers) =
            (settings.updates::<f64>(rate, counters.updates), parameters.layer_count());
        let squared_norm = self.gradient[..layers].iter().map(|gradient| gradient * gradient).sum();
        let factor = settings.clip.map_or(1.0, |limit| clip_factor(limit, squared_norm));
        for (at, weight) in parameters.values_mut().iter_mut().enumerate() {
            // An entry that no row has used stays as it is, and so do its running averages.
            if at >= layers && self.gradient[at] == 0.0 {
                continue;
            }
            let update = updates[usize::from(at >= layers)];
            let mut own: Vec<f64> =
                moments.iter().map(|moment| moment.values()[at].into()).collect();
            *weight = update.apply((*weight).into(), self.gradient[at] * factor, &mut own) as f32;
            for (moment, value) in moments.iter_mut().zip(own) {
                moment.values_mut()[at] = value as f32;
            }
        }
    }
}

impl Backend for Reference {
    fn run(&mut self, settings: &StepSettings, work: Work, rows: &Storage, steps: &[Step<'_>]) {
        steps.iter().for_each(|step| self.step(settings, work, rows, step));
    }

    fn totals(&mut self) -> Totals {
        std::mem::take(&mut self.totals)
    }

    fn gradient(&mut self) -> Parameters {
        let mut gradient = Parameters::zeros(&self.architecture);
        round_into(gradient.values_mut(), &self.gradient);
        gradient
    }

    fn input_gradients(&mut self) -> Vec<f32> {
        std::mem::take(&mut self.input_gradients)
    }

    fn predict(&mut self, inputs: &[f32], outputs: &mut [f32]) {
        let rows = inputs.chunks(self.architecture.inputs());
        for (input, output) in rows.zip(outputs.chunks_mut(self.architecture.outputs())) {
            let path = self.forward(input, |_, _| 1.0);
            round_into(output, &path.values[path.derivatives.len()]);
        }
    }

    fn parameters(&mut self) -> Parameters {
        self.state.parameters.clone()
    }

    fn save_best_weights(&mut self) {
        self.best_weights = Some(self.state.parameters.clone());
    }

    fn get_best_weights(&self) -> Parameters {
        self.best_weights.as_ref().unwrap_or(&self.state.parameters).clone()
    }

    fn state(&mut self) -> State {
        self.state.clone()
    }

    fn set_state(&mut self, state: &State) {
        self.state = state.clone();
    }
}

fn round_into(rounded: &mut [f32], exact: &[f64]) {
    rounded.iter_mut().zip(exact).for_each(|(rounded, &exact)| *rounded = exact as f32);
}
