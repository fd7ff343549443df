//! A training table's target column: whether it holds classes or numbers, and its labels.

use std::collections::HashMap;

use super::number::number;
use super::request::{Reading, Request, Role};
use super::source::check_size;
use super::spelling;
use super::typed::as_labels;
use crate::Result;
use crate::network::Task;
use crate::table::{Column, Dictionary, Schema, TargetValues};

/// The most classes in a table's target.
const MOST_CLASSES: usize = 10_000;
/// The most distinct whole numbers that are taken for classes unasked.
const MOST_CODES: usize = 20;

/// A target column's values. Text is kept as labels until there are too many for classes.
pub(super) struct Target {
    column: usize,
    task: Option<Task>,
    dictionary: Dictionary,
    codes: Vec<u32>,
    /// Filled in place of the two above.
    numbers: Vec<f64>,
}

impl Target {
    pub fn new(column: usize, task: Option<Task>) -> Self {
        Self {
            column,
            task,
            dictionary: Dictionary::default(),
            codes: Vec::new(),
            numbers: Vec::new(),
        }
    }

    /// How its next rows should be read.
    pub fn request(&self, schema: &Schema) -> Request {
        let reading = match self.task {
            _ if !self.numbers.is_empty() => Reading::Number,
            Some(Task::Classification) => Reading::Category,
            _ if schema.is_text => Reading::Category,
            Some(Task::Regression) => Reading::Number,
            None => Reading::Any,
        };
        Request { column: self.column, reading, role: Role::NewTarget }
    }

    /// Appends the rows `kept`, none of which is missing. `places` has every row so far.
    pub fn push(
        &mut self,
        column: &Column,
        kept: &[usize],
        places: &[u64],
        schema: &Schema,
    ) -> Result<()> {
        let name = &schema.names[self.column];
        match column {
            Column::Numbers(values) => self.numbers.extend(kept.iter().map(|&row| values[row])),
            Column::Dates(_) => {
                return Err(schema.fault(format!(
                    "the target {name:?} holds dates\n  turn them into numbers first"
                )));
            }
            Column::Categories { labels, codes } => {
                let mut own = vec![None; labels.len()];
                for code in kept.iter().filter_map(|&row| codes[row]).map(|code| code as usize) {
                    own[code] = own[code].or_else(|| self.dictionary.learn(&labels[code]));
                    self.codes.extend(own[code]);
                }
            }
        }
        if self.dictionary.labels.len() > MOST_CLASSES {
            if !self.is_text_of_numbers(schema) {
                let advice = "choose another target, or pass `task` regression for numbers";
                return Err(schema.fault(format!(
                    "the target {name:?} has more than {MOST_CLASSES} classes\n  {advice}"
                )));
            }
            self.numbers = self.parse(places, schema)?;
            (self.dictionary, self.codes) = Default::default();
        }
        Ok(())
    }

    fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.dictionary.labels.len()];
        self.codes.iter().for_each(|&code| counts[code as usize] += 1);
        counts
    }

    fn is_text_of_numbers(&self, schema: &Schema) -> bool {
        match self.task {
            _ if !schema.is_text => false,
            Some(task) => task == Task::Regression,
            #[cfg(feature = "table")]
            None => super::csv::are_numbers(
                &self.dictionary.labels,
                Some(&self.counts()),
                schema.decimal,
            ),
            #[cfg(not(feature = "table"))]
            None => false,
        }
    }

    /// Each row's label as a number.
    fn parse(&self, places: &[u64], schema: &Schema) -> Result<Vec<f64>> {
        let (labels, name) = (&self.dictionary.labels, &schema.names[self.column]);
        let values: Vec<Option<f64>> =
            labels.iter().map(|label| number(label, schema.decimal)).collect();
        let value = |(&code, &place): (&u32, &u64)| {
            values[code as usize].ok_or_else(|| {
                let word = &labels[code as usize];
                let advice = Role::NewTarget.remedies(name, word);
                schema.fault_at(
                    place,
                    format!(
                        "the target {name:?} holds {word:?}, which is not a number\n  {advice}"
                    ),
                )
            })
        };
        let numbers: Vec<f64> = self.codes.iter().zip(places).map(value).collect::<Result<_>>()?;
        check_size(&numbers, places, self.column, schema).map(|()| numbers)
    }

    /// Its values as numbers, if it holds numbers, though these may yet be taken as classes.
    pub fn numbers(&mut self, places: &[u64], schema: &Schema) -> Result<Option<Vec<f64>>> {
        match self.codes.is_empty() {
            true => Ok(Some(std::mem::take(&mut self.numbers))),
            false => {
                self.is_text_of_numbers(schema).then(|| self.parse(places, schema)).transpose()
            }
        }
    }

    /// The labels in order, and each row's class. `numbers` is what [`Self::numbers`] gave, and
    /// `given` has the labels if the caller knows them.
    pub fn classes(
        mut self,
        numbers: Option<&[f64]>,
        given: &[String],
        schema: &Schema,
    ) -> Result<TargetValues> {
        if let Some(Column::Categories { labels, codes }) =
            numbers.filter(|_| self.codes.is_empty()).map(as_labels)
        {
            (self.dictionary.labels, self.codes) = (labels, codes.into_iter().flatten().collect());
        }
        let texts = &self.dictionary.labels;
        if !given.is_empty() {
            let known: HashMap<&String, u32> = given.iter().zip(0..).collect();
            let unknown = |text| schema.fault(format!("the label {text:?} is not among `classes`"));
            let class = |text| known.get(text).copied().ok_or_else(|| unknown(text));
            let class_of: Vec<u32> = texts.iter().map(class).collect::<Result<_>>()?;
            let rows = self.codes.iter().map(|&code| class_of[code as usize]).collect();
            return Ok(TargetValues::Classes { labels: given.to_vec(), rows });
        }
        let merged = match schema.is_text {
            true => spelling::merge(texts, &self.counts(), schema.decimal),
            false => (0..texts.len() as u32).collect(),
        };
        let keys: Vec<_> =
            texts.iter().map(|text| number(text, schema.decimal).ok_or(text)).collect();
        let mut order: Vec<usize> =
            (0..texts.len()).filter(|&at| merged[at] as usize == at).collect();
        order.sort_by(|&a, &b| keys[a].partial_cmp(&keys[b]).unwrap_or(std::cmp::Ordering::Equal));
        if let [only] = order[..] {
            let (name, only) = (&schema.names[self.column], &texts[only]);
            return Err(schema.fault(format!(
                "the target {name:?} is {only:?} in every row, so there is nothing to learn"
            )));
        }
        let mut class_of = vec![0; texts.len()];
        order.iter().zip(0..).for_each(|(&at, class)| class_of[at] = class);
        Ok(TargetValues::Classes {
            labels: order.iter().map(|&at| texts[at].clone()).collect(),
            rows: self.codes.iter().map(|&code| class_of[merged[code as usize] as usize]).collect(),
        })
    }
}

/// A few whole numbers are classes, unless they read as a scale: five or more in a row that start
/// above 1, where codes would start at 0 or 1.
pub(super) fn are_class_codes(numbers: &[f64]) -> bool {
    let mut values = Vec::new();
    for &number in numbers {
        if !values.contains(&number) {
            if number.fract() != 0.0 || values.len() == MOST_CODES {
                return false;
            }
            values.push(number);
        }
    }
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let scale = count >= 5 && values[0] > 1.0 && values[count - 1] - values[0] < 2.0 * count as f64;
    (count <= 2 || 2 * count <= numbers.len()) && !scale
}

#[test]
fn few_whole_numbers_are_classes_unless_they_form_a_scale() {
    let classes = |values: &[f64]| are_class_codes(&values.repeat(3));
    assert!(classes(&[0.0, 1.0, 2.0, 3.0, 4.0]) && classes(&[10.0, 20.0, 30.0]));
    assert!(!classes(&[3.0, 4.0, 5.0, 6.0, 7.0, 8.0]) && !classes(&[0.5, 1.0]));
    assert!(!are_class_codes(&[1.0, 2.0, 3.0]));
}
