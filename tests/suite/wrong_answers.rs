//! Data that once gave a wrong answer without a word, through the command.

use rand::RngExt;
use wgpu_mlp::*;

use crate::common::*;

const SMALL: &str = "--hidden 16 --device cpu";

/// 300 rows of (a, b), each from -2 to 2.
fn points() -> Vec<(f32, f32)> {
    let mut random = rng(0);
    let mut draw = || random.random_range(-2000..2000) as f32 / 1000.0;
    (0..300).map(|_| (draw(), draw())).collect()
}

fn table(folder: &Folder, name: &str, header: &str, row: impl Fn(usize, f32, f32) -> String) {
    let rows = points().into_iter().enumerate().map(|(at, (a, b))| row(at, a, b) + "\n");
    folder.write(name, format!("{header}\n{}", rows.collect::<String>()));
}

fn floats(folder: &Folder, name: &str, row: impl Fn(f32, f32) -> Vec<f32>) {
    let values: Vec<f32> = points().into_iter().flat_map(|(a, b)| row(a, b)).collect();
    let shape = format!("(300, {})", values.len() / 300);
    folder.write(name, npy("<f4", &shape, false, bytemuck::cast_slice(&values)));
}

#[test]
fn stray_quotes_are_refused_with_both_lines_but_long_cells_are_read() {
    let folder = Folder::new();
    let with = |notes: [&'static str; 2]| {
        table(&folder, "t.csv", "a,y,note", |at, a, b| {
            format!(
                "{a},{b},{}",
                [10, 60].iter().position(|&it| it == at).map_or("ok", |it| notes[it])
            )
        })
    };
    with(["\"big", "12\""]);
    folder.fails("train t.csv --target y --out m", &["line 12", "line 62", "quote"]);
    with(["\"12 Main St\nAsh, Kent, UK\"", "\"one\n\ntwo\""]);
    assert_eq!(folder.json(&format!("train t.csv --target y --out m {SMALL}"))["rows"], 300);
}

#[test]
fn a_model_remembers_its_missing_codes_and_character_set() {
    let folder = Folder::new();
    let rows = points().into_iter().map(|(a, b)| match b > 1.0 {
        true => "-999,50\n".into(),
        false => format!("{a},{a}\n"),
    });
    folder.write("t.csv", [&b"gr\xf6\xdfe,y\n"[..], rows.collect::<String>().as_bytes()].concat());
    folder.stdout(&format!(
        "train t.csv --target y --gaps=-999 --encoding windows-1252 --out m {SMALL}"
    ));
    folder.write("new.csv", b"gr\xf6\xdfe\n-999\n-999.0\nNA\n");
    let answers = folder.predictions("m new.csv");
    assert!(answers == [answers[0]; 3] && (answers[0] - 50.0).abs() < 3.0, "{answers:?}");
    let kept = folder.stdout("predict m new.csv --keep 1");
    assert_says(&kept, &[",-999\n", ",-999.0\n", ",NA\n"]);
}

#[test]
fn spellings_of_one_category_or_label_are_one() {
    let folder = Folder::new();
    table(&folder, "t.csv", "a,color,y", |at, a, b| match b > 0.0 {
        true => {
            format!("{a},{},{}", ["red", "red", "Red"][at % 3], ["1", "1", "1.00", "+1"][at % 4])
        }
        false => format!("{a},blue,0"),
    });
    let (_, notes) = folder.run(&format!("train t.csv --target y --out m {SMALL}"), 0);
    assert_says(&notes, &["category of 2", "2 classes"]);
    folder.write("new.csv", "a,color\n0,red\n0,RED\n0,ｒｅｄ\n0,Blue\n");
    assert_eq!(folder.stdout("predict m new.csv"), "prediction\n1\n1\n1\n0\n");

    table(&folder, "t.csv", "grade,y", |_, a, _| if a > 0.0 { "a,low" } else { "A,high" }.into());
    folder.stdout(&format!("train t.csv --target y --out m {SMALL}"));
    assert_eq!(folder.json("eval m t.csv")["accuracy"], 1.0);
}

#[test]
fn a_target_far_beyond_the_others_is_refused_with_its_line() {
    let folder = Folder::new();
    table(&folder, "clean.csv", "a,y", |_, a, _| format!("{a},{}", 3.0 * a));
    table(&folder, "t.csv", "a,y", |at, a, _| {
        format!("{a},{}", if at == 70 { 999_999.0 } else { 3.0 * a })
    });
    folder
        .fails("train t.csv --target y --out m", &["line 72", "999999", "--gaps 999999", "--loss"]);
    for remedy in ["--gaps 999999", "--loss huber"] {
        folder.stdout(&format!("train t.csv --target y --out m {SMALL} {remedy}"));
        assert!(folder.json("eval m clean.csv")["r2"].as_f64() > Some(0.9), "{remedy}");
    }
    table(&folder, "t.csv", "a,y", |_, a, b| format!("{a},{}", (3.0 * (a + b)).exp()));
    folder.stdout(&format!("train t.csv --target y --out m {SMALL}"));
}

#[test]
fn arrays_of_any_scale_are_fitted_and_trained_further() {
    let folder = Folder::new();
    let r2 =
        |model: &str| folder.json(&format!("eval {model} x.npy --labels y.npy"))["r2"].as_f64();
    for (scale, offset, unit, base) in
        [(1e3, 0.0, 1.0, 0.0), (1.0, 100.0, 1e-3, 0.0), (1.0, 0.0, 1e4, 3e5)]
    {
        floats(&folder, "x.npy", |a, b| vec![scale * a + offset, scale * b + offset, 7.0]);
        floats(&folder, "y.npy", |a, b| vec![base + unit * (3.0 * a - b)]);
        folder.stdout("train x.npy --labels y.npy --hidden 64 --out m --checkpoint run");
        folder.stdout("train x.npy --labels y.npy --from m --epochs 1 --out more");
        for model in ["m", "run", "more"] {
            assert!(r2(model) > Some(0.99), "{model}: {:?}", r2(model));
        }
    }
    let (_, notes) =
        folder.run("train x.npy --labels y.npy --hidden 4 --optimizer adam --epochs 1 --out m", 0);
    assert!(!notes.contains("standardised") && r2("m") < Some(0.0));
}

#[test]
fn a_linear_model_extrapolates() {
    let folder = Folder::new();
    table(&folder, "t.csv", "x,y", |_, a, _| format!("{},{}", 50.0 + 25.0 * a, 100.0 + 50.0 * a));
    folder.stdout("train t.csv --target y --hidden none --out m");
    folder.write("far.csv", "x\n1000\n-5000\n");
    assert_close(&folder.predictions("m far.csv"), &[2000.0, -10_000.0], 2e-3, "y = 2x");
}

#[test]
fn drift_is_counted_by_column() {
    let folder = Folder::new();
    table(&folder, "t.csv", "a,b,y", |_, a, b| format!("{a},{b},{}", a + b));
    folder.stdout(&format!("train t.csv --target y --out m {SMALL}"));
    assert!(!folder.run("predict m t.csv", 0).1.contains("column"));
    folder.write("new.csv", "a,b\n1000,\n2.5,\n-700,1\n");
    let (_, notes) = folder.run("predict m new.csv", 0);
    assert_says(
        &notes,
        &["\"a\": 2 of its values lie far outside", "\"b\": 2 of its values are missing"],
    );
}

#[test]
fn amounts_are_not_silently_taken_for_classes() {
    let folder = Folder::new();
    floats(&folder, "x.npy", |a, _| vec![a]);
    let prices: Vec<i64> = points().iter().map(|(a, _)| (1e5 + 1e4 * a) as i64).collect();
    folder.write("y.npy", npy("<i8", "(300,)", false, bytemuck::cast_slice(&prices)));
    folder
        .fails("train x.npy --labels y.npy --out m", &["unlike class labels", "--task regression"]);
    table(&folder, "t.csv", "a,y", |_, a, _| format!("{a},{}e38", 2.0 + a / 4.0));
    folder.fails("train t.csv --target y --out m", &["line 2", "too large"]);
    table(&folder, "t.csv", "a,y", |_, a, _| format!("{a},{}", (a + 2.0) as u32));
    assert_says(
        &folder.run(&format!("train t.csv --target y --out m {SMALL}"), 0).1,
        &["--task regression"],
    );
}

#[test]
fn only_a_run_that_has_diverged_says_so() {
    let folder = Folder::new();
    floats(&folder, "x.npy", |a, b| vec![a, b]);
    floats(&folder, "y.npy", |a, _| vec![if a > 1.97 { 1e4 } else { 0.0 }]);
    for flags in ["--lr 0", "--optimizer sgd --lr 0", "--optimizer adam"] {
        folder.stdout(&format!("train x.npy --labels y.npy --out m {SMALL} --epochs 3 {flags}"));
    }
    floats(&folder, "x.npy", |a, b| vec![1e30 * a, b]);
    let (_, error) =
        folder.run(&format!("train x.npy --labels y.npy --out m {SMALL} --optimizer sgd"), 1);
    assert!(error.contains("scale it down") && !error.contains("learning rate,"), "{error}");
}

#[test]
fn further_training_starts_from_the_same_answers_with_the_networks_own_settings() {
    let folder = Folder::new();
    let network = Architecture::new(2).layer(4, Activation::Tanh).layer(1, Activation::Sigmoid);
    Model::new(random_mlp(network, 0), Loss::Mse).export_safetensors(folder.path("dict")).unwrap();
    floats(&folder, "x.npy", |a, b| vec![a, b]);
    floats(&folder, "y.npy", |a, _| vec![f32::from(a > 0.0)]);
    folder.stdout("import dict --activation tanh,sigmoid --out m");
    let further = "train x.npy --labels y.npy --lr 0 --epochs 1";
    folder.stdout(&format!("{further} --from m --loss binary-cross-entropy --out more"));
    folder.stdout(&format!("{further} --from more --loss mse --out back"));
    for model in ["more", "back"] {
        let answers = folder.predictions(&format!("{model} x.npy"));
        assert_close(&answers, &folder.predictions("m x.npy"), 1e-5, model);
    }

    table(&folder, "t.csv", "a,y", |_, a, _| format!("{a},{}", a > 0.0));
    folder.stdout("train t.csv --target y --hidden 4 --dropout 0.05 --out m");
    folder.stdout("train t.csv --from m --out more");
    assert_eq!(
        folder.json("inspect more")["training"]["options"]["dropout"],
        serde_json::json!([0.05])
    );
}

#[test]
fn json_gives_labels_exactly_where_csv_guards_them() {
    let folder = Folder::new();
    folder.write("t.csv", "x,y\n1.5,+ve\n-1.5,-ve\n2.5,+ve\n-2.5,-ve\n");
    folder.stdout("train t.csv --target y --out m");
    assert!(folder.stdout("predict m t.csv").ends_with("'+ve\n'-ve\n"));
    assert_eq!(folder.json("predict m t.csv")["prediction"], "-ve");
}

#[test]
fn the_nth_answer_belongs_to_the_nth_row() {
    let (folder, device) = (Folder::new(), Device::cpu().unwrap());
    table(&folder, "t.csv", "a,y", |_, a, _| format!("{a},{a}"));
    folder.stdout(&format!("train t.csv --target y --out m {SMALL}"));
    let model = Model::load(folder.path("m")).unwrap();
    let answers = |text: &str| {
        model.predict_table(&device, folder.write("new.csv", text), &Default::default()).unwrap()
    };
    let expected = answers("a\n1\nNA\n-1\n");
    for text in ["a\n1\n\n-1\n\n", "a\r\n1\r\n\r\n-1\r\n", "a,b\n1,x\n,\n\n-1,x\n,\n"] {
        assert_eq!(answers(text), expected, "{text:?}");
    }
}

#[test]
fn files_of_other_kinds_are_named_and_an_array_may_be_piped() {
    let folder = Folder::new();
    for (start, name) in [
        (&b"\x89PNG\r\n"[..], "the picture cannot be read"),
        (b"GIF89a", "save it as PNG"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1\x15", "Parquet"),
    ] {
        folder.write("file", [start, &[0xff; 40]].concat());
        folder.fails("train file --target y --out m", &[name]);
    }
    floats(&folder, "x.npy", |a, _| vec![a]);
    let piped = |line: &str| {
        folder
            .command(line)
            .stdin(std::fs::File::open(folder.path("x.npy")).unwrap())
            .output()
            .unwrap()
    };
    assert_says(&String::from_utf8_lossy(&piped("train - --target y --out m").stderr), &["NPY"]);
    assert!(piped(&format!("train - --labels x.npy --out m {SMALL}")).status.success());
}

#[test]
fn a_very_wide_table_is_summed_up_or_refused() {
    let folder = Folder::new();
    let wide = |columns: usize| {
        let line = |row: usize| {
            (0..columns).map(|at| format!("{}.5", at * row % 7 + row)).collect::<Vec<_>>().join(",")
        };
        folder.write("t.csv", (1..5).map(|row| line(row) + "\n").collect::<String>());
    };
    wide(3000);
    let (_, notes) = folder.run("train t.csv --target 3000 --hidden 2 --epochs 1 --out m", 0);
    assert!(notes.lines().count() < 100 && notes.contains("more"), "{notes}");
    assert!(folder.stdout("inspect m").lines().count() < 100);
    wide(200_001);
    folder.fails("train t.csv --target 1 --out m", &["200001 columns", "limit"]);
}

#[test]
fn losses_are_in_the_targets_units_beside_a_baselines() {
    let folder = Folder::new();
    table(&folder, "t.csv", "a,y,up", |_, a, b| format!("{a},{},{}", 1000.0 * (a + b), b > 1.0));
    folder.stdout(&format!("train t.csv --target y --out m {SMALL}"));
    let score = folder.json("eval m t.csv");
    let [loss, baseline, rmse, baseline_rmse] = ["loss", "baseline_loss", "rmse", "baseline_rmse"]
        .map(|key| score[key].as_f64().unwrap() as f32);
    assert_close(&[loss, baseline], &[rmse * rmse, baseline_rmse * baseline_rmse], 1e-6, "mse");

    folder.stdout(&format!("train t.csv --target up --out m {SMALL}"));
    let score = folder.json("eval m t.csv");
    let share = score["baseline_accuracy"].as_f64().unwrap();
    let entropy = -share * share.ln() - (1.0 - share) * (1.0 - share).ln();
    assert!((score["baseline_loss"].as_f64().unwrap() - entropy).abs() < 1e-9);
}
