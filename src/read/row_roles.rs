//! The columns that say how a training row counts: its weight, its group and its time.

use std::collections::HashMap;

use super::options::TableOptions;
use super::request::{Reading, Request, Role};
use crate::Result;
use crate::error::ensure;
use crate::table::{Column, Schema, Ties};

#[derive(Clone, Copy, PartialEq)]
enum RowRole {
    Weight,
    Group,
    Time,
}

/// Collects them, a block at a time.
#[derive(Default)]
pub(crate) struct RowRoles {
    columns: Vec<(RowRole, Request)>,
    group_numbers: HashMap<String, u32>,
    pub weights: Option<Vec<f32>>,
    pub ties: Ties,
}

impl RowRoles {
    pub(super) fn new(schema: &Schema, options: &TableOptions) -> Result<Self> {
        ensure!(
            options.group.is_none() || options.time.is_none(),
            Settings,
            "give `group` or `time`, not both"
        );
        let mut roles = Self::default();
        for (role, name, reading) in [
            (RowRole::Weight, &options.weight, Reading::Number),
            (RowRole::Group, &options.group, Reading::Category),
            (RowRole::Time, &options.time, Reading::Any),
        ] {
            for column in schema.choose_all(name.as_slice())? {
                roles.columns.push((role, Request { column, reading, role: Role::Trained }));
            }
        }
        roles.weights = options.weight.as_ref().map(|_| Vec::new());
        roles.ties = match (&options.group, &options.time) {
            (Some(_), _) => Ties::Groups(Vec::new()),
            (_, Some(_)) => Ties::Times(Vec::new()),
            _ => Ties::None,
        };
        Ok(roles)
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = Request> + '_ {
        self.columns.iter().map(|it| it.1)
    }

    /// The columns that are no inputs, unless the user says so, and what they are instead.
    pub(super) fn set_apart(&self) -> Vec<(usize, &'static str)> {
        let described = self.columns.iter().filter_map(|(role, request)| match role {
            RowRole::Weight => Some((request.column, "each row's weight")),
            RowRole::Group => Some((request.column, "each row's group")),
            RowRole::Time => None,
        });
        described.collect()
    }

    /// Takes the rows `kept` of what a block gives for [`Self::requests`].
    pub(super) fn push(
        &mut self,
        columns: &[Column],
        kept: &[usize],
        places: &[u64],
        schema: &Schema,
    ) -> Result<()> {
        for ((role, request), column) in self.columns.iter().zip(columns) {
            let name = &schema.names[request.column];
            for &row in kept {
                let fault = |what: &str| {
                    Err(schema.fault_at(places[row], format!("column {name:?} {what}")))
                };
                match (role, column, &mut self.weights, &mut self.ties) {
                    _ if column.is_missing(row) => {
                        return fault("has a missing value, but every row needs one");
                    }
                    (RowRole::Weight, Column::Numbers(values), Some(weights), _)
                        if values[row] >= 0.0 =>
                    {
                        weights.push(values[row] as f32);
                    }
                    (RowRole::Weight, ..) => return fault("holds a weight below 0"),
                    (
                        RowRole::Group,
                        Column::Categories { labels, codes },
                        _,
                        Ties::Groups(groups),
                    ) => {
                        let (label, next) =
                            (&labels[codes[row].unwrap_or(0) as usize], self.group_numbers.len());
                        groups.push(
                            *self.group_numbers.entry(label.to_lowercase()).or_insert(next as u32),
                        );
                    }
                    (_, Column::Numbers(values) | Column::Dates(values), _, Ties::Times(times)) => {
                        times.push(values[row])
                    }
                    _ => return fault("holds text, but `time` needs dates or numbers"),
                }
            }
        }
        Ok(())
    }
}
