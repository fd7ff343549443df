//! `mlp predict`

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use crate::data::Size;
use crate::{Answers, AtomicFile, Model, check_outputs};
use anyhow::{Context, Result, bail, ensure};

use crate::command::flags::{DataFlags, DeviceFlags};
use crate::command::print::{self, note, say};
use crate::command::sheet::{Contents, Sheet, Style};

const PICTURES: [&str; 3] = ["png", "jpg", "jpeg"];

#[derive(clap::Args)]
pub struct Args {
    /// A model file
    model: PathBuf,
    /// A CSV or Parquet table (- for standard input), an IDX or NPY file, or an MNIST-style folder. A picture's model needs none
    data: Option<PathBuf>,
    /// Write the answers, or a .png or .jpg picture, to this file, which is replaced only once all have been worked out
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The size of the picture to render: WIDTHxHEIGHT, or a width alone to keep its shape [default: its own]
    #[arg(long, value_parser = sides, conflicts_with = "data")]
    size: Option<(usize, Option<usize>)>,
    /// Print the last layer's outputs instead
    #[arg(long, conflicts_with = "probabilities")]
    raw: bool,
    /// Add a column with the probability of each class
    #[arg(long)]
    probabilities: bool,
    /// For numbers: add the ends of an interval that holds the truth in this share of rows, such as 0.9
    #[arg(long, value_name = "SHARE", conflicts_with_all = ["raw", "probabilities"], requires = "data")]
    interval: Option<f64>,
    /// For two classes: answer the second wherever its probability reaches this
    #[arg(long, value_name = "PROBABILITY", conflicts_with_all = ["raw", "interval"], requires = "data")]
    threshold: Option<f64>,
    /// Columns of the table to copy to the output, after the answers
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    keep: Vec<String>,
    /// Print a JSON object for each row, in place of CSV
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data_flags: DataFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

fn sides(text: &str) -> Result<(usize, Option<usize>), std::num::ParseIntError> {
    match text.split_once(['x', 'X', '×']) {
        Some((width, height)) => Ok((width.parse()?, Some(height.parse()?))),
        None => Ok((text.parse()?, None)),
    }
}

fn render(args: &Args) -> Result<()> {
    check_outputs(&args.out, std::slice::from_ref(&args.model))?;
    let model = Model::load(&args.model)?;
    let own = model
        .picture
        .context("the model was not trained on a picture, so it needs DATA to answer for")?;
    let out = args.out.as_ref().filter(|_| PICTURES.contains(&extension(args).as_str()));
    let out =
        out.context("a picture's model renders to a file\n  pass --out with a .png or .jpg name")?;
    ensure!(
        !(args.raw || args.probabilities) && args.keep.is_empty(),
        "--raw, --probabilities and --keep go with DATA"
    );
    let size = args.size.map(|(width, height)| {
        height.map_or(own.with_width(width), |height| Size { width, height })
    });
    let picture = model.render(size, args.device.options())?;
    picture.save(out)?;
    let (size, out) = (picture.size(), out.display().to_string());
    match args.json {
        true => say!(
            "{}",
            serde_json::json!({ "file": out, "width": size.width, "height": size.height })
        )?,
        false => say!("saved {out}, of {size} pixels")?,
    }
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    let Some(data) = &args.data else { return render(args) };
    let (data, style) = (args.data_flags.data(data), style(args)?);
    check_outputs(&args.out, &[data.files(), vec![args.model.clone()]].concat())?;
    let model = Model::load(&args.model)?;
    let mut answers = model.answers(data, &args.keep, args.device.options())?;
    let contents = match args.raw {
        true => Contents::Outputs,
        false => {
            let (model, probabilities, threshold) =
                (answers.model(), args.probabilities, args.threshold);
            probabilities.then(|| model.check_probabilities()).transpose()?;
            threshold.map(|threshold| model.check_threshold(threshold)).transpose()?;
            let margins = args.interval.map(|share| model.interval(share)).transpose()?;
            Contents::Answers { probabilities, threshold, margins: margins.unwrap_or_default() }
        }
    };
    let early = answers.notes();
    print::notes(&early);
    note!("running on {}", answers.device());

    match &args.out {
        Some(path) => {
            let mut file = AtomicFile::create(path)?;
            let written = write(&mut answers, &contents, style, &mut file);
            written.with_context(|| format!("{} is left as it was", path.display()))?;
            file.commit()?;
        }
        None => write(&mut answers, &contents, style, &mut std::io::stdout().lock())?,
    }
    print::notes(&answers.notes()[early.len()..]);
    Ok(())
}

fn extension(args: &Args) -> String {
    let extension = args.out.as_ref().and_then(|path| path.extension()).unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

fn style(args: &Args) -> Result<Style> {
    Ok(match extension(args).as_str() {
        other if PICTURES.contains(&other) => {
            bail!(
                "answers for DATA are written as text, not as .{other}\n  to render a picture's model, leave DATA out"
            )
        }
        other @ ("parquet" | "xlsx" | "xls" | "npy" | "gz" | "zip") => {
            bail!("answers are written as text, not as .{other}\n  use .csv, .tsv or .jsonl")
        }
        _ if args.json => Style::Json,
        "json" | "jsonl" => Style::Json,
        "tsv" => Style::Delimited(b'\t'),
        _ => Style::Delimited(b','),
    })
}

fn write(
    answers: &mut Answers<'_>,
    contents: &Contents,
    style: Style,
    out: &mut dyn Write,
) -> Result<()> {
    // The first block comes before the header, so that a file that fails at once prints nothing.
    let (mut block, mut out) = (answers.next_block()?, BufWriter::with_capacity(1 << 16, out));
    let mut sheet = Sheet::new(answers.model(), answers.kept_names(), contents, style, &mut out)?;
    while let Some((outputs, kept)) = block {
        sheet.write(answers.model(), &outputs, &kept)?;
        block = answers.next_block()?;
    }
    sheet.finish()?;
    Ok(out.flush()?)
}
