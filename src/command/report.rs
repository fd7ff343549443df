//! `--report`: one self-contained page. Users' text goes only through the template, which escapes
//! it; the charts hold none.

use std::ops::Range;
use std::path::Path;

use crate::{Epoch, Evaluation, Model, Score, Scores};
use anyhow::Result;
use minijinja::value::Serde;
use plotters::prelude::*;
use serde_json::json;

use crate::command::print::{count, figure, list};
use crate::command::scores::{self, MOST_CLASSES_SHOWN};

const BLUE: RGBColor = RGBColor(31, 103, 178);
const ORANGE: RGBColor = RGBColor(217, 112, 20);
/// The most points in a scatter, and the most targets that get one.
const MOST_POINTS: usize = 2000;
const MOST_TARGETS: usize = 8;
/// The most columns that get a bar.
const MOST_BARS: usize = 25;

/// Whether a model's page ranks its columns. Each takes a pass over some rows.
pub fn ranks_columns(model: &Model) -> bool {
    model.encoding.as_ref().is_some_and(|encoding| encoding.features().count() <= 200)
}

/// `rows` says which rows of `data` were scored.
pub fn write(
    path: &Path,
    model: &Model,
    evaluation: &Evaluation,
    data: &Path,
    rows: &str,
) -> Result<()> {
    let epochs = model.training.as_ref().map_or(&[][..], |training| &training.history.epochs);
    let curves = [
        curve(epochs, "loss", |score| Some(score.loss))?,
        curve(epochs, "accuracy", |score| score.accuracy)?,
    ];
    let (mut confusion, mut scatters, mut classes) = (Vec::new(), Vec::new(), 0);
    let (mut calibration, mut precision_recall) = (None, None);
    match &evaluation.scores {
        Scores::Classes(report, labels) => {
            classes = labels.len();
            let about = if let [_, second] = &labels[..] { second.as_str() } else { "each answer" };
            if report.reliability.len() > 1 {
                let chart = unit_square(
                    ["probability given", "share that came true"],
                    &report.reliability,
                    [0.0, 1.0],
                )?;
                calibration = Some(json!({ "about": about, "chart": chart }));
            }
            if let Some(ranking) = &report.ranking {
                let share = report.classes[1].rows as f64 / evaluation.rows as f64;
                let chart = unit_square(["recall", "precision"], &ranking.curve, [share; 2])?;
                precision_recall = Some(json!({ "about": about, "chart": chart }));
            }
            // Of very many classes, the first are shown.
            let shown = 0..labels.len().min(MOST_CLASSES_SHOWN);
            confusion.extend(shown.clone().map(|actual| {
                let cell = |rows: usize| json!({ "rows": rows, "share": rows as f64 / report.classes[actual].rows.max(1) as f64 });
                let cells: Vec<_> = shown.clone().map(|predicted| cell(report.confused(actual, predicted))).collect();
                json!({ "label": labels[actual], "cells": cells })
            }));
        }
        Scores::Numbers(_, targets) => {
            for target in targets.iter().take(MOST_TARGETS) {
                scatters.push(json!({ "name": target.name, "chart": scatter(&target.pairs)? }));
            }
        }
    }
    let most =
        evaluation.importance.first().map_or(1.0, |it| it.loss_increase.max(f64::MIN_POSITIVE));
    let bars = evaluation.importance.iter().take(MOST_BARS).map(|it| {
        json!({ "column": it.column, "rise": figure(it.loss_increase), "share": (it.loss_increase / most).max(0.0) })
    });
    let file = data
        .file_name()
        .filter(|_| data != Path::new("-"))
        .map_or("the data".into(), |it| it.to_string_lossy());
    let targets: Vec<&str> =
        model.encoding.iter().flat_map(|encoding| encoding.targets()).collect();
    let page = json!({
        "title": if targets.is_empty() { file.to_string() } else { format!("{} in {file}", list(&targets)) },
        "verdict": scores::verdict(evaluation),
        "importance": bars.collect::<Vec<_>>(),
        "calibration": calibration,
        "precision_recall": precision_recall,
        "thresholds": scores::thresholds(evaluation),
        "has_folds": !evaluation.folds.is_empty(),
        "is_comparable": epochs.iter().all(|it| it.training_sample.is_some()),
        "rows": format!("{} {rows}", count(evaluation.rows)),
        "summary": scores::summary(evaluation),
        "details": scores::details(evaluation),
        "curves": curves.into_iter().flatten().collect::<Vec<_>>(),
        "classes": classes,
        "confusion": confusion,
        "scatters": scatters,
        "sections": crate::command::inspect::sections(model),
    });
    let html = minijinja::Environment::new().render_named_str(
        "report.html",
        include_str!("report.html"),
        Serde(&page),
    )?;
    Ok(crate::write_atomically(path, html.as_bytes())?)
}

/// A range that holds the values, with a margin.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) =
        values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let margin = (0.04 * (high - low)).max(1e-6 * high.abs()).max(1e-30);
    low - margin..high + margin
}

type Chart<'a, 'b> = ChartContext<
    'a,
    SVGBackend<'b>,
    Cartesian2d<plotters::coord::types::RangedCoordf64, plotters::coord::types::RangedCoordf64>,
>;

fn chart(
    x: (&str, Range<f64>),
    y: (&str, Range<f64>),
    draw: impl FnOnce(&mut Chart<'_, '_>) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (460, 340)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(12)
            .margin_right(28)
            .x_label_area_size(44)
            .y_label_area_size(72)
            .build_cartesian_2d(x.1, y.1)?;
        let short = |value: &f64| {
            figure(*value).parse::<f64>().map_or(String::new(), |value| value.to_string())
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(x.0)
            .y_desc(y.0)
            .x_labels(6)
            .y_labels(6)
            .x_label_formatter(&short)
            .y_label_formatter(&short);
        mesh.label_style(("sans-serif", 15))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        draw(&mut chart)?;
        area.present()?;
    }
    Ok(svg)
}

fn curve(epochs: &[Epoch], name: &str, pick: fn(Score) -> Option<f64>) -> Result<Option<String>> {
    let points = |score: fn(&Epoch) -> Option<Score>| -> Vec<(f64, f64)> {
        let spaced = epochs.iter().rev().step_by(epochs.len() / MOST_POINTS + 1);
        spaced.filter_map(|epoch| Some((epoch.number as f64, pick(score(epoch)?)?))).collect()
    };
    let lines = [
        (points(|epoch| epoch.training_sample.or(Some(epoch.training))), BLUE),
        (points(|epoch| epoch.validation), ORANGE),
    ];
    if lines[0].0.is_empty() {
        return Ok(None);
    }
    let values = span(lines.iter().flat_map(|(points, _)| points).map(|point| point.1));
    let svg = chart(("epoch", 0.0..epochs.len().max(5) as f64), (name, values), |chart| {
        for (points, color) in lines {
            let size = if points.len() < 30 { 2 } else { 0 };
            chart.draw_series(
                LineSeries::new(points, color.filled().stroke_width(2)).point_size(size),
            )?;
        }
        Ok(())
    });
    svg.map(Some)
}

/// A line through some shares, beside the straight one from `reference[0]` to `reference[1]`.
fn unit_square(names: [&str; 2], points: &[(f64, f64)], reference: [f64; 2]) -> Result<String> {
    chart((names[0], 0.0..1.0), (names[1], 0.0..1.02), |chart| {
        chart.draw_series(LineSeries::new([(0.0, reference[0]), (1.0, reference[1])], ORANGE))?;
        let line = LineSeries::new(points.iter().copied(), BLUE.filled().stroke_width(2));
        chart.draw_series(line.point_size(if points.len() < 30 { 3 } else { 0 }))?;
        Ok(())
    })
}

fn scatter(pairs: &[(f64, f64)]) -> Result<String> {
    let sample = || pairs.iter().step_by(pairs.len() / MOST_POINTS + 1);
    let range = span(sample().flat_map(|&(predicted, actual)| [predicted, actual]));
    chart(("actual", range.clone()), ("predicted", range.clone()), |chart| {
        chart.draw_series(sample().map(|&(predicted, actual)| {
            Circle::new((actual, predicted), 2, BLUE.mix(0.4).filled())
        }))?;
        chart.draw_series(LineSeries::new(
            [(range.start, range.start), (range.end, range.end)],
            ORANGE,
        ))?;
        Ok(())
    })
}
