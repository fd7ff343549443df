//! `mlp import`

use std::path::PathBuf;

use crate::data::Task;
use crate::{Activation, Loss, Meaning, Model, check_outputs};
use anyhow::{Result, ensure};

use crate::command::flags::one_of;
use crate::command::print::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// An .onnx file, or a PyTorch state dict in safetensors
    file: PathBuf,
    /// Where to write the model
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// For a state dict: one activation for all hidden layers, or one for each
    #[arg(long, value_delimiter = ',', value_parser = one_of(Activation::ALL, Activation::name))]
    activation: Vec<Activation>,
    /// Whether the outputs are the logits of classes, or numbers [default: classes for several bare outputs]
    #[arg(long, value_parser = one_of(Task::ALL, Task::name))]
    task: Option<Task>,
    /// The loss to score and train it by, which also decides the task
    #[arg(long, conflicts_with = "task", value_parser = one_of(Loss::ALL, Loss::name))]
    loss: Option<Loss>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    check_outputs([&args.out], std::slice::from_ref(&args.file))?;
    let is_onnx =
        args.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
    let mut model = if is_onnx {
        Model::import_onnx(&args.file)?
    } else {
        Model::import_state_dict(&args.file, &args.activation)?
    };
    let architecture = model.mlp.architecture();
    let hidden = &architecture.layers()[..architecture.layers().len() - 1];
    let agrees = hidden
        .iter()
        .zip(args.activation.iter().cycle())
        .all(|(layer, &given)| layer.activation == given);
    ensure!(
        agrees,
        "the file holds its own activations, {architecture}, and --activation says otherwise"
    );
    let note = match (args.loss, args.task, model.task()) {
        (Some(loss), ..) => model.set_loss(loss),
        (None, Some(task), _) => model.set_task(task),
        _ if model.meaning() != Meaning::Unknown => None,
        (.., Task::Regression) => {
            Some("the outputs are taken as numbers; if they tell classes, pass --task classification".into())
        }
        (.., Task::Classification) => Some(
            "the outputs are taken as the logits of classes; if they are numbers, pass --task regression".into(),
        ),
    };
    print::notes(note.as_slice());
    model.save(&args.out)?;
    let (out, architecture) = (args.out.display().to_string(), model.mlp.architecture());
    match args.json {
        true => say!(
            "{}",
            serde_json::json!({ "model": out, "inputs": architecture.inputs(), "layers": architecture.layers(), "loss": model.loss })
        )?,
        false => say!("saved {out}: {architecture}")?,
    }
    Ok(())
}
