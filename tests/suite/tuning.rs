//! `mlp tune`, what becomes of its result, and how `auto` chooses.

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::common::*;

#[test]
fn a_checkpoint_resumes_with_the_tuning_that_it_began_on() {
    let mlp = random_mlp(network(&[37, 70, 5], Tanh), 0);
    let data = data::noise(mlp.architecture(), Loss::Mse, 300, 0).unwrap();
    let options = FitOptions { epochs: 2, batch: 100, ..Default::default() };
    let trainer = |gpu: gpu::Gpu| Trainer::new(&gpu.into(), mlp.clone(), Loss::Mse).unwrap();
    let (first, other) =
        (as_hardware(limited_gpu()), limited_gpu().with_tuning(gpu::Tuning::software()));
    let [unbroken, otherwise] = [&first, &other].map(|gpu| {
        let mut trainer = trainer(gpu.clone());
        trainer.fit(&data, &options).unwrap();
        trainer.mlp().unwrap()
    });
    assert_ne!(unbroken, otherwise, "the tiles decide the order of the sums");

    let (folder, mut begun) = (Folder::new(), trainer(first));
    let mut run = begun.start(&data, None, &options).unwrap();
    run.advance().unwrap();
    let model = Model::new(mlp.clone(), Loss::Mse);
    model.save_checkpoint(folder.path("run"), &run.checkpoint().unwrap()).unwrap();
    let (checkpoint, mut resumed) = (Checkpoint::load(folder.path("run")).unwrap(), trainer(other));
    let mut run = resumed.resume(&checkpoint, &data, None, &options).unwrap();
    while run.advance().unwrap().is_some() {}
    run.finish().unwrap();
    assert_eq!(resumed.mlp().unwrap(), unbroken);
}

// Elsewhere the cache folder cannot be moved, and the test would replace the user's own tuning.
#[cfg(target_os = "linux")]
#[test]
fn later_commands_use_a_saved_tuning_unless_it_is_stale_or_damaged() {
    let folder = Folder::new();
    let bench = "bench --device gpu --layers 8,8 --wgsl";
    let built_in = folder.stdout(bench);
    assert_says(&built_in, &["// ===== custom, fused:", "fn main("]);
    assert!(!built_in.contains("{%") && !folder.path("cache/wgpu-mlp").exists());

    let report = folder.json("tune --seconds 0.1");
    assert_eq!(report["rejected"], serde_json::json!([]));
    assert!(report["result"]["crossover"]["startup_seconds"].as_f64() > Some(0.0));
    let path = report["path"].as_str().unwrap();
    assert!(path.starts_with(folder.path("cache").to_str().unwrap()));
    let mut saved = report["result"].clone();
    saved["tuning"]["fused"] = serde_json::json!([]);
    std::fs::write(path, saved.to_string()).unwrap();
    let (tuned, notes) = folder.run(bench, 0);
    assert!(tuned.contains("custom, forward 1:") && !notes.contains("ignoring"), "{notes}");

    let changed = |pointer: &str, value: serde_json::Value| {
        let mut changed = saved.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        changed.to_string()
    };
    for (text, cause) in [
        (changed("/driver", "an older one".into()), "stale"),
        (changed("/version", "0.0.1".into()), "stale"),
        (changed("/tuning/layered/0/down", 3.into()), "damaged"),
        (saved.to_string()[..50].to_string(), "damaged"),
    ] {
        std::fs::write(path, text).unwrap();
        let (wgsl, notes) = folder.run(bench, 0);
        assert!(wgsl == built_in);
        assert_says(&notes, &["ignoring", cause, "tune again"]);
    }
}
