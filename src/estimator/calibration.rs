//! Making a classifier's probabilities true, from rows that it was not trained on.
//!
//! Logits z become a·z + b, with one factor a and a shift b for each class. That is linear, so it is
//! folded into the last layer.

use crate::Result;
use crate::backend::Device;
use crate::network::{Dataset, Matrix, Mlp, RowTarget};
use crate::train::Predictor;

/// The most logits that one member contributes.
const MOST_LOGITS: usize = 100_000;
/// How many rows' worth of belief there is that the logits are right as they are.
const PRIOR: f64 = 2.0;

/// Logits for some rows, with each row's class and weight.
struct Evidence(Matrix, Vec<(usize, f64)>);

impl Evidence {
    async fn new(members: &[&Mlp], data: &Dataset, device: &Device) -> Result<Self> {
        let sample = data.sample((MOST_LOGITS / members[0].architecture().outputs()).max(200));
        let rows = || sample.order.iter().map(|&row| row as usize);
        let weight = |row: usize| f64::from(data.storage.weight(row));
        let mean_weight = (rows().map(weight).sum::<f64>() / sample.rows() as f64).max(1e-300);
        let classes = rows().filter_map(|row| match data.storage.target(row) {
            RowTarget::Class(class) => Some((class, weight(row) / mean_weight)),
            _ => None,
        });
        let (classes, mut predictor) =
            (classes.collect(), Predictor::ensemble_async(device, members).await?);
        Ok(Self(predictor.predict_rows_async(&sample).await?, classes))
    }

    fn rows(&self) -> impl Iterator<Item = (&[f32], (usize, f64))> {
        self.0.iter().zip(self.1.iter().copied())
    }
}

/// Calibrates a single network on its validation rows, or each of several members on those of the
/// others, so that its own stay unseen.
pub(super) async fn calibrate(
    members: &mut [Mlp],
    validation: &[Dataset],
    device: &Device,
) -> Result<()> {
    let mut evidence = Vec::new();
    for (mlp, data) in members.iter().zip(validation) {
        evidence.push(Evidence::new(&[mlp], data, device).await?);
    }
    for (index, mlp) in members.iter_mut().enumerate() {
        let others = evidence.iter().enumerate().filter(|it| it.0 != index || evidence.len() == 1);
        let rows: Vec<_> = others.flat_map(|(_, it)| it.rows()).collect();
        adjust(mlp, &fit(&rows, mlp.architecture().outputs(), true));
    }
    Ok(())
}

/// Where members disagree, the mean of their logits gives a rare class less than each of them does.
/// This shifts them all, until each class's probabilities add up to its rows in `train`.
pub(super) async fn match_class_shares(
    members: &mut [Mlp],
    train: &Dataset,
    device: &Device,
) -> Result<()> {
    let evidence = Evidence::new(&Vec::from_iter(&*members), train, device).await?;
    let change = fit(&Vec::from_iter(evidence.rows()), evidence.0.columns(), false);
    members.iter_mut().for_each(|mlp| adjust(mlp, &change));
    Ok(())
}

fn adjust(mlp: &mut Mlp, (factor, shifts): &(f64, Vec<f64>)) {
    let (last, parameters) = (mlp.architecture().layers().len() - 1, mlp.parameters_mut());
    parameters.weights_mut(last).iter_mut().for_each(|weight| *weight *= *factor as f32);
    for (bias, shift) in parameters.bias_mut(last).iter_mut().zip(shifts) {
        *bias = (factor * f64::from(*bias) + shift) as f32;
    }
}

/// The factor and the shifts with the lowest cross-entropy, by damped Newton steps on each alone.
/// Unless it `scales`, the factor stays 1.
fn fit(rows: &[(&[f32], (usize, f64))], classes: usize, scales: bool) -> (f64, Vec<f64>) {
    // The factor acts around each class's mean logit, which keeps it apart from the shifts.
    let mut means = vec![0.0; classes];
    for (logits, _) in rows {
        means
            .iter_mut()
            .zip(*logits)
            .for_each(|(mean, &it)| *mean += f64::from(it) / rows.len() as f64);
    }
    let (mut factor, mut shifts, mut shares) = (1.0, vec![0.0; classes], vec![0.0; classes]);
    for _ in 0..30 {
        // The first and the second derivative of the loss by each.
        let mut by_factor = (PRIOR * (factor - 1.0), PRIOR);
        let mut by_shift: Vec<_> = shifts.iter().map(|shift| (PRIOR * shift, PRIOR)).collect();
        for &(logits, (class, weight)) in rows {
            let centered = |at: usize| f64::from(logits[at]) - means[at];
            (0..classes).for_each(|at| shares[at] = factor * centered(at) + means[at] + shifts[at]);
            let largest = shares.iter().copied().fold(f64::MIN, f64::max);
            shares.iter_mut().for_each(|share| *share = (*share - largest).exp());
            let (total, mut mean, mut square) = (shares.iter().sum::<f64>(), 0.0, 0.0);
            for (at, (slope, curvature)) in by_shift.iter_mut().enumerate() {
                let probability = shares[at] / total;
                *slope += weight * (probability - f64::from(at == class));
                *curvature += weight * probability * (1.0 - probability);
                (mean, square) = (
                    mean + probability * centered(at),
                    square + probability * centered(at).powi(2),
                );
            }
            by_factor.0 += weight * (mean - centered(class));
            by_factor.1 += weight * (square - mean * mean);
        }
        let step = |(slope, curvature): (f64, f64), most: f64| {
            (0.5 * slope / curvature).clamp(-most, most)
        };
        let (change, mut largest) = (step(by_factor, if scales { 0.3 * factor } else { 0.0 }), 0.0);
        factor -= change;
        for (shift, derivatives) in shifts.iter_mut().zip(by_shift) {
            *shift -= step(derivatives, 0.5);
            largest = step(derivatives, 0.5).abs().max(largest);
        }
        if change.abs().max(largest) < 2e-3 {
            break;
        }
    }
    (factor, shifts.iter().zip(means).map(|(shift, mean)| shift + (1.0 - factor) * mean).collect())
}
