//! A table's column encoding as ONNX nodes: the same arithmetic as `Coding::encode`.

use std::collections::HashSet;

use super::builder::Builder;
use super::proto::{Attribute, DOUBLE, FLOAT, INT64, STRING};
use crate::read::{Missing, respellings};
use crate::table::{Coding, Encoding, Feature, MISSING, Scale};

/// Adds an input of shape `[batch, 1]` for each column, and returns the network's inputs.
pub(super) fn encode(graph: &mut Builder, encoding: &Encoding) -> String {
    let (mut embedded, mut plain, codes) = (Vec::new(), Vec::new(), &encoding.missing_codes);
    for Feature { column, coding } in &encoding.features {
        let (own, others) = match coding {
            Coding::Number { scale } => {
                let value =
                    graph.input(column, if scale.origin == 0.0 { FLOAT } else { DOUBLE }, 1);
                number(graph, value, scale.origin != 0.0, scale, &Missing::new(codes).numbers)
            }
            Coding::Date { scale, periods, .. } => {
                let days = graph.input(column, DOUBLE, 1);
                let (own, mut others) = number(graph, days.clone(), true, scale, &[]);
                others.extend(
                    periods.iter().flat_map(|&period| cycle(graph, &days, scale.origin, period)),
                );
                (own, others)
            }
            Coding::Category { labels, has_missing, embedded } => {
                category(graph, column, labels, *has_missing, *embedded, codes)
            }
        };
        embedded.extend(own);
        plain.extend(others);
    }
    graph.join(&[embedded, plain].concat())
}

/// A column's input for an embedding, if it has one, and its other inputs.
type Inputs = (Option<String>, Vec<String>);

/// The sine and the cosine of a date's place in a cycle, or zeros if it is missing.
fn cycle(graph: &mut Builder, days: &str, origin: f64, period: f64) -> [String; 2] {
    // The date is rounded to an f32 on the way, as `Coding::encode` gets it.
    let (origin, period) =
        (graph.numbers(DOUBLE, &[], &[origin]), graph.numbers(DOUBLE, &[], &[period]));
    let offset = graph.apply("Sub", &[days, &origin]);
    let offset = graph.cast(&offset, FLOAT);
    let offset = graph.cast(&offset, DOUBLE);
    let day = graph.apply("Add", &[&offset, &origin]);
    let turns = graph.apply("Div", &[&day, &period]);
    let whole = graph.apply("Round", &[&turns]);
    let part = graph.apply("Sub", &[&turns, &whole]);
    let part = graph.cast(&part, FLOAT);
    let angle = graph.combine(&part, "Mul", &[std::f32::consts::TAU]);
    let (missing, zero) = (graph.apply("IsNaN", &[days]), graph.floats(&[], &[0.0]));
    ["Sin", "Cos"].map(|wave| {
        let wave = graph.apply(wave, &[&angle]);
        graph.apply("Where", &[&missing, &zero, &wave])
    })
}

fn number(
    graph: &mut Builder,
    mut value: String,
    is_double: bool,
    scale: &Scale,
    missing_codes: &[f64],
) -> Inputs {
    let mut missing = graph.apply("IsNaN", &[&value]);
    for &code in missing_codes {
        let code = match is_double {
            false => graph.floats(&[], &[code as f32]),
            true => graph.numbers(DOUBLE, &[], &[code]),
        };
        let is_code = graph.apply("Equal", &[&value, &code]);
        missing = graph.apply("Or", &[&missing, &is_code]);
    }
    if is_double {
        let origin = graph.numbers(DOUBLE, &[], &[scale.origin]);
        value = graph.apply("Sub", &[&value, &origin]);
        value = graph.cast(&value, FLOAT);
    }
    let center = graph.floats(&[], &[scale.center]);
    let x = graph.apply("Where", &[&missing, &center, &value]);

    let mut parts = Vec::from_iter((!scale.embedded).then(|| clipped(graph, &x, scale)));

    let mut rank = None;
    if scale.knots.len() > 1 {
        let (starts, widths): (Vec<f32>, Vec<f32>) =
            scale.knots.windows(2).map(|knots| (knots[0], knots[1] - knots[0])).unzip();
        let offsets = graph.combine(&x, "Sub", &starts);
        let ramps = graph.combine(&offsets, "Div", &widths);
        let ramps = graph.clip(&ramps, 0.0, 1.0);
        match scale.embedded {
            true => {
                rank = Some(graph.apply_with(
                    "ReduceMean",
                    &[&ramps],
                    vec![Attribute::ints("axes", vec![1])],
                ))
            }
            false => parts.push(graph.combine(&ramps, "Sub", &[0.5])),
        }
    }
    parts.extend(scale.has_missing.then(|| graph.cast(&missing, FLOAT)));
    (rank, parts)
}

/// A number, scaled and softly clipped.
fn clipped(graph: &mut Builder, x: &str, scale: &Scale) -> String {
    let centered = graph.combine(x, "Sub", &[scale.center]);
    let scaled = graph.combine(&centered, "Div", &[scale.spread]);
    let scaled = graph.clip(&scaled, -1e9, 1e9);
    let square = graph.apply("Mul", &[&scaled, &scaled]);
    let square = graph.combine(&square, "Add", &[scale.limit * scale.limit]);
    let scaled = graph.combine(&scaled, "Mul", &[scale.limit]);
    let root = graph.apply("Sqrt", &[&square]);
    graph.apply("Div", &[&scaled, &root])
}

fn category(
    graph: &mut Builder,
    column: &str,
    labels: &[String],
    has_missing: bool,
    embedded: bool,
    missing_codes: &[String],
) -> Inputs {
    let text = graph.input(column, STRING, 1);
    let numbers = missing_codes.iter().filter(|code| code.parse::<f64>().is_ok());
    let missing = MISSING.map(String::from).into_iter().chain(missing_codes.to_vec());
    let slot = if has_missing { labels.len() as i64 } else { -1 };
    let missing = missing.chain(numbers.flat_map(|code| respellings(code))).map(|key| (key, slot));
    let respelled = labels
        .iter()
        .zip(0..)
        .flat_map(|(label, at)| respellings(label).into_iter().map(move |key| (key, at)));
    // The first meaning of a text holds.
    let mut seen = HashSet::new();
    let pairs = labels.iter().cloned().zip(0..).chain(missing).chain(respelled);
    let pairs = pairs.filter(|(key, _)| seen.insert(key.clone()));
    let (keys, indices) = pairs.map(|(key, at)| (key.into_bytes(), at)).unzip();
    let attributes = vec![
        Attribute::strings("keys_strings", keys),
        Attribute::ints("values_int64s", indices),
        Attribute::int("default_int64", -1),
    ];
    let index = graph.apply_with("LabelEncoder", &[&text], attributes);
    if embedded {
        let index = graph.cast(&index, FLOAT);
        return (Some(graph.combine(&index, "Add", &[1.0])), Vec::new());
    }
    let slots: Vec<i64> = (0..(labels.len() + usize::from(has_missing)) as i64).collect();
    let slots = graph.numbers(INT64, &[slots.len()], &slots);
    let chosen = graph.apply("Equal", &[&index, &slots]);
    (None, vec![graph.cast(&chosen, FLOAT)])
}
