//! Drawing the picture that a model has learned, and measuring how close that is.

use super::model::Model;
use super::placement::Placement;
use crate::backend::Device;
use crate::network::{Dataset, RowTarget};
use crate::read::{Picture, Size};
use crate::train::Predictor;
use crate::{Error, Result};

/// About how many points are worked out at a time.
const BLOCK_POINTS: usize = 1 << 17;

impl Model {
    /// Draws the picture that it was trained on, at that size or another. In a smaller one, each
    /// pixel is the mean of several points, so that fine detail does not turn into false patterns.
    pub async fn render_async(
        &self,
        size: Option<Size>,
        device: impl Into<Placement>,
    ) -> Result<Picture> {
        self.validate()?;
        let none = || Error::Settings("the model was not trained on a picture".into());
        let own = self.picture.ok_or_else(none)?;
        let size = size.unwrap_or(own);
        size.check()?;
        let (across, down) = (own.width.div_ceil(size.width), own.height.div_ceil(size.height));
        let fine = Size { width: size.width * across, height: size.height * down };
        let workload = self.workload(fine.pixels());
        let device = device.into().open(Some(&workload), &mut Vec::new()).await?;
        let mut predictor = Predictor::ensemble_async(&device, &self.members()).await?;

        let (channels, samples) = (self.mlp.architecture().outputs(), across * down);
        let (mut points, mut colors, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        let block = BLOCK_POINTS.div_ceil(samples);
        for start in (0..size.pixels()).step_by(block) {
            points.clear();
            for pixel in start..size.pixels().min(start + block) {
                let (left, top) = (pixel % size.width * across, pixel / size.width * down);
                for line in top..top + down {
                    points
                        .extend((left..left + across).flat_map(|column| fine.point(column, line)));
                }
            }
            colors.resize(points.len() / 2 * channels, 0.0);
            predictor.predict_into_async(&points, &mut colors).await?;
            for pixel in colors.chunks(samples * channels) {
                bytes.extend((0..channels).map(|channel| {
                    let each = pixel[channel..].iter().step_by(channels);
                    (each.map(|&it| self.intensity(it)).sum::<f64>() * 255.0 / samples as f64)
                        .round() as u8
                }));
            }
        }
        Picture::new(size, bytes)
    }

    /// An output as a channel of a pixel.
    fn intensity(&self, output: f32) -> f64 {
        match self.loss.is_cross_entropy() {
            true => crate::network::Activation::Sigmoid.apply(output.into()),
            false => output.clamp(0.0, 1.0).into(),
        }
    }

    /// The peak signal-to-noise ratio over the pixels in some sets of rows, in decibels, if it is a picture's.
    pub(super) async fn psnr(&self, device: &Device, sets: &[&Dataset]) -> Result<Option<f64>> {
        if self.picture.is_none() {
            return Ok(None);
        }
        let (mut predictor, mut squares, mut count) =
            (Predictor::ensemble_async(device, &self.members()).await?, 0.0, 0);
        for data in sets {
            for start in (0..data.rows()).step_by(BLOCK_POINTS) {
                let block = data.select(start..data.rows().min(start + BLOCK_POINTS))?;
                for (outputs, &row) in
                    predictor.predict_rows_async(&block).await?.iter().zip(block.order.iter())
                {
                    let RowTarget::Values(colors) = data.storage.target(row as usize) else {
                        continue;
                    };
                    for (&output, &color) in outputs.iter().zip(colors) {
                        squares += (self.intensity(output) - f64::from(color)).powi(2);
                    }
                    count += colors.len();
                }
            }
        }
        // An f32 knows a colour no better than this, and the ratio stays finite.
        Ok(Some(-10.0 * (squares / count as f64).max(1e-15).log10()))
    }
}
