//! `mlp train`

mod progress;
mod settings;
mod signals;

use std::path::{Path, PathBuf};

use crate::data::Array;
use crate::{Evaluation, Files, Job, Model, Saved, Validation, check_outputs};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::command::flags::{DataFlags, DeviceFlags};
use crate::command::print::{self, count, fact, note, say};
use progress::Display;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// A CSV or Parquet table (- for standard input), an IDX or NPY file, an MNIST-style folder, or a PNG or JPEG picture
    data: PathBuf,
    /// Where to write the model
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// A share of the rows to set aside, 0 for none, or a separate file. The epoch with the lowest
    /// loss on them is the one saved
    #[arg(long, value_name = "FRACTION|DATA")]
    validation: Option<String>,
    /// The labels of a validation file in IDX or NPY
    #[arg(long, value_name = "FILE", requires = "validation")]
    validation_labels: Option<PathBuf>,
    /// An IDX or NPY file with a weight for each training row
    #[arg(long, value_name = "FILE")]
    row_weights: Option<PathBuf>,
    /// The table's column with a weight for each row
    #[arg(long, value_name = "COLUMN", conflicts_with = "row_weights")]
    weight: Option<String>,
    /// The table's column whose equal values keep rows in one fold, such as a patient's number
    #[arg(long, value_name = "COLUMN")]
    group: Option<String>,
    /// The table's column of dates or numbers that orders the rows. The score is then on the latest
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// Go on training this model, with its layers, columns and classes
    #[arg(long, value_name = "MODEL", conflicts_with_all = ["hidden", "activation", "frequencies"])]
    from: Option<PathBuf>,
    /// Write the whole state of the run here after every epoch
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Take up the run in --checkpoint
    #[arg(long, requires = "checkpoint")]
    resume: bool,
    /// Write a page with the learning curves and scores
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print JSON lines: one for each epoch, and the result last
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: settings::Flags,
    #[command(flatten)]
    data_flags: DataFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let mut job = Job::new(args.data_flags.data(&args.data));
    let options = &mut job.data.options;
    (options.weight, options.group, options.time) =
        (args.weight.clone(), args.group.clone(), args.time.clone());
    (job.overrides, job.device) =
        (args.settings.clone().overrides()?, args.device.options().into());
    job.validation = validation(args)?;
    // The job checks its own files. These are the ones that only the command knows of.
    let from = args.from.iter().filter(|&from| *from != args.out);
    let inputs: Vec<PathBuf> =
        job.files().into_iter().chain(from.chain(&args.row_weights).cloned()).collect();
    check_outputs([&args.out].into_iter().chain(&args.checkpoint).chain(&args.report), &inputs)?;
    job.from = args.from.as_ref().map(Model::load).transpose()?;
    job.row_weights = args
        .row_weights
        .as_ref()
        .map(Array::read)
        .transpose()?
        .map(|it| it.into_inputs().into_values());

    let files = Files {
        out: Some(args.out.clone()),
        checkpoint: args.checkpoint.clone(),
        resume: args.resume,
    };
    let mut display = Display::new(args.json);
    let saved = job.run(&files, |progress| display.show(progress));
    drop(display);
    show_result(args, &saved?)
}

fn validation(args: &Args) -> Result<Option<Validation>> {
    let Some(text) = &args.validation else { return Ok(None) };
    if let Ok(share) = text.parse() {
        ensure!(
            args.validation_labels.is_none(),
            "--validation-labels goes with a validation file, not a share"
        );
        return Ok(Some(Validation::Share(share)));
    }
    ensure!(
        text == "-" || Path::new(text).exists(),
        "--validation takes a share such as 0.2, or a file, but there is no file {text}"
    );
    let mut data = args.data_flags.data(Path::new(text));
    data.labels.clone_from(&args.validation_labels);
    Ok(Some(Validation::Data(Box::new(data))))
}

fn bytes_in(file: Option<&PathBuf>) -> Option<u64> {
    Some(file?.metadata().ok()?.len())
}

fn show_result(args: &Args, Saved { trained, model, checkpoint }: &Saved) -> Result<()> {
    let held_out = trained.cross_validated().or(trained.on_validation_rows());
    let rows = match (trained.cross_validated(), held_out) {
        (Some(_), _) if args.time.is_some() => "latest rows, by the member that left them out",
        (Some(_), _) => "cross-validated rows",
        (_, Some(_)) => "validation rows",
        _ => "training rows",
    };
    if let Some(path) = args.report.as_ref().filter(|_| model.is_some()) {
        let mut evaluation = held_out.cloned().map_or_else(|| trained.on_training_rows(), Ok)?;
        if crate::command::report::ranks_columns(&trained.model) {
            evaluation.importance = trained.importance()?;
        }
        crate::command::report::write(path, &trained.model, &evaluation, &args.data, rows)?;
    }
    if let Some(path) = checkpoint {
        note!(
            "the run is saved; to go on with it, repeat the command with --checkpoint {} --resume",
            path.display()
        );
    }

    let Some(training) = &trained.model.training else { return Ok(()) };
    let (epochs, best, seconds) =
        (training.history.epochs.len(), training.history.best(), trained.seconds);
    let psnr = trained.psnr()?;
    if args.json {
        // A checkpoint opens as a model too.
        let name = |path: &PathBuf| path.display().to_string();
        let mut result = json!({
            "model": model.as_ref().or(checkpoint.as_ref()).map(name),
            "checkpoint": checkpoint.as_ref().map(name),
            "device": training.device,
            "rows": training.rows,
            "epochs": epochs,
            "best_epoch": best.map(|best| best.number),
            "validation": best.and_then(|best| best.validation),
            "cross_validated": trained.cross_validated().map(Evaluation::to_json),
            "seconds": seconds,
            "interrupted": trained.interrupted,
        });
        if let Some(psnr) = psnr {
            (result["psnr"], result["model_bytes"]) =
                (json!(psnr), json!(bytes_in(model.as_ref())));
            result["picture_bytes"] = json!(bytes_in(Some(&args.data)));
        }
        return Ok(say!("{result}")?);
    }
    if let Some(evaluation) = held_out {
        let summary = print::grid(&crate::command::scores::summary(evaluation), 1);
        say!("on {} {rows}\n{summary}", count(evaluation.rows))?;
        crate::command::scores::verdict(evaluation).map_or(Ok(()), |verdict| say!("{verdict}"))?;
    } else if !trained.model.others.is_empty() {
        note!(
            "the members may have seen any of these rows before; for a score on unseen rows, use mlp eval"
        );
    } else if args.validation.is_none() && psnr.is_none() {
        note!(
            "every row was trained on; for a score on unseen rows, use mlp eval, or --validation 0.2"
        );
    }
    if let Some((psnr, size)) = psnr.zip(trained.model.picture) {
        let shown = |bytes: u64| indicatif::DecimalBytes(bytes).to_string();
        let raw = shown((size.pixels() * trained.model.mlp.architecture().outputs()) as u64);
        let file = bytes_in(Some(&args.data))
            .map_or(String::new(), |it| format!("{} as a file, ", shown(it)));
        let mut facts = vec![fact("PSNR", format!("{psnr:.2} dB"))];
        facts.extend(bytes_in(model.as_ref()).map(|bytes| fact("model", shown(bytes))));
        facts.push(fact("picture", format!("{file}{raw} as {size} raw pixels")));
        say!("{}", print::grid(&facts, 2))?;
    }
    let (ending, out) =
        (if trained.interrupted { "interrupted" } else { "finished" }, args.out.display());
    let outcome = match (model, best) {
        (None, _) => format!("{out} is left as it was"),
        (_, Some(best)) if !trained.model.others.is_empty() => {
            format!(
                "saved {out}, with {} members from about epoch {}",
                trained.model.members().len(),
                best.number
            )
        }
        (_, Some(best)) => format!("saved {out}, with the weights of epoch {}", best.number),
        (_, None) => format!("saved {out}"),
    };
    Ok(say!("{ending} after {epochs} epochs in {seconds:.1} s; {outcome}")?)
}
