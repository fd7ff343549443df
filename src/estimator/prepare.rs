//! From a job to a network, its rows and its settings.

use super::folds;
use super::job::{Job, Validation};
use super::labelled::Labelled;
use super::model::Model;
use super::overrides::Overrides;
use super::reading::{Reader, Reading, Rows, outliers};
use super::recipe::Recipe;
use super::scaling::Scaling;
use crate::Result;
use crate::backend::MAX_MEMBER_COUNT;
use crate::error::ensure;
use crate::network::{
    Activation, Architecture, Dataset, FitOptions, Loss, Mlp, Targets, Task, hold_out,
};
use crate::read::Split;
use crate::table::{Encoding, Ties};
use crate::train::{Checkpoint, Member};

/// The most bytes of labels and column names in a model. Its file's header must hold them.
const MOST_TEXT: usize = 32 << 20;

/// Too few rows to tell the mean and deviation of each column.
const FEW_ROWS: usize = 200;

pub(super) struct Prepared {
    /// Its weights are those to start from, for the rows as they are here.
    pub model: Model,
    pub scaling: Scaling,
    /// All the rows that any member trains on.
    pub train: Dataset,
    pub members: Vec<Member>,
    /// The members whose validation rows give an honest score.
    pub scored: std::ops::Range<usize>,
    /// Of the training rows, if they come in groups.
    pub group_count: Option<usize>,
    /// Whether probabilities are to be calibrated on the validation rows.
    pub calibrates: bool,
    pub options: FitOptions,
    pub checkpoint: Option<Checkpoint>,
    pub optimizer: Option<Checkpoint>,
    pub columns: Vec<(String, String)>,
    pub notes: Vec<String>,
}

impl Prepared {
    pub fn new(job: Job) -> Result<Self> {
        let Job { data, overrides, validation, row_weights, mut from, optimizer, resume, .. } = job;
        let (mut resumed, checkpoint) = resume.unzip();
        let (share, own_validation) = match validation {
            Some(Validation::Share(share)) => (Some(share), None),
            Some(Validation::Data(data)) => (Some(0.0), Some(*data)),
            None => (None, None),
        };
        let members = from.as_ref().or(resumed.as_ref()).map(|model| 1 + model.others.len());
        let mut reader =
            Reader { overrides: &overrides, share, members, row_weights, notes: Vec::new() };
        // A checkpoint's own encoding is used, since another release might fit a different one.
        let Reading { recipe, rows, classes, encoding, columns } = match (&mut from, &mut resumed) {
            (Some(model), _) => reader.further(model, data)?,
            (None, Some(model)) if model.encoding.is_some() => reader.again(model, data)?,
            (None, _) => reader.fresh(data)?,
        };
        let recipe = match resumed.as_ref().zip(checkpoint.as_ref()) {
            Some((model, checkpoint)) => recipe.for_resuming(model.mlp.architecture(), checkpoint),
            None => recipe,
        };
        let count = reader.folds(&recipe);
        // An ensemble that is trained further may be told to leave out no rows at all.
        let has_folds =
            count > 1 && !(from.is_some() && share == Some(0.0) && own_validation.is_none());
        check_folds(count, &overrides, has_folds && share.is_some())?;
        let (share, mut notes) = (reader.share(&recipe), reader.notes);

        let (Rows::Split(data, ..) | Rows::Whole(Labelled { data, .. })) = &rows;
        let is_new = from.is_none();
        let mut model = match from {
            Some(mut model) => {
                notes.extend(overrides.loss.and_then(|loss| model.change_loss(loss)));
                Model { assumed: false, ..model }
            }
            None => new_model(&overrides, &recipe, data, classes, encoding)?,
        };
        if let Rows::Whole(Labelled { size: Some(size), .. }) = &rows {
            model.picture = Some(*size);
        }
        check_fit(&model)?;
        let own_validation =
            own_validation.map(|data| model.read_labelled(data, Split::Test, &mut notes));
        let own_validation = own_validation.transpose()?;

        let mut scaling = Scaling::default();
        let (train, mut validation, ties) = match rows {
            Rows::Split(train, validation, ties) => (train, validation, ties),
            Rows::Whole(Labelled { data, is_raw, ties, .. }) => {
                let (kept, aside) = hold_out(&data.targets(), share, overrides.seed)?;
                let network = model.mlp.architecture();
                // The first release scaled no arrays, and its checkpoints go on as they began.
                let was_scaled = checkpoint.as_ref().is_none_or(|it| it.members[0].raw.is_some());
                let fits = |data: &Dataset| data.columns() == network.inputs();
                let all_fit =
                    fits(&data) && own_validation.as_ref().is_none_or(|it| fits(&it.data));
                let is_array = model.encoding.is_none() && model.picture.is_none();
                let scales = is_array && !overrides.is_textbook() && was_scaled && all_fit;
                // A few new rows say less about the scale than all the earlier ones did.
                let earlier = model.training.as_ref().map(|it| &it.scaling).filter(|it| {
                    it.is_on()
                        && it.suits(network)
                        && (optimizer.is_some() || data.rows() < FEW_ROWS)
                });
                if let Some(earlier) = earlier.filter(|_| scales) {
                    scaling = earlier.clone();
                } else if scales {
                    scaling = Scaling::fit(
                        &data,
                        &kept,
                        network,
                        is_raw,
                        outliers(&overrides, model.loss),
                    )?;
                }
                let all = scaling.apply(data)?;
                (
                    all.select(kept)?,
                    (!aside.is_empty()).then(|| all.select(aside)).transpose()?,
                    ties,
                )
            }
        };
        if let Some(Labelled { data, .. }) = own_validation {
            validation = Some(scaling.apply(data)?);
        }
        let options = overrides.options(
            &recipe,
            model.loss,
            &train,
            validation.is_some(),
            model.classes.len(),
        )?;

        let splits = if has_folds {
            let folds = folds::split(&train, &ties, count, overrides.seed)?;
            folds.into_iter().map(|(train, own)| (train, Some(own))).collect()
        } else {
            let alone = "`group` and `time` decide the folds, but this run has one network\n  pass `folds`, and no `validation`";
            ensure!(matches!(ties, Ties::None), Settings, "{alone}");
            vec![(train.clone(), validation); count]
        };
        let mut members = Vec::new();
        for (index, (train, validation)) in splits.into_iter().enumerate() {
            let (seed, network) = (
                overrides.seed.wrapping_add((index as u64) << 32),
                model.mlp.architecture().clone(),
            );
            let mlp = match is_new {
                true if overrides.is_textbook() => Mlp::random(network, seed)?,
                true => start_at_the_baseline(Mlp::random(network, seed)?, &model, &train),
                false => {
                    Mlp::from_parts(network, scaling.unfold(model.members()[index].parameters()))
                }
            };
            members.push(Member {
                mlp,
                train,
                validation,
                seed,
                learning_rate: options.learning_rate,
            });
        }
        model.mlp = members[0].mlp.clone();
        model.others = members[1..].iter().map(|member| member.mlp.clone()).collect();
        let scored = match ties {
            // An earlier run may have trained a member on the rows that it now leaves out.
            _ if members[0].validation.is_none() || (count > 1 && !is_new) => 0..0,
            Ties::Times(_) => count - 1..count,
            _ => 0..count,
        };
        // Smoothing and class weights bend the probabilities on purpose.
        let is_plain = options.label_smoothing == 0.0 && options.class_weights.is_empty();
        let has_logits = model.loss == Loss::CrossEntropy && train.task() == Task::Classification;
        let calibrates = has_logits && is_plain && !scored.is_empty() && !overrides.is_textbook();
        Ok(Self {
            model,
            scaling,
            train,
            members,
            scored,
            group_count: ties.count_groups(),
            calibrates,
            options,
            checkpoint,
            optimizer,
            columns,
            notes,
        })
    }
}

fn check_folds(count: usize, overrides: &Overrides, has_validation: bool) -> Result<()> {
    ensure!(
        (1..=MAX_MEMBER_COUNT).contains(&count),
        Settings,
        "`folds` must be from 1 to {MAX_MEMBER_COUNT}, not {count}"
    );
    ensure!(
        overrides.folds.is_none_or(|folds| folds == count),
        Settings,
        "the model that this run goes on from has {count} members, and `folds` cannot change that"
    );
    ensure!(
        count == 1 || !(has_validation || overrides.patience.is_some()),
        Settings,
        "each of the {count} members is validated on its own fold, so `validation` and `patience` do not apply\n  leave them out, or train a new model with `folds` 1"
    );
    Ok(())
}

/// Makes a new network answer about what the baseline does, so that a rare class starts rare.
fn start_at_the_baseline(mut mlp: Mlp, model: &Model, train: &Dataset) -> Mlp {
    let (last, parameters) = (mlp.architecture().layers().len() - 1, mlp.parameters_mut());
    if model.encoding.is_some() {
        parameters.weights_mut(last).iter_mut().for_each(|weight| *weight *= 0.1);
    }
    if let (Targets::Classes(labels), Loss::CrossEntropy) = (train.targets(), model.loss) {
        let mut counts = vec![1.0; model.classes.len()];
        labels.iter().for_each(|&label| counts[label as usize] += 1.0);
        let even = counts.iter().sum::<f64>() / counts.len() as f64;
        parameters
            .bias_mut(last)
            .iter_mut()
            .zip(counts)
            .for_each(|(bias, count)| *bias = (count / even).ln() as f32);
    }
    mlp
}

fn new_model(
    overrides: &Overrides,
    recipe: &Recipe,
    data: &Dataset,
    classes: Vec<String>,
    encoding: Option<Encoding>,
) -> Result<Model> {
    let loss = overrides.loss.unwrap_or(recipe.loss);
    let outputs = match &data.storage.targets {
        Targets::Values(values) => values.columns(),
        Targets::Classes(_) if classes.len() == 2 && loss == Loss::BinaryCrossEntropy => 1,
        Targets::Classes(_) => classes.len(),
    };
    ensure!(classes.len() != 1, Data, "every label is 0, so there is nothing to learn");
    ensure!(
        outputs > 1 || loss != Loss::CrossEntropy,
        Settings,
        "cross-entropy needs classes\n  pass `task` classification, or another `loss`"
    );
    overrides.output_activation.map_or(Ok(()), |it| check_output_activation(it, loss, data))?;
    let network = overrides.architecture(recipe, data.columns(), outputs)?;
    let network =
        encoding.iter().filter_map(Encoding::embedding).fold(network, Architecture::embedding);
    let mlp = Mlp::zeros(network)?;
    Ok(Model {
        mlp,
        loss,
        classes,
        encoding,
        picture: None,
        others: Vec::new(),
        residuals: Vec::new(),
        training: None,
        assumed: false,
    })
}

/// Refuses a last activation that could never give the targets.
fn check_output_activation(activation: Activation, loss: Loss, data: &Dataset) -> Result<()> {
    ensure!(
        activation == Activation::Identity || !loss.is_cross_entropy(),
        Settings,
        "{loss} takes logits, and applies its own activation\n  leave out `output_activation`, or name another `loss`"
    );
    let ((low, high), (least, most)) = (data.storage.target_range, activation.range());
    // Noise may carry a target a little way past the end of the range.
    let margin = 0.1 * (high - low);
    ensure!(
        data.task() == Task::Classification || (low + margin >= least && high - margin <= most),
        Data,
        "the targets run from {low} to {high}, but {activation} gives only {least} to {most}\n  scale them, or leave out `output_activation`"
    );
    Ok(())
}

/// Refuses now what would only fail once the run is over.
fn check_fit(model: &Model) -> Result<()> {
    let (loss, outputs) = (model.loss, model.mlp.architecture().outputs());
    ensure!(
        model.task() == Task::Regression || model.classes.len() == loss.classes(outputs),
        Settings,
        "the model has one output for two classes, which {loss} cannot train"
    );
    let text = serde_json::to_vec(&(&model.classes, &model.encoding)).map_or(0, |text| text.len());
    ensure!(
        text <= MOST_TEXT,
        TooLarge,
        "the model's labels and columns take {} MiB to describe; the limit is {}\n  pass the longest to `drop`",
        text >> 20,
        MOST_TEXT >> 20
    );
    Ok(())
}
