//! Exporting a network as WGSL.

use crate::Result;
use crate::backend::gpu::{WgslOptions, pack_parameters, to_wgsl};
use crate::error::ensure;
use crate::estimator::Model;

impl Model {
    /// The network as WGSL: `fn mlp(input: array<f32, N>) -> array<f32, M>`, which a fragment or
    /// compute shader can call. Every other name in it starts with `mlp_` or `Mlp`.
    ///
    /// It includes a frequency encoding and a grid, but not a table's column encoding. The layers'
    /// weights are in the text. A grid or an embedding is too large for that, so then, and only then, it has a
    /// binding, for a storage buffer of [`Self::wgsl_parameters`].
    pub fn to_wgsl(&self) -> Result<String> {
        self.to_wgsl_with(&WgslOptions::default())
    }

    /// [`Self::to_wgsl`] under another name or binding, or with the gradient.
    pub fn to_wgsl_with(&self, options: &WgslOptions) -> Result<String> {
        self.validate()?;
        let count = self.members().len();
        ensure!(
            count == 1,
            Settings,
            "WGSL holds one network, but the model has {count}\n  train it with `folds` 1"
        );
        to_wgsl(self.mlp.architecture(), Some(&pack_parameters(&self.mlp)), options)
    }

    /// What the binding in that text must hold, if it has one.
    pub fn wgsl_parameters(&self) -> Result<Option<Vec<f32>>> {
        self.validate()?;
        Ok((!self.mlp.parameters().lookup().is_empty()).then(|| pack_parameters(&self.mlp)))
    }
}
