//! Choosing between f32 and f16.

use super::{Gpu, cooperative};
use crate::{Error, Result};

/// How a GPU stores the operands of its matmuls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Everything is f32.
    F32,
    /// Values, deltas and a copy of the weights are f16; sums and the weights themselves stay f32.
    /// Matmuls use cooperative matrices where the adapter has them.
    F16,
}

crate::named::named!(Precision, "precision", F32 = "f32", F16 = "f16");

impl Gpu {
    /// The same device at another precision.
    pub async fn with_precision(mut self, precision: Precision) -> Result<Self> {
        let half = precision == Precision::F16;
        if half && !self.device().features().contains(wgpu::Features::SHADER_F16) {
            let hint = get_f16_hint(self.is_borrowed, self.info.backend);
            return Err(Error::Device(format!("{self} has no f16 arithmetic\n  {hint}")));
        }
        (self.capabilities.half, self.capabilities.fragment) = (half, None);
        if let Some(fragment) = self.reported_fragment.filter(|_| half)
            && cooperative::run_trial(&self, fragment).await?
        {
            self.capabilities.fragment = Some(fragment);
        }
        Ok(self)
    }
}

/// How to obtain a device with f16.
pub(super) fn get_f16_hint(is_borrowed: bool, backend: wgpu::Backend) -> String {
    let feature = "open the device with wgpu::Features::SHADER_F16, or ";
    let compiler =
        "DX12 has it only with the DXC compiler: put dxcompiler.dll beside the program, or ";
    let hints = [(backend == wgpu::Backend::Dx12, compiler), (is_borrowed, feature)];
    let hints = hints.iter().filter(|(applies, _)| *applies).map(|(_, hint)| *hint);
    hints.collect::<String>() + "leave the precision at f32"
}
