//! Reading a job's data, and settling what follows from it: the recipe, the classes and the encoding.

use super::labelled::{Labelled, dropped_note};
use super::model::{Model, numbered};
use super::overrides::Overrides;
use super::recipe::Recipe;
use crate::Result;
use crate::error::ensure;
use crate::network::{Activation, Architecture, Dataset, Loss, Targets};
use crate::read::{Data, Opened, Split};
use crate::table::{Encoding, Outliers, Table, Ties};

const TWO_WEIGHTS: &str = "the rows have weights already, so they cannot take `row_weights` too";

/// What reading the data settles, before there is a network.
pub(super) struct Reading {
    pub recipe: Recipe,
    pub rows: Rows,
    pub classes: Vec<String>,
    pub encoding: Option<Encoding>,
    pub columns: Vec<(String, String)>,
}

pub(super) enum Rows {
    /// A new table is split as it is encoded, since the encoding must not see the validation rows.
    Split(Dataset, Option<Dataset>, Ties),
    Whole(Labelled),
}

/// How numeric targets are standardised, unless their size matters to the loss or the last layer.
pub(super) fn outliers(overrides: &Overrides, loss: Loss) -> Option<Outliers> {
    match overrides.loss {
        _ if !loss.sees_only_the_error() => None,
        _ if overrides.output_activation.is_some_and(|it| it != Activation::Identity) => None,
        None => Some(Outliers::Refuse),
        Some(Loss::Mse) => Some(Outliers::Include),
        Some(_) => Some(Outliers::Ignore),
    }
}

/// The three ways to read a job's data.
pub(super) struct Reader<'a> {
    pub overrides: &'a Overrides,
    pub share: Option<f64>,
    /// How many networks there are already, if the job goes on from some.
    pub members: Option<usize>,
    pub row_weights: Option<Vec<f32>>,
    pub notes: Vec<String>,
}

impl Reader<'_> {
    pub fn share(&self, recipe: &Recipe) -> f64 {
        self.share.unwrap_or_else(|| {
            if self.folds(recipe) > 1 { 0.0 } else { self.overrides.validation(recipe) }
        })
    }

    /// Asking for validation rows, or for the textbook run, is asking for one network.
    pub fn folds(&self, recipe: &Recipe) -> usize {
        let is_single = self.share.is_some()
            || self.overrides.patience.is_some()
            || self.overrides.is_textbook();
        self.members.or(self.overrides.folds).unwrap_or(if is_single { 1 } else { recipe.folds })
    }

    fn whole(
        &mut self,
        recipe: Recipe,
        mut rows: Labelled,
        classes: Vec<String>,
        encoding: Option<Encoding>,
    ) -> Result<Reading> {
        if let Some(weights) = self.row_weights.take() {
            ensure!(rows.data.storage.weights.is_none(), Settings, "{TWO_WEIGHTS}");
            rows.data = rows.data.with_weights(&weights)?;
        }
        Ok(Reading { recipe, rows: Rows::Whole(rows), classes, encoding, columns: Vec::new() })
    }

    /// For a model that has been trained before.
    pub fn further(&mut self, model: &mut Model, data: Data) -> Result<Reading> {
        let Overrides { hidden, activations, output_activation, grid, frequencies, .. } =
            self.overrides;
        let given =
            [hidden.is_some(), output_activation.is_some(), grid.is_some(), frequencies.is_some()];
        let is_own = activations.is_empty() && !given.contains(&true);
        ensure!(is_own, Settings, "a model that is trained further keeps its own layers");
        let rows = model.read_labelled(data, Split::Train, &mut self.notes)?;
        let (count, network) = (rows.data.rows(), model.mlp.architecture());
        let for_arrays = Recipe::for_arrays(count, rows.data.task());
        let mut recipe = match (&model.encoding, network.grid()) {
            (Some(_), _) => Recipe::for_table(count, model.classes.len()),
            (None, Some(grid)) => for_arrays.for_grid(count, grid.clone()),
            (None, None) if network.frequencies() > 0 => for_arrays.for_frequencies(count),
            (None, None) => for_arrays,
        }
        .for_further_training();
        // What suits a network is what it was trained with.
        if let Some(before) = &model.training {
            recipe.options.dropout.clone_from(&before.options.dropout);
            recipe.options.label_smoothing = before.options.label_smoothing;
        }
        self.whole(recipe, rows, Vec::new(), None)
    }

    /// For a table whose run is being resumed.
    pub fn again(&mut self, model: &mut Model, data: Data) -> Result<Reading> {
        let rows = model.read_labelled(data, Split::Train, &mut self.notes)?;
        let recipe = self.overrides.adapt(Recipe::for_table(rows.data.rows(), model.classes.len()));
        self.whole(recipe, rows, model.classes.clone(), model.encoding.clone())
    }

    pub fn fresh(&mut self, data: Data) -> Result<Reading> {
        let (opened, options) = data.open(Split::Train)?;
        let reading = match opened {
            // Fitting an encoding is much code, which a page that only asks a model should not carry.
            Opened::Table(_) if cfg!(not(feature = "table")) => {
                let need = "training on a table needs the library's `table` feature";
                return Err(crate::Error::Settings(need.into()));
            }
            Opened::Table(table) => self.table(Table::gather(table, &options)?)?,
            Opened::Arrays(arrays) => {
                let size = arrays.picture_size();
                let (data, pixels) = arrays.labelled(options.task)?;
                let classes = match data.targets() {
                    Targets::Classes(labels) => {
                        labels.into_iter().max().map_or(0, |most| most as usize + 1)
                    }
                    Targets::Values(_) => 0,
                };
                let most = Architecture::MAX_WIDTH;
                ensure!(
                    classes <= most,
                    TooLarge,
                    "the labels make {classes} classes; the limit is {most}"
                );
                let recipe = self.overrides.array_recipe(&data, size)?;
                self.whole(
                    recipe,
                    Labelled { data, is_raw: !pixels, size, ties: Ties::None },
                    if options.classes.is_empty() {
                        numbered(classes)
                    } else {
                        options.classes.clone()
                    },
                    None,
                )?
            }
        };
        let is_numbered = reading.classes.iter().all(|label| label.parse::<f64>().is_ok());
        if options.task.is_none() && reading.classes.len() > 2 && is_numbered {
            let remedy = "if they are counts or amounts, pass `task` regression";
            self.notes
                .push(format!("the targets are whole numbers, and are taken as classes; {remedy}"));
        }
        Ok(reading)
    }

    fn table(&mut self, mut table: Table) -> Result<Reading> {
        ensure!(
            self.overrides.grid.is_none(),
            Settings,
            "`grid` goes with an array of coordinates or a picture, but the data is a table"
        );
        self.notes.extend(dropped_note(table.rows_without_target()));
        let recipe = self.overrides.adapt(Recipe::for_table(table.rows(), table.class_count()));
        ensure!(table.weights.is_none() || self.row_weights.is_none(), Settings, "{TWO_WEIGHTS}");
        table.weights = table.weights.or(self.row_weights.take());
        table.outliers = outliers(self.overrides, self.overrides.loss.unwrap_or(recipe.loss));
        table.consumer = self.overrides.consumer();
        let ties = std::mem::take(&mut table.ties);
        let table = table.encode(self.share(&recipe), self.overrides.seed)?;
        Ok(Reading {
            recipe,
            rows: Rows::Split(table.train, table.validation, ties),
            classes: table.classes,
            encoding: Some(table.encoding),
            columns: table.decisions,
        })
    }
}
