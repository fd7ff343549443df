//! The `mlp` command on arrays, as a user runs it.

use wgpu_mlp::*;

use crate::common::*;

/// A folder with spirals in `x.npy` and `y.npy`.
pub fn spirals() -> Folder {
    let (folder, data) = (Folder::new(), data::spirals(300, 3, 0).unwrap());
    let Targets::Classes(labels) = data.targets() else { unreachable!() };
    folder.write(
        "x.npy",
        npy("<f4", "(300, 2)", false, bytemuck::cast_slice(inputs_of(&data).values())),
    );
    folder.write("y.npy", npy("<u4", "(300,)", false, bytemuck::cast_slice(&labels)));
    folder
}

pub const TRAIN: &str = "train x.npy --labels y.npy --hidden 24,24";

#[test]
fn train_eval_predict_and_inspect_agree() {
    let folder = spirals();
    folder.stdout(&format!(
        "{TRAIN} --out m --optimizer adam --lr 0.02 --batch 50 --epochs 60 --device gpu"
    ));
    let score = folder.json("eval m x.npy --labels y.npy --device cpu");
    assert!(score["rows"] == 300 && score["accuracy"].as_f64() > Some(0.95), "{score}");

    let predicted = folder.stdout("predict m x.npy --probabilities --device cpu");
    assert!(predicted.starts_with("prediction,p_0,p_1,p_2\n"));
    let right = predicted
        .lines()
        .skip(1)
        .enumerate()
        .filter(|(row, line)| line.starts_with(&(row % 3).to_string()))
        .count();
    assert_eq!(score["accuracy"], right as f64 / 300.0);

    let raw = folder.stdout("predict m x.npy --raw --device cpu");
    let printed: Vec<f32> = raw
        .lines()
        .skip(1)
        .flat_map(|line| line.split(','))
        .map(|text| text.parse().unwrap())
        .collect();
    let mut predictor =
        Predictor::new(&Device::cpu().unwrap(), &Model::load(folder.path("m")).unwrap().mlp)
            .unwrap();
    assert_eq!(
        printed,
        predictor.predict(&inputs_of(&data::spirals(300, 3, 0).unwrap())).unwrap().values()
    );
    assert_says(&folder.stdout("inspect m"), &["2 → 24 relu → 24 relu → 3", "adam", "747"]);
}

#[test]
fn an_mnist_style_folder_trains_on_one_pair_and_scores_the_other() {
    let folder = Folder::new();
    for (name, rows) in [("train", 40), ("t10k", 6)] {
        let labels: Vec<u8> = (0..rows).map(|row| row % 2).collect();
        let pixels: Vec<u8> =
            labels.iter().flat_map(|label| [255 * label, 9, 255 - 255 * label, 0]).collect();
        folder.write(
            &format!("{name}-images-idx3-ubyte.gz"),
            gzip(&idx(&[rows.into(), 2, 2], &pixels)),
        );
        folder.write(&format!("{name}-labels-idx1-ubyte"), idx(&[rows.into()], &labels));
    }
    assert_eq!(folder.json("train . --out m")["rows"], 40);
    assert_eq!(folder.stdout("predict m ."), "prediction\n0\n1\n0\n1\n0\n1\n");
}

#[test]
fn twenty_steps_equal_ten_a_new_process_and_ten_more() {
    let folder = spirals();
    for device in ["cpu", "gpu", "reference"] {
        let train = format!("{TRAIN} --optimizer adam --batch 60 --dropout 0.2 --device {device}");
        folder.stdout(&format!("{train} --epochs 4 --out whole"));
        folder.stdout(&format!("{train} --epochs 2 --out half --checkpoint run"));
        folder.fails(
            &format!("{train} --epochs 4 --out rest --checkpoint run --resume --seed 5"),
            &["\"seed\" is 0", "is 5"],
        );
        folder.stdout(&format!("{train} --epochs 4 --out rest --checkpoint run --resume"));
        let [whole, rest] =
            ["whole", "rest"].map(|name| Model::load(folder.path(name)).unwrap().mlp);
        assert_eq!(whole, rest, "{device}");
    }
}

#[test]
fn divergence_leaves_the_old_model_untouched() {
    let folder = spirals();
    folder.write("m", "the old model");
    folder.fails(
        &format!("{TRAIN} --out m --optimizer sgd --lr 1e9 --loss mse"),
        &["diverged in epoch 1"],
    );
    assert_eq!(folder.read("m"), b"the old model");
}

#[test]
fn outputs_are_checked_before_any_work() {
    let folder = spirals();
    folder.fails("train missing.csv --out nowhere/m", &["cannot write nowhere/m"]);
    folder.fails(&format!("{TRAIN} --out ."), &["folder"]);
    folder.fails(&format!("{TRAIN} --out y.npy"), &["given twice"]);
    folder.run(&format!("{TRAIN} --out m --activation swoosh"), 2);
    folder.fails(&format!("{TRAIN} --out m --device cpu --precision f16"), &["f16 needs a GPU"]);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn further_training_on_one_class_keeps_the_class_list() {
    let folder = Folder::new();
    folder.write("all.csv", "x,pet\n1,cat\n2,cat\n5,dog\n6,dog\n9,eel\n9.5,eel\n");
    folder.write("dogs.csv", "x,pet\n5,dog\n5.5,dog\n");
    folder.stdout("train all.csv --target pet --out m");
    folder.stdout("train dogs.csv --from m --out more --epochs 1 --lr 1e-5");
    let [before, after] = ["m", "more"].map(|name| Model::load(folder.path(name)).unwrap());
    assert_eq!((&after.classes, &after.encoding), (&before.classes, &before.encoding));
    assert_ne!(after.mlp, before.mlp);
    assert_eq!(folder.json("eval more all.csv")["accuracy"], 1.0);
}

#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_leaves_the_last_good_file() {
    let folder = spirals();
    folder.write("m", "the old model");
    let train = folder.command(&format!("{TRAIN} --out m --epochs 1 --device cpu"));
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$0\" \"$@\""])
        .arg(train.get_program())
        .args(train.get_args());
    let output = limited.current_dir(folder.path("")).output().unwrap();
    assert_says(&String::from_utf8_lossy(&output.stderr), &["cannot write m"]);
    assert_eq!(
        (folder.read("m"), std::fs::read_dir(folder.path("")).unwrap().count()),
        (b"the old model".to_vec(), 3)
    );
}

#[test]
fn an_exported_model_imports_evaluates_and_trains_on() {
    let folder = spirals();
    folder.stdout(&format!("{TRAIN} --out m --activation gelu"));
    let expected = folder.stdout("predict m x.npy --raw");
    for (file, flags) in [("m.onnx", ""), ("m.safetensors", "--activation gelu")] {
        folder.stdout(&format!("export m --out {file}"));
        folder.stdout(&format!("import {file} --out back {flags}"));
        assert_eq!(folder.stdout("predict back x.npy --raw"), expected);
        assert_eq!(
            folder.json("eval back x.npy --labels y.npy"),
            folder.json("eval m x.npy --labels y.npy")
        );
        assert_eq!(
            folder.json("train x.npy --labels y.npy --from back --out more --epochs 2")["epochs"],
            2
        );
    }
    folder.fails("import m.safetensors --out back", &["--activation"]);
    folder.fails("export m --out m.txt", &[".onnx, .wgsl or .safetensors"]);
}

#[test]
fn a_headless_machine_hears_of_no_error() {
    let output = Folder::new()
        .command("devices")
        .env_remove("XDG_RUNTIME_DIR")
        .env_remove("WAYLAND_DISPLAY")
        .output()
        .unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("XDG"));
}

#[test]
fn flags_that_cannot_be_obeyed_are_refused() {
    let folder = spirals();
    folder.fails(&format!("{TRAIN} --out m --drop 1"), &["--drop", "an array"]);
    folder.fails(&format!("{TRAIN} --out m --validation 20%"), &["such as 0.2"]);
    folder.fails(
        &format!("{TRAIN} --out m --validation 0.2 --validation-labels y.npy"),
        &["not a share"],
    );
    folder.write("t.csv", "x,z,y\n1,5,1.5\n2,3,2.5\n3,4,3.5\n");
    folder.stdout("train t.csv --target y --drop z --out m");
    folder.stdout("eval m t.csv --target y --drop z --numeric x");
    folder.fails("eval m t.csv --categorical x", &["\"x\"", "--categorical cannot change"]);
    folder.fails("eval m t.csv --target typo", &["\"typo\"", "--target cannot change"]);
    folder.fails("eval m t.csv --drop absent,x", &["\"x\"", "--drop cannot change"]);
    folder.fails("train t.csv --from m --out more --report m", &["given twice"]);
}

#[test]
fn a_final_sigmoid_is_applied_once() {
    let folder = spirals();
    let mlp = random_mlp(
        Architecture::new(2).layer(4, Activation::Tanh).layer(1, Activation::Sigmoid),
        0,
    );
    Model::new(mlp, Loss::Mse).export_safetensors(folder.path("dict")).unwrap();
    let probabilities = |flags: &str, predict: &str| -> Vec<f32> {
        folder.stdout(&format!("import dict --activation tanh,sigmoid --out m {flags}"));
        folder.predictions(&format!("m x.npy {predict}"))
    };
    assert_close(
        &probabilities("--task classification", "--probabilities"),
        &probabilities("", ""),
        1e-6,
        "p",
    );
}

#[test]
fn demo_devices_and_bench_need_no_file() {
    let folder = Folder::new();
    assert!(folder.json("demo")["accuracy"].as_f64() > Some(0.95));
    assert_says(&folder.stdout("devices"), &[&gpu().device().adapter_info().name, "auto takes"]);
    for flags in ["", "--infer"] {
        let lines =
            folder.stdout(&format!("bench --layers 5,9,3 --batch 7 --seconds 0.05 --json {flags}"));
        let lines: Vec<serde_json::Value> =
            lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(lines.len(), 2);
        assert!(lines.iter().all(|line| line["layers"] == serde_json::json!([5, 9, 3])
            && line["step_ms"].as_f64() > Some(0.0)));
    }
    match gpu().device().features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        true => {
            let profile = folder.json("bench --layers 5,9,3 --seconds 0.05 --device gpu --profile");
            assert_eq!(profile["dispatches"][0]["name"], "fused");
            assert!(profile["device_ms"].as_f64() > Some(0.0) && profile["host_ms"].is_f64());
            // A row's inputs and label take 24 bytes.
            assert!(profile["storage_bytes_per_row"].as_f64() > Some(24.0));
        }
        false => report_not_run("--profile"),
    }
}
