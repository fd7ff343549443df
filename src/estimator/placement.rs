//! A device that is given, or one that is still to be chosen.

use crate::Result;
use crate::backend::{Choice, Device, DeviceOptions, Workload};

/// Where a job runs. A `&Device` converts to it, and so do [`DeviceOptions`], which choose a device
/// once the size of the job is known.
#[derive(Clone, Debug)]
pub enum Placement {
    /// On this device.
    Given(Device),
    /// On the one that these choose.
    Chosen(DeviceOptions),
}

impl Default for Placement {
    fn default() -> Self {
        Self::Chosen(DeviceOptions::default())
    }
}

impl From<&Device> for Placement {
    fn from(device: &Device) -> Self {
        Self::Given(device.clone())
    }
}

impl From<DeviceOptions> for Placement {
    fn from(options: DeviceOptions) -> Self {
        Self::Chosen(options)
    }
}

impl Placement {
    /// The device whose threads read the data.
    pub(super) fn host(&self) -> Result<Device> {
        match self {
            Self::Given(device) => Ok(device.clone()),
            Self::Chosen(options) => options.host(),
        }
    }

    /// Adds the reasons for its choice to `notes`.
    pub(super) async fn open(
        &self,
        workload: Option<&Workload<'_>>,
        notes: &mut Vec<String>,
    ) -> Result<Device> {
        match self {
            Self::Given(device) => Ok(device.clone()),
            Self::Chosen(options) => {
                let Choice { device, notes: own } = options.open_async(workload).await?;
                notes.extend(own);
                Ok(device)
            }
        }
    }
}
