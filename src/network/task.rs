//! The two kinds of thing that a network predicts.

/// Whether targets are classes or numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Each row belongs to one class.
    Classification,
    /// Each row has one number or more.
    Regression,
}

crate::named::named!(Task, "task", Classification = "classification", Regression = "regression");
