//! Arrays and data frames as the library's data. A frame's numbers are not copied.

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::{ArrowPrimitiveType, Float32Type, Float64Type};
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, LargeStringArray, PrimitiveArray};
use arrow_array::{RecordBatch, RecordBatchReader, TimestampMicrosecondArray};
use arrow_buffer::{Buffer, ScalarBuffer};
use numpy::{
    Element, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use wgpu_mlp::{Data, Matrix};

use crate::error::{invalid, raise};

/// A data frame, as Arrow's batches. There is always at least one.
#[pyclass(frozen, module = "wgpu_mlp._native")]
pub struct Table(Vec<RecordBatch>);

/// A column as `_frames.py` hands it over.
#[derive(FromPyObject)]
enum Column<'py> {
    Doubles(PyReadonlyArray1<'py, f64>),
    Floats(PyReadonlyArray1<'py, f32>),
    /// Microseconds since 1970, with the lowest integer for a missing value.
    Moments(PyReadonlyArray1<'py, i64>),
    /// Codes, with -1 for a missing value; their labels; and whether they are declared as categories.
    Coded(PyReadonlyArray1<'py, i32>, Vec<String>, bool),
}

impl Column<'_> {
    fn array(self) -> PyResult<ArrayRef> {
        Ok(match self {
            Self::Doubles(values) => borrow::<Float64Type>(&values)?,
            Self::Floats(values) => borrow::<Float32Type>(&values)?,
            Self::Moments(values) => {
                let each = values.as_slice()?.iter().map(|&it| (it != i64::MIN).then_some(it));
                Arc::new(TimestampMicrosecondArray::from_iter(each))
            }
            Self::Coded(codes, labels, is_declared) => {
                let codes = codes.as_slice()?.iter().map(|&code| (code >= 0).then_some(code));
                if is_declared {
                    let labels = Arc::new(LargeStringArray::from(labels));
                    Arc::new(
                        DictionaryArray::try_new(Int32Array::from_iter(codes), labels)
                            .map_err(invalid)?,
                    )
                } else {
                    Arc::new(LargeStringArray::from_iter(
                        codes.map(|code| labels.get(code? as usize)),
                    ))
                }
            }
        })
    }
}

fn borrow<T: ArrowPrimitiveType<Native: Element>>(
    values: &PyReadonlyArray1<'_, T::Native>,
) -> PyResult<ArrayRef> {
    let (slice, owner) = (values.as_slice()?, AssertUnwindSafe(values.as_any().clone().unbind()));
    // SAFETY: the slice is the array's memory, and the buffer keeps the array alive.
    let buffer = unsafe {
        Buffer::from_custom_allocation(
            NonNull::from(slice).cast(),
            size_of_val(slice),
            Arc::new(owner),
        )
    };
    Ok(Arc::new(PrimitiveArray::<T>::new(ScalarBuffer::new(buffer, 0, slice.len()), None)))
}

fn arrays(columns: Vec<(String, Column<'_>)>) -> PyResult<Vec<(String, ArrayRef)>> {
    columns.into_iter().map(|(name, column)| Ok((name, column.array()?))).collect()
}

fn batch(columns: impl Iterator<Item = (String, ArrayRef)>) -> PyResult<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .map_err(invalid)
}

#[pymethods]
impl Table {
    #[new]
    fn new(columns: Vec<(String, Column<'_>)>) -> PyResult<Self> {
        Ok(Self(vec![batch(arrays(columns)?.into_iter())?]))
    }

    /// From the capsule that `__arrow_c_stream__` gives.
    #[staticmethod]
    fn from_arrow(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: Arrow's C interface promises a stream in a capsule of this name, for its reader to take.
        let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
        let reader = reader.map_err(|cause| invalid(format!("X is not a table: {cause}")))?;
        let batches = [Ok(RecordBatch::new_empty(reader.schema()))].into_iter().chain(reader);
        batches.collect::<Result<_, _>>().map(Self).map_err(invalid)
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.0[0].schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    #[getter]
    fn is_numeric(&self) -> bool {
        self.0[0].schema().fields().iter().all(|it| {
            it.data_type().is_numeric() || *it.data_type() == arrow_schema::DataType::Boolean
        })
    }

    fn __len__(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    /// Only the columns of these numbers.
    fn select(&self, columns: Vec<usize>) -> PyResult<Self> {
        let each = self.0.iter().map(|batch| batch.project(&columns).map_err(invalid));
        each.collect::<PyResult<_>>().map(Self)
    }

    /// The same with more columns.
    fn with_columns(&self, columns: Vec<(String, Column<'_>)>) -> PyResult<Self> {
        let (added, names, mut end) = (arrays(columns)?, self.names(), 0);
        if added.iter().any(|(_, array)| array.len() != self.__len__()) {
            return Err(invalid("the columns have different lengths"));
        }
        let each = self.0.iter().map(|own| {
            let rows = own.num_rows();
            end += rows;
            let added = added.iter().map(|(name, it)| (name.clone(), it.slice(end - rows, rows)));
            batch(names.iter().cloned().zip(own.columns().iter().cloned()).chain(added))
        });
        each.collect::<PyResult<_>>().map(Self)
    }
}

/// A copy of an aligned array of f32 or f64, in any order.
pub fn matrix(array: &Bound<'_, PyAny>) -> PyResult<Matrix> {
    fn copy<T: Element + Copy>(
        array: PyReadonlyArray2<'_, T>,
        narrow: impl Fn(T) -> f32,
    ) -> PyResult<Matrix> {
        let (view, columns) = (array.as_array(), array.shape()[1]);
        let values: Vec<f32> = match view.as_slice() {
            Some(slice) => slice.iter().map(|&it| narrow(it)).collect(),
            None => view.iter().map(|&it| narrow(it)).collect(),
        };
        if values.iter().fold(false, |any, value| any | value.is_infinite()) {
            return Err(invalid("the array holds infinity, or a value too large for float32"));
        }
        Matrix::new(values, columns).map_err(raise)
    }
    match array.cast::<PyArray2<f64>>() {
        Ok(doubles) => copy(doubles.try_readonly()?, |it| it as f32),
        Err(_) => copy(array.extract()?, |it: f32| it),
    }
}

/// A [`Table`], or an array of inputs.
pub fn data(rows: &Bound<'_, PyAny>) -> PyResult<Data> {
    match rows.cast::<Table>() {
        Ok(table) => Ok(Data::arrow(table.get().0.clone())),
        Err(_) => matrix(rows).map(Data::from),
    }
}
