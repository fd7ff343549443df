//! How far a device's gradient is from the reference's.

use crate::network::relative_error;
use crate::{
    Dataset, Device, FitOptions, Loss, Matrix, Mlp, Parameters, Predictor, Result, Trainer, data,
};

/// Enough rows for several ragged tiles, and few enough for the reference.
const ROWS: usize = 141;

/// A network's gradient on some random rows, as the f64 reference has it.
pub struct Agreement {
    mlp: Mlp,
    loss: Loss,
    rows: Dataset,
    expected: Parameters,
}

impl Agreement {
    /// Works that gradient out.
    pub async fn new(mlp: &Mlp, loss: Loss) -> Result<Self> {
        let rows = data::noise(mlp.architecture(), loss, 2 * ROWS, 0)?;
        // Where a ReLU's input is nearly 0, rounding decides its derivative.
        let sample = Matrix::from_fn(rows.rows(), rows.columns(), |row, at| rows.input(row)[at]);
        let trace = Predictor::new_async(&Device::cpu()?, mlp).await?.trace_async(&sample).await?;
        let smooth =
            |&row: &usize| trace.iter().all(|it| it.z.row(row).iter().all(|z| z.abs() > 1e-5));
        let rows = rows.select((0..rows.rows()).filter(smooth).take(ROWS))?;
        let mut reference = Trainer::new_async(&Device::reference(), mlp.clone(), loss).await?;
        let expected = reference.gradients_async(&rows, &FitOptions::default()).await?.parameters;
        Ok(Self { mlp: mlp.clone(), loss, rows, expected })
    }

    /// A device's relative error, in the tensor where that is largest. It uses the kernels that it
    /// would take for a step of `batch` rows.
    pub async fn error(&self, device: &Device, batch: usize) -> Result<f64> {
        let mut trainer = Trainer::new_async(device, self.mlp.clone(), self.loss).await?;
        let options = FitOptions { batch, ..FitOptions::default() };
        let found = trainer.gradients_async(&self.rows, &options).await?.parameters;
        let errors =
            found.tensors().zip(self.expected.tensors()).map(|(a, b)| relative_error(a, b));
        Ok(errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0))
    }
}
