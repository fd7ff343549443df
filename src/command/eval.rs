//! `mlp eval`

use std::path::PathBuf;

use crate::{Model, check_outputs};
use anyhow::Result;

use crate::command::flags::{DataFlags, DeviceFlags};
use crate::command::print::{self, count, note, say};
use crate::command::scores;

#[derive(clap::Args)]
pub struct Args {
    /// A model file
    model: PathBuf,
    /// A CSV or Parquet table (- for standard input), an IDX or NPY file, an MNIST-style folder, or a picture
    data: PathBuf,
    /// Write a page with the scores and the learning curves
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Rank the columns by how much the loss rises when each is shuffled
    #[arg(long)]
    importance: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_flags: DataFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let data = args.data_flags.data(&args.data);
    check_outputs(&args.report, &[data.files(), vec![args.model.clone()]].concat())?;
    let model = Model::load(&args.model)?;
    let evaluation = match args.importance
        || (args.report.is_some() && crate::command::report::ranks_columns(&model))
    {
        true => model.evaluate_with_importance(data, args.device.options())?,
        false => model.evaluate(data, args.device.options())?,
    };
    print::notes(&evaluation.notes);
    note!("running on {}", evaluation.device);
    if let Some(path) = &args.report {
        crate::command::report::write(path, &model, &evaluation, &args.data, "rows")?;
    }
    if args.json {
        return Ok(say!("{}", evaluation.to_json())?);
    }
    say!("{} rows\n{}", count(evaluation.rows), print::grid(&scores::summary(&evaluation), 1))?;
    scores::verdict(&evaluation).map_or(Ok(()), |verdict| say!("{verdict}"))?;
    for lines in [
        scores::details(&evaluation),
        scores::confusion(&evaluation),
        scores::thresholds(&evaluation),
    ] {
        if lines.len() > 2 {
            say!("\n{}", print::grid(&lines, 1))?;
        }
    }
    if args.importance {
        say!("\n{}", print::grid(&scores::importance(&evaluation), 1))?;
    }
    Ok(())
}
