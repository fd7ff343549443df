//! Array files, model files and imports.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use wgpu_mlp::Activation::*;
use wgpu_mlp::data::Array;
use wgpu_mlp::*;

use crate::common::*;

fn mixed_model() -> Model {
    let architecture =
        Architecture::new(3).frequency_encoding(2).layer(9, Gelu).layer(7, Sine).layer(2, Identity);
    Model::new(random_mlp(architecture, 0), Loss::CrossEntropy)
}

/// The bytes with one piece of text replaced by another of the same length.
fn patched(bytes: &[u8], from: &str, to: &str) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
    [&bytes[..at], to.as_bytes(), &bytes[at + from.len()..]].concat()
}

#[test]
fn arrays_read_the_same_in_every_layout() {
    let (folder, expected) =
        (Folder::new(), Matrix::from([[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]));
    let big_endian: Vec<u8> = (1..=8i16).flat_map(i16::to_be_bytes).collect();
    let doubles: Vec<f64> = (1..=8).map(f64::from).collect();
    for file in [
        npy("<f8", "(2, 4)", false, bytemuck::cast_slice(&doubles)),
        npy(">i2", "(2, 2, 2)", false, &big_endian),
        gzip(&npy("|u1", "(2, 4)", true, &[1, 5, 2, 6, 3, 7, 4, 8])),
        npy("|u1", "(2, 2, 2)", true, &[1, 5, 3, 7, 2, 6, 4, 8]),
    ] {
        assert_eq!(Array::read(folder.write("x", file)).unwrap().into_inputs(), expected);
    }
    let pixels = Array::read(folder.write("x", idx(&[1, 2], &[51, 255]))).unwrap();
    assert_eq!(pixels.into_inputs().values(), [0.2, 1.0]);
}

#[test]
fn bad_arrays_are_named() {
    let folder = Folder::new();
    let fault = |file: &[u8]| {
        message(Array::read(folder.write("x", file)).and_then(|array| array.into_targets(None)))
    };
    assert_says(&fault(&idx(&[4_000_000_000, 28], &[0; 30])), &["truncated", "after 30"]);
    assert_says(&fault(&gzip(&idx(&[300], &[1; 300]))[..25]), &["truncated"]);
    assert_says(&fault(b"hello, world"), &["neither an IDX nor an NPY"]);
    assert_says(
        &fault(&npy("<f4", "(2,)", false, bytemuck::cast_slice(&[0.0, f32::NAN]))),
        &["NaN in row 2"],
    );
    assert_says(&fault(&npy("|i1", "(2,)", false, &[0, 255])), &["label -1 in row 2"]);
    assert_says(&fault(&npy("<U3", "(1,)", false, &[0; 12])), &["not a plain array of numbers"]);
}

#[test]
fn a_reloaded_model_gives_the_same_bits() {
    let (folder, model) = (Folder::new(), mixed_model());
    let inputs = inputs_of(&smooth_rows(&model.mlp, Loss::Mse, 40, 0));
    for (name, device) in all_devices() {
        let mut trainer = Trainer::new(&device, model.mlp.clone(), model.loss).unwrap();
        trainer
            .step(&Dataset::new(inputs.clone(), vec![1; 40]).unwrap(), &FitOptions::default())
            .unwrap();
        Model { mlp: trainer.mlp().unwrap(), ..model.clone() }.save(folder.path("m")).unwrap();
        let loaded = Model::load(folder.path("m")).unwrap();
        assert_eq!(
            Predictor::new(&device, &loaded.mlp).unwrap().predict(&inputs).unwrap(),
            trainer.predict(&inputs).unwrap(),
            "{name}"
        );
    }
    let bytes = folder.read("m");
    let file = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!((file.len(), file.tensor("2.weight").unwrap().shape()), (6, &[7, 9][..]));
}

#[test]
fn bad_model_files_are_named() {
    let folder = Folder::new();
    mixed_model().save(folder.path("m")).unwrap();
    mixed_model().export_safetensors(folder.path("plain")).unwrap();
    let (bytes, fault) =
        (folder.read("m"), |file: &[u8]| message(Model::load(folder.write("bad", file))));
    assert_says(&fault(&bytes[..bytes.len() - 5]), &["truncated"]);
    assert_says(&fault(b"a,b\n1,2\n3,4\n"), &["not a safetensors file"]);
    assert_says(&fault(&folder.read("plain")), &["not a wgpu-mlp model", "mlp import"]);
    assert_says(
        &fault(&patched(&bytes, r#"version\":3"#, r#"version\":7"#)),
        &["version 7", "upgrade"],
    );
    assert_says(
        &fault(&patched(&bytes, r#"width\":9"#, r#"width\":8"#)),
        &["0.weight", "[9, 15]", "[8, 15]"],
    );
    assert_says(&fault(&[&bytes[..bytes.len() - 4], &f32::NAN.to_le_bytes()].concat()), &["NaN"]);
    assert_says(&message(Checkpoint::load(folder.path("m"))), &["not a checkpoint"]);
}

/// The file was written by the first release, on a generated table, and must open in every later one.
#[test]
fn a_checkpoint_of_format_version_1_opens_whole() {
    let folder = Folder::new();
    let path = folder.write("v1", include_bytes!("version-1/first-checkpoint.safetensors"));
    let (model, checkpoint) = (Model::load(&path).unwrap(), Checkpoint::load(&path).unwrap());
    assert_eq!(
        (model.classes.as_slice(), checkpoint.history().epochs.len()),
        (&["no".to_string(), "yes".into()][..], 2)
    );
    model.save_checkpoint(&path, &checkpoint).unwrap();
    assert_eq!(
        (Model::load(&path).unwrap(), Checkpoint::load(&path).unwrap()),
        (model.clone(), checkpoint)
    );
    let kinds: Vec<String> = model.encoding.unwrap().features().map(|(_, kind)| kind).collect();
    assert_eq!(kinds, ["number", "category of 3", "date"]);
}

fn state_dict(tensors: &[(&str, Dtype, &[usize], &[u8])]) -> Vec<u8> {
    let views = tensors.iter().map(|&(name, kind, shape, data)| {
        (name, TensorView::new(kind, shape.to_vec(), data).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

#[test]
fn state_dict_layers_load_in_numeric_order() {
    let folder = Folder::new();
    let (two, three) =
        (half::f16::from_f32(2.0).to_le_bytes(), half::bf16::from_f32(3.0).to_le_bytes());
    let path = folder.write(
        "dict",
        state_dict(&[
            ("net.10.weight", Dtype::BF16, &[1, 1], &three),
            ("net.10.bias", Dtype::F32, &[1], &0.5f32.to_le_bytes()),
            ("net.2.weight", Dtype::F16, &[1, 1], &two),
        ]),
    );
    let model = Model::import_state_dict(&path, &[Tanh]).unwrap();
    assert_eq!(model.mlp.parameters().values(), [2.0, 0.0, 3.0, 0.5]);
    assert_eq!(*model.mlp.architecture(), network(&[1, 1, 1], Tanh));
    assert_says(&message(Model::import_state_dict(&path, &[])), &["`activations`"]);

    let path = folder.write(
        "dict",
        state_dict(&[
            ("fc.weight", Dtype::F16, &[1, 1], &two),
            ("norm.weight", Dtype::F16, &[1], &two),
        ]),
    );
    assert_says(&message(Model::import_state_dict(path, &[Relu])), &["norm.weight"]);
}

#[test]
fn layers_without_numbers_are_ordered_by_shape_and_name_or_refused() {
    let folder = Folder::new();
    // Each layer is filled with its place in the list.
    let import = |layers: &[(&str, [usize; 2])]| {
        let values: Vec<_> =
            layers.iter().zip(0..).map(|((_, [a, b]), at)| vec![at as f32; a * b]).collect();
        let tensors: Vec<_> = layers
            .iter()
            .zip(&values)
            .map(|((name, shape), values)| {
                (*name, Dtype::F32, &shape[..], bytemuck::cast_slice(values))
            })
            .collect();
        let model = Model::import_state_dict(folder.write("dict", state_dict(&tensors)), &[Relu])?;
        Ok((0..layers.len()).all(|at| model.mlp.parameters().weights(at)[0] == at as f32))
    };
    for layers in [
        &[("z.weight", [3, 2]), ("y.weight", [4, 3]), ("x.weight", [1, 4])][..],
        &[("input.weight", [4, 4]), ("hidden.weight", [4, 4]), ("output.weight", [2, 4])],
        &[("encoder.weight", [2, 4]), ("decoder.weight", [4, 2])],
        &[
            ("fc_in.weight", [4, 4]),
            ("fc2.weight", [4, 4]),
            ("fc10.weight", [4, 4]),
            ("a_head.weight", [4, 4]),
        ],
    ] {
        assert!(import(layers).unwrap(), "{layers:?}");
    }
    assert_says(
        &message(import(&[("up.weight", [4, 2]), ("down.weight", [2, 4])])),
        &["\"up\" (2 → 4)", "number them"],
    );
    assert_says(
        &message(import(&[("1.weight", [4, 2]), ("2.weight", [2, 3])])),
        &["\"2\" (3 → 2)"],
    );
}

#[cfg(feature = "onnx")]
#[test]
fn onnx_round_trips_every_activation_with_square_weights() {
    let folder = Folder::new();
    let architecture = Activation::ALL
        .iter()
        .fold(Architecture::new(4), |network, &activation| network.layer(4, activation));
    let model = Model::new(random_mlp(architecture, 0), Loss::Mse);
    let bytes = model.to_onnx().unwrap();
    assert_eq!(Model::import_onnx(folder.write("m", &bytes)).unwrap(), model);

    let flipped =
        Model::import_onnx(folder.write("m", patched(&bytes, "transB\x18\x01", "transB\x18\x00")))
            .unwrap();
    let (weights, transposed) =
        (model.mlp.parameters().weights(0), flipped.mlp.parameters().weights(0));
    assert!((0..16).all(|at| transposed[at] == weights[at % 4 * 4 + at / 4]));
    assert_says(
        &message(Model::import_onnx(
            folder.write("m", patched(&bytes, "\x22\x04Tanh", "\x22\x04Selu")),
        )),
        &["Selu node"],
    );
}
