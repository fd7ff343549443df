//! How much each column matters, by permutation.

use rand::seq::SliceRandom;
use serde::Serialize;

use super::evaluation::Part;
use super::metrics::RowLoss;
use super::model::Model;
use crate::Result;
use crate::backend::Device;
use crate::error::ensure;
use crate::network::Matrix;
use crate::network::random::{Purpose, generator};
use crate::table::Units;
use crate::train::Predictor;

/// About how many rows are scored for each column. Fewer rows are shuffled several times.
const SCORED_ROWS: usize = 5000;

/// How much worse a model does once a column's values are shuffled among the rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Importance {
    /// The table's column, or an array's number from 0.
    pub column: String,
    /// The rise in the loss, in the targets' own units. Columns that say the same thing share it.
    pub loss_increase: f64,
}

impl Importance {
    /// The most columns that are ranked.
    pub const MAX_COLUMNS: usize = 2000;
}

/// The columns, most important first.
pub(super) async fn rank(
    model: &Model,
    units: &[Units],
    device: &Device,
    parts: &[Part<'_>],
) -> Result<Vec<Importance>> {
    let (width, outputs) = (model.mlp.architecture().inputs(), model.mlp.architecture().outputs());
    // All the inputs that come from one column move together.
    let columns: Vec<(String, Vec<usize>)> = match &model.encoding {
        Some(encoding) => {
            let each = encoding.features().zip(encoding.places());
            each.map(|((name, _), place)| {
                (name.into(), place.plain.chain(place.embedded).collect())
            })
            .collect()
        }
        None => (0..width).map(|input| (input.to_string(), vec![input])).collect(),
    };
    let (count, most) = (columns.len(), Importance::MAX_COLUMNS);
    ensure!(
        count <= most,
        TooLarge,
        "the model has {count} columns, and at most {most} are ranked"
    );
    let (mut rises, mut scored, mut random) = (vec![0.0; count], 0, generator(0, Purpose::Samples));
    for Part { members, data } in parts {
        let mut rows: Vec<usize> = (0..data.rows()).collect();
        rows.shuffle(&mut random);
        let wanted = (SCORED_ROWS / parts.len())
            .min((1 << 23) / outputs.max(width))
            .clamp(1, 10 * rows.len());
        let sample = data.select(rows.iter().copied().cycle().take(wanted))?;
        let mut donors: Vec<usize> = (0..wanted).collect();
        donors.shuffle(&mut random);
        let (mut predictor, mut row_loss) = (
            Predictor::ensemble_async(device, members).await?,
            RowLoss::new(model.loss, data, outputs)?,
        );
        let mut inputs = Matrix::from_fn(wanted, width, |row, at| sample.input(row)[at]);
        let mut total = async |inputs: &Matrix| {
            let outputs = predictor.predict_async(inputs).await?;
            let each = outputs.iter().zip(sample.order.iter()).map(|(outputs, &row)| {
                row_loss.of(
                    outputs.iter().map(|&it| it.into()),
                    data.storage.target(row as usize),
                    units,
                )
            });
            Ok::<f64, crate::Error>(each.sum())
        };
        let intact = total(&inputs).await?;
        for ((_, own), rise) in columns.iter().zip(&mut rises) {
            let fill = |inputs: &mut Matrix, source: &dyn Fn(usize) -> usize| {
                for (row, values) in inputs.values_mut().chunks_mut(width).enumerate() {
                    own.iter().for_each(|&at| values[at] = sample.input(source(row))[at]);
                }
            };
            fill(&mut inputs, &|row| donors[row]);
            *rise += total(&inputs).await? - intact;
            fill(&mut inputs, &|row| row);
        }
        scored += wanted;
    }
    let each = columns.into_iter().zip(rises);
    let mut ranked: Vec<_> = each
        .map(|((column, _), rise)| Importance { column, loss_increase: rise / scored as f64 })
        .collect();
    ranked.sort_by(|a, b| b.loss_increase.total_cmp(&a.loss_increase));
    Ok(ranked)
}
