//! `mlp demo`: why hidden layers matter, in two pictures.

use std::time::Instant;

use crate::Activation::{Identity, Relu};
use crate::{
    Architecture, Dataset, FitOptions, Loss, Matrix, Mlp, Schedule, Targets, Trainer, Workload,
    data,
};
use anyhow::Result;
use console::{Color, style};

use crate::command::flags::DeviceFlags;
use crate::command::print::{percent, say};

const WIDTH: usize = 38;
const HEIGHT: usize = 19;
/// For each class: its region, its points, and their colour.
const MARKS: [(char, char, Color); 3] =
    [('.', 'o', Color::Red), ('-', 'x', Color::Green), (':', '#', Color::Blue)];

#[derive(clap::Args)]
pub struct Args {
    /// Print the two scores as JSON lines, without the pictures
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceFlags,
}

pub fn run(args: &Args) -> Result<()> {
    let (train, test) = (data::spirals(900, 3, 0)?, data::spirals(300, 3, 1)?);
    let options = FitOptions {
        epochs: 60,
        batch: 64,
        learning_rate: 0.02,
        schedule: Schedule::Cosine,
        ..FitOptions::default()
    };
    let networks = [
        ("linear", Architecture::new(2)),
        ("MLP", Architecture::new(2).layer(32, Relu).layer(32, Relu)),
    ];
    let larger = networks[1].1.clone().layer(3, Identity);
    let device = args.device.open(Some(&Workload::training(&larger, train.rows(), &options)))?;
    let mut panels = Vec::new();
    for (name, hidden) in networks {
        let (started, architecture) = (Instant::now(), hidden.layer(3, Identity));
        let mut trainer =
            Trainer::new(&device, Mlp::random(architecture.clone(), 0)?, Loss::CrossEntropy)?;
        trainer.fit(&train, &options)?;
        let (accuracy, seconds) =
            (trainer.evaluate(&test)?.accuracy.unwrap_or(0.0), started.elapsed().as_secs_f64());
        if args.json {
            say!(
                "{}",
                serde_json::json!({ "model": name, "device": device.to_string(), "accuracy": accuracy, "seconds": seconds })
            )?;
            continue;
        }
        let mut lines = vec![format!("{:WIDTH$}", format!("{name}: {architecture}"))];
        lines.extend(picture(&mut trainer, &test)?);
        lines.push(format!(
            "{:WIDTH$}",
            format!("{} of new points, in {seconds:.2} s", percent(accuracy))
        ));
        panels.push(lines);
    }
    if let [linear, mlp] = &panels[..] {
        say!(
            "Three spirals (o x #) and the regions that each model gives them (. - :)\non {device}\n"
        )?;
        linear
            .iter()
            .zip(mlp)
            .try_for_each(|(left, right)| say!("{left}   {}", right.trim_end()))?;
        say!(
            "\nNow try your own data: mlp train table.csv --target COLUMN --out model.safetensors"
        )?;
    }
    Ok(())
}

/// The class that the network gives each cell of the square -1..1, with `points` drawn on top.
fn picture(trainer: &mut Trainer, points: &Dataset) -> Result<Vec<String>> {
    let center = |cell: usize, cells: usize| (2 * cell + 1) as f32 / cells as f32 - 1.0;
    let grid = Matrix::from_fn(WIDTH * HEIGHT, 2, |at, axis| {
        [center(at % WIDTH, WIDTH), center(at / WIDTH, HEIGHT)][axis]
    });
    let region = |outputs| MARKS[Loss::CrossEntropy.class_of(outputs)];
    let outputs = trainer.predict(&grid)?;
    let mut cells: Vec<String> = outputs
        .iter()
        .map(region)
        .map(|(mark, _, color)| style(mark).fg(color).to_string())
        .collect();
    if let Targets::Classes(labels) = points.targets() {
        let cell = |value: f32, cells: usize| {
            (((value + 1.0) / 2.0 * cells as f32) as usize).min(cells - 1)
        };
        for (row, label) in labels.into_iter().enumerate() {
            let (point, (_, mark, color)) = (points.input(row), MARKS[label as usize]);
            cells[cell(point[1], HEIGHT) * WIDTH + cell(point[0], WIDTH)] =
                style(mark).fg(color).bold().to_string();
        }
    }
    Ok(cells.chunks(WIDTH).map(<[String]>::concat).collect())
}
