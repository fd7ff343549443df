//! An evaluation as lines of text, each list under its header.

use crate::{Evaluation, FoldScore, Scores};

use crate::command::print::{Facts, count, figure, percent};

/// With more classes than this, a confusion matrix is too large to read.
pub const MOST_CLASSES_SHOWN: usize = 40;
/// The most classes or targets that get a line of their own.
const MOST_LINES: usize = 200;

fn optional(value: Option<f64>, format: fn(f64) -> String) -> String {
    value.map_or("-".into(), format)
}

/// The scores beside a baseline's.
pub fn summary(evaluation: &Evaluation) -> Facts {
    let line = |name: &str, ours: String, baseline: String| vec![name.into(), ours, baseline];
    let with_spread =
        |value: f64, score: fn(&FoldScore) -> Option<f64>, format: fn(f64) -> String| {
            format(value)
                + &evaluation.spread(score).map_or(String::new(), |it| format!(" ± {}", format(it)))
        };
    let mut lines = match &evaluation.scores {
        Scores::Classes(report, _) => {
            let mut lines = vec![
                line("", "model".into(), "baseline (commonest class)".into()),
                line(
                    "accuracy",
                    with_spread(report.accuracy, |it| it.accuracy, percent),
                    percent(report.baseline_accuracy),
                ),
            ];
            if let Some(ranking) = &report.ranking {
                let share = report.classes[1].rows as f64 / evaluation.rows as f64;
                lines.push(line("ROC AUC", figure(ranking.roc_auc), figure(0.5)));
                lines.push(line(
                    "average precision",
                    figure(ranking.average_precision),
                    figure(share),
                ));
            }
            lines
        }
        Scores::Numbers(score, _) => vec![
            line("", "model".into(), "baseline (the mean)".into()),
            line(
                "RMSE",
                with_spread(score.rmse, |it| it.rmse, figure),
                figure(score.baseline_rmse),
            ),
            line("MAE", figure(score.mae), figure(score.baseline_mae)),
            line("R²", optional(score.r2, figure), "0".into()),
        ],
    };
    if let (Some(psnr), Scores::Numbers(score, _)) = (evaluation.psnr, &evaluation.scores) {
        let [ours, baseline] =
            [psnr, -20.0 * score.baseline_rmse.log10()].map(|it| format!("{it:.2} dB"));
        lines.insert(1, line("PSNR", ours, baseline));
    }
    let name = format!("loss ({})", evaluation.loss_kind);
    lines.push(line(
        &name,
        with_spread(evaluation.loss, |it| Some(it.loss), figure),
        figure(evaluation.baseline_loss),
    ));
    lines
}

/// What the scores leave a reader to notice.
pub fn verdict(evaluation: &Evaluation) -> Option<&'static str> {
    (!evaluation.beats_baseline())
        .then_some("The model is no better than the baseline on these rows.")
}

/// For two classes, a line for each of some thresholds.
pub fn thresholds(evaluation: &Evaluation) -> Facts {
    let Scores::Classes(report, labels) = &evaluation.scores else { return Facts::new() };
    let lines = report.ranking.iter().flat_map(|it| &it.thresholds).map(|it| {
        vec![
            it.threshold.to_string(),
            count(it.rows),
            optional(it.precision, percent),
            percent(it.recall),
        ]
    });
    let name = format!("threshold for {}", labels.last().map_or("", String::as_str));
    [vec![name, "rows".into(), "precision".into(), "recall".into()]]
        .into_iter()
        .chain(lines)
        .collect()
}

/// A line for each column, if they have been ranked.
pub fn importance(evaluation: &Evaluation) -> Facts {
    let lines = evaluation
        .importance
        .iter()
        .take(MOST_LINES)
        .map(|it| vec![it.column.clone(), figure(it.loss_increase)]);
    [vec!["column".into(), "rise in the loss when shuffled".into()]]
        .into_iter()
        .chain(lines)
        .collect()
}

/// A line for each class or target.
pub fn details(evaluation: &Evaluation) -> Facts {
    let (header, mut lines): (_, Facts) = match &evaluation.scores {
        Scores::Classes(report, labels) => {
            let each = labels.iter().zip(&report.classes);
            let lines = each.map(|(label, it)| {
                let shares = [it.precision, it.recall].map(|share| optional(share, percent));
                [[label.clone(), count(it.rows)], shares].concat()
            });
            (["class", "rows", "precision", "recall"], lines.collect())
        }
        Scores::Numbers(_, targets) => {
            let lines = targets.iter().map(|it| {
                let r2 = optional(it.score.r2, figure);
                vec![it.name.clone(), figure(it.score.rmse), figure(it.score.mae), r2]
            });
            (["target", "RMSE", "MAE", "R²"], lines.collect())
        }
    };
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(vec![format!("and {} more, in --json", count(more))]);
    }
    [header.map(String::from).to_vec()].into_iter().chain(lines).collect()
}

/// The confusion matrix, if there are classes and not too many.
pub fn confusion(evaluation: &Evaluation) -> Facts {
    match &evaluation.scores {
        Scores::Classes(report, labels) if labels.len() <= MOST_CLASSES_SHOWN => {
            let line = |(actual, label): (usize, &String)| {
                let counts =
                    (0..labels.len()).map(|guess| report.confused(actual, guess).to_string());
                [label.clone()].into_iter().chain(counts).collect()
            };
            let header = [&["actual \\ predicted".into()], &labels[..]].concat();
            [header].into_iter().chain(labels.iter().enumerate().map(line)).collect()
        }
        _ => Facts::new(),
    }
}
