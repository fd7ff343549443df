//! `mlp inspect`

use std::path::PathBuf;

use crate::Model;
use anyhow::Result;
use serde_json::json;

use crate::command::print::{self, Facts, count, fact, say};

#[derive(clap::Args)]
pub struct Args {
    /// A model file or a checkpoint
    model: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let model = Model::load(&args.model)?;
    let architecture = model.mlp.architecture();
    if args.json {
        let columns = model
            .encoding
            .iter()
            .flat_map(|it| it.features())
            .map(|(name, kind)| json!({ "name": name, "kind": kind }));
        let targets: Vec<&str> = model.encoding.iter().flat_map(|it| it.targets()).collect();
        let description = json!({ "inputs": architecture.inputs(), "frequencies": architecture.frequencies(),
            "members": model.members().len(), "grid": architecture.grid(), "picture": model.picture, "layers": architecture.layers(),
            "parameters": architecture.parameter_count(), "loss": model.loss, "classes": model.classes,
            "columns": columns.collect::<Vec<_>>(), "targets": targets, "training": model.training });
        return Ok(say!("{description}")?);
    }
    for (title, facts) in sections(&model) {
        say!("{title}\n{}", print::grid(&facts, 2))?;
    }
    Ok(())
}

/// What there is to say of a model, under headings.
pub fn sections(model: &Model) -> Vec<(&'static str, Facts)> {
    let architecture = model.mlp.architecture();
    let mut network = vec![
        fact("network", architecture),
        fact("parameters", count(architecture.parameter_count())),
        fact("loss", model.loss),
    ];
    network
        .extend((!model.classes.is_empty()).then(|| fact("classes", print::list(&model.classes))));
    network.extend((!model.others.is_empty()).then(|| fact("members", model.members().len())));
    network.extend(model.picture.map(|size| fact("picture", size)));
    let axes = architecture
        .grid()
        .map(|grid| grid.axes.iter().map(|it| format!("{} to {}", it.low, it.high)));
    network.extend(axes.map(|axes| fact("grid's domain", print::list(&axes.collect::<Vec<_>>()))));
    let mut sections = vec![("model", network)];
    if let Some(encoding) = &model.encoding {
        let targets = encoding.targets().map(|name| (name, "target".into()));
        sections.push(("columns", print::columns(encoding.features().chain(targets))));
    }
    if let Some(training) = &model.training {
        let mut facts = vec![fact("device", &training.device), fact("rows", count(training.rows))];
        facts.extend(print::settings(&training.options));
        facts.push(fact("epochs run", training.history.epochs.len()));
        facts.extend(training.history.best().map(|best| {
            fact(if model.others.is_empty() { "epoch kept" } else { "best epoch" }, best.number)
        }));
        sections.push(("training", facts));
    }
    sections
}
