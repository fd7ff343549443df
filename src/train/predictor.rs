//! Running a network forward.

use crate::backend::{Device, Engine};
use crate::error::ensure;
use crate::network::{
    Activation, Architecture, Dataset, Matrix, Mlp, State, check_finite, first_non_finite,
};
use crate::{Error, Result, platform};

/// A network on a device, ready to answer.
///
/// ```
/// use wgpu_mlp::{Activation::*, Architecture, Device, Matrix, Mlp, Predictor};
///
/// let mlp = Mlp::random(Architecture::new(3).layer(8, Tanh).layer(2, Identity), 7)?;
/// let mut predictor = Predictor::new(&Device::cpu()?, &mlp)?;
/// let outputs = predictor.predict(&Matrix::from([[0.1, 0.2, 0.3]]))?;
///
/// let mut same = [0.0; 2];
/// predictor.predict_into(&[0.1, 0.2, 0.3], &mut same)?;
/// assert_eq!(outputs.row(0), same);
/// # Ok::<(), wgpu_mlp::Error>(())
/// ```
pub struct Predictor {
    pub(super) device: Device,
    pub(super) engine: Engine,
    pub(super) architecture: Architecture,
    pub(super) members: usize,
}

/// One layer's part in a forward pass, with a row for each input row.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerTrace {
    /// The sums, before the activation.
    pub z: Matrix,
    /// σ(z)
    pub a: Matrix,
}

impl Predictor {
    /// Puts a copy of a network on a device.
    pub async fn new_async(device: &Device, mlp: &Mlp) -> Result<Self> {
        Self::ensemble_async(device, &[mlp]).await
    }

    /// Puts copies of several networks of one shape on a device. Its outputs are the mean of theirs.
    pub async fn ensemble_async(device: &Device, members: &[&Mlp]) -> Result<Self> {
        let engine = Engine::new(device, members).await?;
        let architecture = members[0].architecture().clone();
        Ok(Self { device: device.clone(), engine, architecture, members: members.len() })
    }

    pub(crate) fn is_on_gpu(&self) -> bool {
        self.device.as_gpu().is_some()
    }

    fn check_single(&self) -> Result<()> {
        ensure!(
            self.members == 1,
            Settings,
            "this needs a single network, not an ensemble of {}",
            self.members
        );
        Ok(())
    }

    /// Replaces the weights with those of a network of the same architecture. Nothing is built again.
    pub async fn set_mlp_async(&mut self, mlp: &Mlp) -> Result<()> {
        self.check_single()?;
        mlp.check_replaces(&self.architecture)?;
        self.engine.set_states(&[State::fresh(mlp.parameters().clone())]).await
    }

    /// The last layer's outputs for each row.
    pub async fn predict_async(&mut self, inputs: &Matrix) -> Result<Matrix> {
        self.architecture.check_columns(inputs.columns())?;
        let mut outputs = Matrix::zeros(inputs.rows(), self.architecture.outputs());
        self.predict_into_async(inputs.values(), outputs.values_mut()).await?;
        Ok(outputs)
    }

    /// The last layer's outputs for each row of a data set.
    pub async fn predict_rows_async(&mut self, data: &Dataset) -> Result<Matrix> {
        self.architecture.check_columns(data.columns())?;
        let (width, block) = (self.architecture.outputs(), (1 << 21) / data.columns() + 1);
        let (mut inputs, mut outputs) = (Vec::new(), Matrix::zeros(data.rows(), width));
        for start in (0..data.rows()).step_by(block) {
            let rows = start..data.rows().min(start + block);
            inputs.clear();
            rows.clone().for_each(|row| inputs.extend_from_slice(data.input(row)));
            self.predict_into_async(
                &inputs,
                &mut outputs.values_mut()[rows.start * width..rows.end * width],
            )
            .await?;
        }
        Ok(outputs)
    }

    /// [`Self::predict`] between slices of whole rows. On the CPU, a few rows allocate nothing after the
    /// first call.
    pub async fn predict_into_async(&mut self, inputs: &[f32], outputs: &mut [f32]) -> Result<()> {
        let widths = (self.architecture.inputs(), self.architecture.outputs());
        ensure!(
            inputs.len().is_multiple_of(widths.0)
                && inputs.len() / widths.0 * widths.1 == outputs.len(),
            Shape,
            "{} inputs and {} outputs are not the same number of whole rows of the network {}",
            inputs.len(),
            outputs.len(),
            self.architecture
        );
        check_finite(inputs, widths.0, "inputs")?;
        let row_flops = self.members as f64 * self.architecture.forward_flops();
        let rows = ((platform::UNBROKEN_FLOPS / row_flops) as usize).clamp(1, inputs.len().max(1));
        let pieces = outputs.chunks_mut(rows.saturating_mul(widths.1));
        for (inputs, outputs) in inputs.chunks(rows.saturating_mul(widths.0)).zip(pieces) {
            self.engine.predict(inputs, outputs).await?;
            platform::yield_now().await;
        }
        first_non_finite(outputs).map_or(Ok(()), |at| {
            let row = at / widths.1 + 1;
            Err(Error::Data(format!(
                "row {row} overflows the network's number format\n  scale its inputs down"
            )))
        })
    }

    /// Every layer's z and a for these rows. It runs the layers one by one, so it is slower than
    /// [`Self::predict`].
    pub async fn trace_async(&mut self, inputs: &Matrix) -> Result<Vec<LayerTrace>> {
        self.check_single()?;
        let parameters = self.engine.parameters().await?.swap_remove(0);
        let mut traces: Vec<LayerTrace> = Vec::new();
        for (index, layer) in self.architecture.layers().iter().enumerate() {
            let source = traces.last().map_or(inputs, |trace| &trace.a);
            let start = match index {
                0 => self.architecture.without_layers(),
                _ => Architecture::new(source.columns()),
            };
            let alone = |activation: Activation| {
                let mut mlp = Mlp::zeros(start.clone().layer(layer.width, activation))?;
                mlp.parameters_mut().set_theta(0, &parameters.theta(index))?;
                if index == 0 {
                    mlp.parameters_mut().lookup_mut().copy_from_slice(parameters.lookup());
                }
                Ok::<_, Error>(mlp)
            };
            let z = Self::new_async(&self.device, &alone(Activation::Identity)?)
                .await?
                .predict_async(source)
                .await?;
            let a = Self::new_async(&self.device, &alone(layer.activation)?)
                .await?
                .predict_async(source)
                .await?;
            traces.push(LayerTrace { z, a });
        }
        Ok(traces)
    }
}
