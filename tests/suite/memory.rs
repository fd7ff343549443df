//! What is allocated, counted by the suite's allocator: for each thread, and for all together.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering};

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub calls: usize,
    pub largest: usize,
}

thread_local!(static USAGE: Cell<Usage> = const { Cell::new(Usage { calls: 0, largest: 0 }) });

static LIVE: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

struct Counting;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Usage { calls, largest } = USAGE.get();
        USAGE.set(Usage { calls: calls + 1, largest: largest.max(layout.size()) });
        let size = layout.size() as isize;
        PEAK.fetch_max(LIVE.fetch_add(size, Ordering::Relaxed) + size, Ordering::Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size() as isize, Ordering::Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What `work` allocates on this thread.
pub fn measure(work: impl FnOnce()) -> Usage {
    USAGE.set(Usage { calls: 0, largest: 0 });
    work();
    USAGE.get()
}

/// Whether this process runs no other test, so that all threads' allocations are this one's. If
/// not, it runs the test in a process that does.
fn is_alone(test: &str) -> bool {
    if std::env::var_os("MLP_TEST_ALONE").is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", &format!("memory::{test}")]).env("MLP_TEST_ALONE", "1").output();
    assert_says(&String::from_utf8(output.unwrap().stdout).unwrap(), &["1 passed"]);
    false
}

#[test]
fn scoring_takes_no_memory_for_rows_times_classes() {
    if is_alone("scoring_takes_no_memory_for_rows_times_classes") {
        let model = Model::new(random_mlp(network(&[1, 2000], Identity), 0), Loss::CrossEntropy);
        let data = data::noise(model.mlp.architecture(), model.loss, 20_000, 0).unwrap();
        assert_eq!(model.evaluate(data, &Device::cpu().unwrap()).unwrap().rows, 20_000);
        // All the outputs would take 160 MB.
        assert!(PEAK.load(Ordering::Relaxed) < 40 << 20);
    }
}

#[test]
fn predicting_one_row_on_the_cpu_allocates_nothing() {
    let mlp = random_mlp(network(&[32, 128, 128, 2], Relu), 0);
    let (mut predictor, mut outputs) =
        (Predictor::new(&Device::cpu().unwrap(), &mlp).unwrap(), [0.0; 2]);
    let mut predict = || predictor.predict_into(&[0.5; 32], &mut outputs).unwrap();
    predict();
    assert_eq!(measure(predict).calls, 0);
}

#[test]
fn live_buffers_are_flat_over_50_000_steps_with_validation() {
    let gpu = plain_gpu();
    let (train, validation) = data::spirals(2600, 2, 0).unwrap().split(100.0 / 2600.0, 0).unwrap();
    let mlp = random_mlp(network(&[2, 2], Identity), 0);
    let mut trainer = Trainer::new(&gpu.clone().into(), mlp, Loss::CrossEntropy).unwrap();
    let mut seen = Vec::new();
    let options = FitOptions { batch: 1, epochs: 20, ..Default::default() };
    trainer
        .fit_with(&train, Some(&validation), &options, |_| {
            gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
            let counters = gpu.device().get_internal_counters().hal;
            seen.push([
                counters.buffers.read(),
                counters.bind_groups.read(),
                counters.compute_pipelines.read(),
            ]);
            std::ops::ControlFlow::Continue(())
        })
        .unwrap();
    assert_eq!(train.rows() * seen.len(), 50_000);
    assert!(
        seen[0][0] > 0
            && seen
                .iter()
                .all(|counts| counts.iter().zip(seen[0]).all(|(now, first)| *now <= first)),
        "{seen:?}"
    );
}

#[test]
fn the_loop_holds_no_more_after_50_000_steps_than_after_5000() {
    if !is_alone("the_loop_holds_no_more_after_50_000_steps_than_after_5000") {
        return;
    }
    let (train, validation) = data::spirals(2600, 2, 0).unwrap().split(100.0 / 2600.0, 0).unwrap();
    for device in [Device::reference(), Device::cpu().unwrap()] {
        let mut trainer =
            Trainer::new(&device, random_mlp(network(&[2, 2], Identity), 0), Loss::CrossEntropy)
                .unwrap();
        let mut live = Vec::with_capacity(20);
        let options = FitOptions { batch: 1, epochs: 20, ..Default::default() };
        trainer
            .fit_with(&train, Some(&validation), &options, |_| {
                live.push(LIVE.load(Ordering::Relaxed));
                std::ops::ControlFlow::Continue(())
            })
            .unwrap();
        // The history grows by one record an epoch.
        assert!(live[19] - live[1] <= 32 * size_of::<Epoch>() as isize, "{live:?}");
    }
}
