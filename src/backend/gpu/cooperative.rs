//! Whether an adapter's cooperative matrices are used: it must offer them, and pass a trial.

use super::plan::Fragment;
use super::{Driver, Gpu, Tuning};
use crate::Result;
use crate::backend::Backend;
use crate::backend::reference::Reference;
use crate::network::{Activation, Architecture, Dataset, FitOptions, Loss, Matrix, Mlp};
use crate::network::{Step, Work, relative_error};

/// The trial's network and batch leave tiles and fragments partly empty, and span several of each.
pub(super) const TRIAL_WIDTHS: [usize; 3] = [38, 22, 38];
pub(super) const TRIAL_ROW_COUNT: usize = 70;
const TOLERANCE: f64 = 2e-3;

/// The cooperative matrices that an adapter reports, if the kernels can use them.
pub(super) fn find_fragment(adapter: &wgpu::Adapter) -> Option<Fragment> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let info = adapter.get_info();
    let features = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX | wgpu::Features::SUBGROUP;
    let is_metal = info.backend == wgpu::Backend::Metal;
    // wgpu reports one range of sizes for all of Metal, but every Apple GPU has subgroups of 32.
    let is_apple = is_metal && info.name.starts_with("Apple");
    let subgroup_size = if is_apple { 32 } else { info.subgroup_max_size as usize };
    let is_offered = |size: &u32| {
        adapter.cooperative_matrix_properties().iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [*size; 3]
                && (shape.ab_type, shape.cr_type) == (F16, F32)
        })
    };
    let is_supported = adapter.features().contains(features) && subgroup_size.is_power_of_two();
    let size = [16, 8].into_iter().filter(|_| is_supported).find(is_offered)?;
    Some(Fragment { size: size as usize, subgroup_size, scalar_pointers: is_metal })
}

/// The trial's tunings: one for the three matmuls, and one for the fused kernel.
pub(super) fn get_trial_tunings(gpu: &Gpu) -> [Tuning; 2] {
    let fused = Tuning { bounds_checks: gpu.tuning().bounds_checks, ..Tuning::software() };
    [Tuning { fused: Vec::new(), cooperative_fused: Vec::new(), ..fused.clone() }, fused]
}

/// Whether both cooperative kernels give the reference's gradient. Some drivers advertise the
/// feature and compute wrong results, and Vulkan does not guarantee that barriers order its accesses.
pub(super) async fn run_trial(gpu: &Gpu, fragment: Fragment) -> Result<bool> {
    let [input_count, widths @ ..] = TRIAL_WIDTHS;
    let mlp = Mlp::random(Architecture::new(input_count).hidden(&widths, Activation::Identity), 0)?;
    let inputs = Matrix::from_fn(TRIAL_ROW_COUNT, input_count, |row, column| {
        ((row * row + 7 * column) as f32).sin()
    });
    let data = Dataset::new(inputs, Matrix::zeros(TRIAL_ROW_COUNT, widths[1]))?;
    let settings =
        FitOptions { batch: TRIAL_ROW_COUNT, ..Default::default() }.step_settings(Loss::Mse);
    let steps = [Step::on_all_rows(&data, 1.0 / TRIAL_ROW_COUNT as f64)];
    let mut reference = Reference::new(&mlp);
    reference.run(&settings, Work::Differentiate, &data.storage, &steps);
    let expected = reference.gradient();

    for tuning in get_trial_tunings(gpu) {
        let mut gpu = gpu.clone().with_tuning(tuning);
        (gpu.capabilities.half, gpu.capabilities.fragment) = (true, Some(fragment));
        let actual = async {
            let mut driver = Driver::new(&gpu, &[&mlp]).await?;
            driver.run(&settings, Work::Differentiate, &data.storage, &[&steps]).await?;
            driver.read_gradients().await
        };
        let Ok(actual) = actual.await else { return Ok(false) };
        let mut pairs = actual[0].tensors().zip(expected.tensors());
        if !pairs.all(|(actual, expected)| relative_error(actual, expected) <= TOLERANCE) {
            return Ok(false);
        }
    }
    Ok(true)
}
