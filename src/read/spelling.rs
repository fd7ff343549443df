//! Which spellings are one category: `red`, `Red` and `ｒｅｄ`; or `1`, `1.00` and `+1`.

use std::collections::HashMap;

use crate::table::Decimal;

/// The text with its characters in their usual width, and its accents stored one way.
fn narrowed(text: &str) -> String {
    if text.is_ascii() { text.into() } else { crate::platform::nfkc(text) }
}

/// A plain decimal number without the signs and zeros that leave its value alone. It works on the
/// digits, since long codes would collide as floats.
fn bare_number(text: &str, decimal: Decimal) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mark = if decimal == Decimal::Comma && text.contains(',') { ',' } else { '.' };
    let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let negative = text.starts_with('-') && digits().any(|digit| digit != b'0');
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    Some(format!("{}0{whole}.{fraction}", if negative { "-" } else { "" }))
}

/// What all the spellings of one category have in common.
fn folded(text: &str, decimal: Decimal) -> String {
    let text = narrowed(text);
    bare_number(&text, decimal).unwrap_or_else(|| text.to_lowercase())
}

/// Whether spellings of this may mean different things: grades `a` and `A`, versions 1.1 and 1.10.
fn may_be_a_code(text: &str, decimal: Decimal) -> bool {
    match bare_number(text, decimal) {
        Some(bare) => !bare.ends_with('.'),
        None => text.chars().count() <= 2 && !["no", "ok", "on"].contains(&&*text.to_lowercase()),
    }
}

/// For each label, the index of the commonest one that has the same key.
fn commonest(labels: &[String], counts: &[usize], key: impl Fn(&str) -> String) -> Vec<usize> {
    let keys: Vec<String> = labels.iter().map(|label| key(label)).collect();
    let mut best: HashMap<&str, usize> = HashMap::new();
    for (at, key) in keys.iter().enumerate() {
        let best = best.entry(key).or_insert(at);
        *best = if counts[at] > counts[*best] { at } else { *best };
    }
    keys.iter().map(|key| best[key.as_str()]).collect()
}

/// For each of a training column's labels, which occur so often, the index of the one it stands for.
///
/// Spellings of a short code stay apart if both are common, unless longer labels show that the
/// column is written carelessly.
pub(super) fn merge(labels: &[String], counts: &[usize], decimal: Decimal) -> Vec<u32> {
    let by_width = commonest(labels, counts, narrowed);
    let mut totals = vec![0; labels.len()];
    by_width.iter().zip(counts).for_each(|(&at, count)| totals[at] += count);
    let by_fold = commonest(labels, &totals, |label| folded(label, decimal));
    let is_code = |at: usize| may_be_a_code(&narrowed(&labels[at]), decimal);
    let careless = by_width.iter().any(|&at| by_fold[at] != at && totals[at] > 0 && !is_code(at));
    let apart = |at: usize| !careless && is_code(at) && 20 * totals[at] >= totals[by_fold[at]];
    by_width.iter().map(|&at| if apart(at) { at } else { by_fold[at] } as u32).collect()
}

/// Finds labels among a model's: as they are spelled, or else in another spelling.
pub(super) struct Matcher<'a> {
    exact: HashMap<&'a str, usize>,
    narrowed: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl<'a> Matcher<'a> {
    /// `decimal` is the mark of the file that they came from.
    pub fn new(labels: &'a [String], decimal: Decimal) -> Self {
        // Backwards, so that the first of several spellings wins.
        let each = || labels.iter().enumerate().rev();
        Self {
            exact: each().map(|(at, label)| (label.as_str(), at)).collect(),
            narrowed: each().map(|(at, label)| (narrowed(label), at)).collect(),
            folded: each().map(|(at, label)| (folded(label, decimal), at)).collect(),
        }
    }

    pub fn find(&self, label: &str, decimal: Decimal) -> Option<usize> {
        let found = self.exact.get(label).or_else(|| self.narrowed.get(&narrowed(label)));
        found.or_else(|| self.folded.get(&folded(label, decimal))).copied()
    }
}

/// The usual other spellings of a label, for a runtime that can only compare text exactly.
#[cfg(feature = "onnx")]
pub(crate) fn respellings(label: &str) -> Vec<String> {
    if let Some(bare) = bare_number(label, Decimal::Point) {
        let value = bare.parse::<f64>().ok().filter(|value| value.abs() < 1e15);
        return value.iter().flat_map(|value| [format!("{value}"), format!("{value:?}")]).collect();
    }
    let lower = label.to_lowercase();
    let capital = lower.chars().take(1).flat_map(char::to_uppercase).chain(lower.chars().skip(1));
    vec![capital.collect(), label.to_uppercase(), lower]
}

#[test]
fn spellings_merge_unless_training_shows_a_short_code() {
    let merged = |labels: &[(&str, usize)]| {
        let (labels, counts): (Vec<String>, Vec<usize>) =
            labels.iter().map(|it| (it.0.into(), it.1)).unzip();
        merge(&labels, &counts, Decimal::Point)
    };
    assert_eq!(merged(&[("Red", 1), ("red", 9), ("ＲＥＤ", 1), ("blue", 5)]), [1, 1, 1, 3]);
    assert_eq!(merged(&[("1", 5), ("1.00", 5), ("+1", 5), ("-1", 5), ("10", 5)]), [0, 0, 0, 3, 4]);
    assert_eq!(merged(&[("a", 50), ("A", 40), ("Ａ", 30)]), [0, 1, 1]);
    assert_eq!(merged(&[("m", 500), ("M", 2)]), [0, 0]);
    assert_eq!(merged(&[("n", 5), ("N", 5), ("yes", 5), ("Yes", 5)]), [0, 0, 2, 2]);
    assert_eq!(merged(&[("90071992547409930", 1), ("90071992547409931", 1)]), [0, 1]);
}
