//! Typed arrays, tables and pictures as the library's data.

use serde::Deserialize;
use wasm_bindgen::prelude::*;
use wgpu_mlp::data::table::{Column, Frame};
use wgpu_mlp::data::{Picture, Size};
use wgpu_mlp::{Dataset, Matrix};

use crate::Result;

/// It is used up by the call that takes it.
#[wasm_bindgen]
pub struct Data(pub(crate) wgpu_mlp::Data);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cells {
    Numbers(Vec<Option<f64>>),
    Dates(Vec<Option<f64>>),
    Categories(Vec<Option<String>>),
}

#[wasm_bindgen]
impl Data {
    pub fn inputs(inputs: Vec<f32>, columns: usize) -> Result<Self> {
        Ok(Self(Matrix::new(inputs, columns)?.into()))
    }

    pub fn classes(inputs: Vec<f32>, columns: usize, labels: Vec<u32>) -> Result<Self> {
        Ok(Self(Dataset::new(Matrix::new(inputs, columns)?, labels)?.into()))
    }

    pub fn values(
        inputs: Vec<f32>,
        columns: usize,
        targets: Vec<f32>,
        outputs: usize,
    ) -> Result<Self> {
        Ok(Self(
            Dataset::new(Matrix::new(inputs, columns)?, Matrix::new(targets, outputs)?)?.into(),
        ))
    }

    /// From the RGBA pixels of a canvas.
    pub fn picture(width: usize, height: usize, pixels: &[u8]) -> Result<Self> {
        Ok(Self(Picture::from_rgba(Size { width, height }, pixels)?.into()))
    }

    /// From JSON with each column's name and cells.
    pub fn table(columns: &str) -> Result<Self> {
        let floats =
            |cells: Vec<Option<f64>>| cells.iter().map(|it| it.unwrap_or(f64::NAN)).collect();
        let column = |(name, cells): (String, Cells)| match cells {
            Cells::Numbers(cells) => (name, Column::Numbers(floats(cells))),
            Cells::Dates(cells) => (name, Column::Dates(floats(cells))),
            Cells::Categories(cells) => {
                (name, Column::categories(cells.iter().map(Option::as_deref)))
            }
        };
        let columns: Vec<(String, Cells)> = serde_json::from_str(columns)?;
        Ok(Self(Frame::new(columns.into_iter().map(column))?.into()))
    }
}
