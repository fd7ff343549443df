//! Printing. Results go to stdout, and notes and progress to stderr. Neither panics on a closed pipe.

use std::io::ErrorKind;

use crate::{FitOptions, Optimizer, OptimizerKind};

/// Prints a line of the result.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stdout(), $($line)*)
    }};
}
pub(crate) use say;

/// Prints a note.
macro_rules! note {
    ($($line:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stderr(), $($line)*).ok();
    }};
}
pub(crate) use note;

/// Prints the library's notes.
pub fn notes(notes: &[String]) {
    notes.iter().for_each(|line| note!("{}", crate::command::remedy::with_flags(line)));
}

/// Whether the reader of our output has had enough, as `head` does, which is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let from_csv = error.downcast_ref::<csv::Error>().and_then(|error| match error.kind() {
        csv::ErrorKind::Io(cause) => Some(cause),
        _ => None,
    });
    from_csv.or(error.downcast_ref()).is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

/// `1234567` as `1,234,567`.
pub fn count(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

/// A number to about four significant digits.
pub fn figure(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        size if (1e-4..1e9).contains(&size) => {
            format!("{number:.*}", (3.0 - size.log10().floor()).max(0.0) as usize)
        }
        _ => format!("{number:.3e}"),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// Rows in aligned columns, indented. The first `left` columns are text, and the others numbers.
pub fn grid(rows: &[Vec<String>], left: usize) -> String {
    // A user's text may hold line breaks or terminal codes.
    let visible = |cell: &String| cell.replace(char::is_control, "�");
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(visible).collect()).collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| console::measure_text_width(cell))
            .max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let alignment =
                if column < left { console::Alignment::Left } else { console::Alignment::Right };
            format!("  {}", console::pad_str(cell, widths[column], alignment, None))
        });
        cells.collect::<String>().trim_end().to_string()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Names and values, as [`grid`] takes them.
pub type Facts = Vec<Vec<String>>;

pub fn fact(name: &str, value: impl ToString) -> Vec<String> {
    vec![name.into(), value.to_string()]
}

/// The settings in force. Those that are off are left out.
pub fn settings(options: &FitOptions) -> Facts {
    let FitOptions { optimizer, learning_rate, schedule, .. } = options;
    let mut facts = vec![
        fact("optimizer", optimizer.kind),
        fact("learning rate", format!("{learning_rate}, {schedule}")),
        fact("batch", options.batch),
        options.steps.map_or(fact("epochs", options.epochs), |steps| fact("steps", steps)),
    ];
    let unusual = |value: f64, usual: f64| if value == usual { 0.0 } else { value };
    let optional = [
        ("warm-up steps", options.warmup as f64),
        ("gamma", if schedule.uses_gamma() { options.gamma } else { 0.0 }),
        (
            if optimizer.kind == OptimizerKind::Sgd { "momentum" } else { "beta1" },
            optimizer.momentum,
        ),
        ("beta2", unusual(optimizer.beta2, Optimizer::ADAM.beta2)),
        ("weight decay", optimizer.weight_decay),
        ("lookup rate", unusual(options.lookup_rate, 1.0)),
        ("lookup decay", options.lookup_decay),
        ("L2 penalty", options.l2),
        ("clipping norm", options.clip.unwrap_or(0.0)),
        ("label smoothing", options.label_smoothing),
        ("patience", options.patience.unwrap_or(0) as f64),
    ];
    facts.extend(
        optional.iter().filter(|(_, value)| *value > 0.0).map(|(name, value)| fact(name, value)),
    );
    let epsilon = optimizer.epsilon;
    facts.extend(
        (epsilon != Optimizer::ADAM.epsilon).then(|| fact("epsilon", format!("{epsilon:e}"))),
    );
    facts.extend((!options.dropout.is_empty()).then(|| fact("dropout", list(&options.dropout))));
    facts.extend(
        (!options.class_weights.is_empty())
            .then(|| fact("class weights", list(&options.class_weights))),
    );
    facts.push(fact("seed", options.seed));
    facts
}

/// A line for each column, or of very many, for the first and then for each kind among the rest.
pub fn columns(all: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Facts {
    const MOST: usize = 60;
    let (mut facts, mut others) =
        (Facts::new(), std::collections::BTreeMap::<String, usize>::new());
    for (name, kind) in all {
        if facts.len() < MOST || (kind.starts_with("target") && facts.len() < 2 * MOST) {
            facts.push(fact(name.as_ref(), kind));
        } else {
            let general = kind.split([',', ';']).next().and_then(|it| it.split(" of ").next());
            *others.entry(general.unwrap_or_default().into()).or_default() += 1;
        }
    }
    facts.extend(
        others.iter().map(|(kind, &more)| fact(&format!("and {} more", count(more)), kind)),
    );
    facts
}

/// Items with commas between them, or the first few of very many.
pub fn list(items: &[impl ToString]) -> String {
    let shown: Vec<String> = items.iter().take(30).map(ToString::to_string).collect();
    shown.join(", ") + if items.len() > shown.len() { ", …" } else { "" }
}
