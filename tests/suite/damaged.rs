//! Readers, fed damaged files: no panic, and no allocation that the file does not justify.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wgpu_mlp::data::Array;
use wgpu_mlp::*;

use crate::common::*;

fn survives(original: &[u8], allowance: usize, read: impl Fn(&Path) -> bool) {
    let folder = Folder::new();
    assert!(read(&folder.write("file", original)), "the undamaged file opens");
    let byte = prop_oneof![any::<u8>(), b'0'..=b'9', Just(0), Just(0xff)];
    let edits = prop::collection::vec((any::<Index>(), byte, any::<bool>()), 0..5);
    let config = Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(
        &(edits, prop::option::weighted(0.2, any::<Index>())),
        |(edits, cut)| {
            let mut bytes = original.to_vec();
            for (at, byte, early) in edits {
                // Half of the damage goes to the start, where the sizes are.
                bytes[at.index(if early { original.len().min(80) } else { original.len() })] = byte;
            }
            bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
            let path = folder.write("file", &bytes);
            let usage = crate::memory::measure(|| _ = read(&path));
            prop_assert!(usage.largest <= allowance + 32 * bytes.len(), "{usage:?}");
            Ok(())
        },
    );
    outcome.unwrap();
}

/// The readers' own buffers.
const BUFFERS: usize = 256 << 10;

#[test]
fn idx_and_npy_readers_survive_damage() {
    let floats = npy("<f4", "(4, 3)", false, bytemuck::cast_slice(&[0.5f32; 12]));
    let files = [
        idx(&[4, 2, 3], &[7; 24]),
        gzip(&idx(&[24], &[7; 24])),
        npy("<i8", "(2, 2, 3)", true, &[0; 96]),
        gzip(&floats),
        floats,
    ];
    for file in files {
        survives(&file, BUFFERS, |path| {
            Array::read(path).and_then(|array| array.into_targets(None)).is_ok()
        });
    }
}

#[test]
fn model_and_checkpoint_readers_survive_damage() {
    let (folder, data) = (Folder::new(), data::spirals(30, 3, 0).unwrap());
    let model =
        Model::new(random_mlp(network(&[2, 3, 3], Activation::Tanh), 0), Loss::CrossEntropy);
    let (device, options) = (Device::reference(), FitOptions { epochs: 2, ..Default::default() });
    let trainer = || Trainer::new(&device, model.mlp.clone(), model.loss).unwrap();
    let mut first = trainer();
    let mut run = first.start(&data, Some(&data), &options).unwrap();
    run.advance().unwrap();
    model.save_checkpoint(folder.path("run"), &run.checkpoint().unwrap()).unwrap();
    model.save(folder.path("model")).unwrap();
    model.export_safetensors(folder.path("plain")).unwrap();

    survives(&folder.read("model"), BUFFERS, |path| Model::load(path).is_ok());
    survives(&folder.read("plain"), BUFFERS, |path| {
        Model::import_state_dict(path, &[Activation::Tanh]).is_ok()
    });
    survives(&folder.read("run"), BUFFERS, |path| {
        let mut trainer = trainer();
        Checkpoint::load(path)
            .and_then(|checkpoint| {
                trainer.resume(&checkpoint, &data, Some(&data), &options)?.advance()
            })
            .is_ok()
    });
    #[cfg(feature = "onnx")]
    survives(&model.to_onnx().unwrap(), BUFFERS, |path| Model::import_onnx(path).is_ok());
}

#[cfg(feature = "table")]
#[test]
fn the_table_reader_survives_damage() {
    use data::table::{Table, TableOptions};
    let text = "when;size;\"kind\";y\n2024-01-05;1,5;a;0\n2024-02-06;2;\"b;c\";1\n2024-09-07;?;a;0\n2024-03-08;-4e1;a;1\n";
    survives(text.as_bytes(), 4 * BUFFERS, |path| {
        Table::read(path, &TableOptions::target("y")).and_then(|table| table.encode(0.3, 0)).is_ok()
    });
}
