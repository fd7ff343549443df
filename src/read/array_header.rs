//! What the start of an IDX or NPY file says of the rest.

/// A type of element in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Unsigned(usize),
    Signed(usize),
    Float(usize),
}

/// What an IDX or NPY header says.
pub(super) struct Header {
    pub shape: Vec<u64>,
    pub element: Element,
    pub big_endian: bool,
    /// Whether the first axis varies fastest.
    pub fortran: bool,
}
