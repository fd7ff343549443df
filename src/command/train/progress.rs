//! What is shown while a job runs.

use std::ops::ControlFlow;

use crate::{Epoch, Event, Fit, Progress, Score};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde_json::json;

use super::signals;
use crate::command::print::{self, count, fact, figure, note, percent, say};

pub struct Display {
    json: bool,
    bar: ProgressBar,
    warned: bool,
}

impl Display {
    pub fn new(json: bool) -> Self {
        Self { json, bar: ProgressBar::hidden(), warned: false }
    }

    pub fn show(&mut self, progress: Progress<'_>) -> ControlFlow<()> {
        match progress {
            Progress::Started(fit) => {
                print_plan(fit);
                signals::listen();
                self.bar = bar(fit);
            }
            Progress::Advanced(fit, event) => {
                self.bar.set_position(fit.run().rows_done());
                if let Event::Epoch(epoch) = event {
                    // Nobody may be reading any more, but the model is still wanted.
                    self.bar.suspend(|| print_epoch(&epoch, fit.options().epochs, self.json)).ok();
                }
            }
            Progress::CheckpointFailed(error) if !std::mem::replace(&mut self.warned, true) => {
                self.bar.suspend(|| {
                    note!("{error}; the run goes on, and tries again after each epoch")
                });
            }
            Progress::CheckpointFailed(_) => {}
        }
        if signals::has_come() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn print_plan(fit: &Fit) {
    let (model, (train, validation)) = (fit.outline(), fit.rows());
    if !fit.columns().is_empty() {
        note!("columns\n{}", print::grid(&print::columns(fit.columns().iter().cloned()), 2));
        if !model.classes.is_empty() {
            note!("{}", print::grid(&[fact("classes:", print::list(&model.classes))], 2));
        }
    }
    print::notes(fit.notes());
    let architecture = model.mlp.architecture();
    let scaled = if fit.standardises_targets() { ", of standardised targets" } else { "" };
    let mut facts = vec![
        fact("device", fit.device()),
        fact(
            "rows",
            match model.members().len() {
                1 => format!("{} to train on, {} for validation", count(train), count(validation)),
                folds => format!("{} in {folds} folds, each left out by one member", count(train)),
            },
        ),
        fact(
            "network",
            format!("{architecture} ({} parameters)", count(architecture.parameter_count())),
        ),
        fact("loss", format!("{}{scaled}", model.loss)),
    ];
    facts.extend(print::settings(fit.options()));
    note!("training\n{}", print::grid(&facts, 2));
    if fit.run().steps_done() > 0 {
        note!("resuming after epoch {}", fit.run().history().epochs.len());
    }
}

fn bar(fit: &Fit) -> ProgressBar {
    let speed = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        out.write_str(&count(state.per_sec() as usize)).unwrap_or(())
    };
    let style =
        ProgressStyle::with_template("{wide_bar} {percent:>3}%  {speed} rows/s  {eta} left");
    let style = style.expect("the template is well formed").with_key("speed", speed);
    let bar = ProgressBar::new(fit.run().total_rows())
        .with_style(style)
        .with_position(fit.run().rows_done());
    bar.reset_eta();
    bar
}

fn describe(score: Score) -> String {
    let accuracy = score.accuracy.map(|accuracy| format!(", accuracy {}", percent(accuracy)));
    format!("loss {}{}", figure(score.loss), accuracy.unwrap_or_default())
}

fn print_epoch(epoch: &Epoch, epochs: usize, json: bool) -> std::io::Result<()> {
    let Epoch { number, training, validation, learning_rate, .. } = *epoch;
    if json {
        return say!(
            "{}",
            json!({ "epoch": number, "loss": training.loss, "accuracy": training.accuracy, "learning_rate": learning_rate,
            "validation_loss": validation.map(|score| score.loss), "validation_accuracy": validation.and_then(|score| score.accuracy) })
        );
    }
    let validation = validation.map(|score| format!("   validation {}", describe(score)));
    note!(
        "epoch {number:>0$}/{epochs}   {1}{2}",
        epochs.to_string().len(),
        describe(training),
        validation.unwrap_or_default()
    );
    Ok(())
}
