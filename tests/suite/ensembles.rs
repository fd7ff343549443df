//! What the command makes of a table with no flags: honest scores, and true probabilities.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use crate::common::*;

/// Writes a CSV file whose lines come from a row's number and a generator.
fn table(
    folder: &Folder,
    name: &str,
    header: &str,
    rows: usize,
    line: impl Fn(usize, &mut ChaCha8Rng) -> String,
) {
    let mut random = rng(name.len() as u64);
    let lines: Vec<String> = (0..rows).map(|row| line(row, &mut random)).collect();
    folder.write(name, format!("{header}\n{}\n", lines.join("\n")));
}

fn uniform(random: &mut ChaCha8Rng) -> f64 {
    (1e4 * random.random_range(-1.0..1.0f64)).round() / 1e4
}

/// A number that follows from another, and looks random.
fn effect(key: usize) -> f64 {
    uniform(&mut rng(key as u64))
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value}"))
}

#[test]
fn a_rare_class_is_given_its_share_and_no_skill_is_claimed() {
    let folder = Folder::new();
    table(&folder, "t.csv", "a,y", 1500, |row, random| {
        format!("{},{}", uniform(random), ["no", "yes"][usize::from(row % 75 == 0)])
    });
    assert_says(
        &folder.stdout("train t.csv --target y --out m"),
        &["cross-validated", "±", "no better than the baseline"],
    );
    let sum: f32 = folder.predictions("m t.csv --probabilities").iter().sum();
    assert!((15.0..25.0).contains(&sum), "{sum}");

    let mut random = rng(0);
    let inputs: Vec<f32> = (0..3000).map(|_| uniform(&mut random) as f32).collect();
    folder.write("x.npy", npy("<f4", "(1500, 2)", false, bytemuck::cast_slice(&inputs)));
    folder.write(
        "y.npy",
        npy(
            "|u1",
            "(1500,)",
            false,
            &(0..1500).map(|row| u8::from(row % 75 == 0)).collect::<Vec<_>>(),
        ),
    );
    folder.stdout("train x.npy --labels y.npy --out m");
    let sum: f32 = folder.predictions("m x.npy --probabilities").iter().sum();
    assert!((15.0..25.0).contains(&sum), "arrays: {sum}");
}

#[test]
fn probabilities_thresholds_and_the_score_hold_on_new_rows() {
    let folder = Folder::new();
    let line = |_, random: &mut ChaCha8Rng| {
        let (a, b) = (uniform(random), uniform(random));
        format!(
            "{a},{b},{}",
            ["no", "yes"][usize::from(random.random_bool(1.0 / (1.0 + (1.0 - 3.0 * a).exp())))]
        )
    };
    table(&folder, "t.csv", "a,<b>,y", 1500, line);
    table(&folder, "new.csv", "a,<b>,y", 4000, line);
    let claimed = &folder.json("train t.csv --target y --out m --report r.html")["cross_validated"];
    let found = folder.json("eval m new.csv --importance");
    assert!(
        found
            .as_object()
            .unwrap()
            .keys()
            .all(|key| key == "importance" || claimed.get(key).is_some())
    );
    assert!((number(&claimed["loss"]) - number(&found["loss"])).abs() < 0.04, "{claimed} {found}");
    assert_eq!(claimed["folds"].as_array().unwrap().len(), 5);
    let ranked = &found["importance"];
    assert!(
        ranked[0]["column"] == "a"
            && number(&ranked[0]["loss_increase"])
                > 20.0 * number(&ranked[1]["loss_increase"]).abs()
    );

    folder.write("some.csv", "a,<b>\n-0.6,0\n0.33,0.5\n0.8,-0.5\n");
    for (ours, truth) in
        folder.predictions("m some.csv --probabilities").iter().zip([0.057, 0.5, 0.8])
    {
        assert!((ours - truth).abs() < 0.12, "{ours} for {truth}");
    }
    let flagged = folder.stdout("predict m new.csv --threshold 0.2").matches("yes").count();
    assert_eq!(
        (&found["thresholds"][3]["threshold"], &found["thresholds"][3]["rows"]),
        (&0.2.into(), &flagged.into())
    );
    folder.fails("predict m new.csv --interval 0.9", &["for numbers"]);
    let page = String::from_utf8(folder.read("r.html")).unwrap();
    assert_says(
        &page,
        &[
            "<title>y in t.csv",
            "Importance",
            "&lt;b&gt;",
            "Calibration",
            "Precision and recall",
            "scored alike",
        ],
    );
}

#[test]
fn average_precision_is_scikit_learns() {
    // Its documentation's example, and the same with a tie.
    for (scores, expected) in
        [([0.1, 0.4, 0.35, 0.8], 5.0 / 6.0), ([0.1, 0.8, 0.35, 0.8], 7.0 / 12.0)]
    {
        let outputs = wgpu_mlp::Matrix::new(scores.to_vec(), 1).unwrap();
        let report =
            wgpu_mlp::metrics::Classification::new(wgpu_mlp::Loss::Mse, &outputs, &[0, 0, 1, 1])
                .unwrap();
        assert!((report.ranking.unwrap().average_precision - expected).abs() < 1e-12);
    }
}

#[test]
fn every_value_of_a_large_category_is_learned() {
    // The first block of rows holds mostly different values, as an identifier's would.
    let folder = Folder::new();
    table(&folder, "t.csv", "item,y", 48_000, |row, _| {
        format!("item{},{}", row % 6000, effect(row % 6000))
    });
    let (stdout, stderr) = folder.run("train t.csv --target y --out m --hidden 32 --json", 0);
    assert_says(&stderr, &["category of 6000"]);
    let result: serde_json::Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    assert!(number(&result["cross_validated"]["r2"]) > 0.95, "{result}");
    assert_says(
        &folder.run("train t.csv --target y --out m --optimizer sgd --hidden 2 --epochs 1", 0).1,
        &["the commonest of 6000"],
    );
}

#[test]
fn noise_columns_and_a_change_of_width_cost_little_and_intervals_cover() {
    let folder = Folder::new();
    let header = (0..32).map(|at| format!("c{at},")).collect::<String>() + "y";
    let line = |_, random: &mut ChaCha8Rng| {
        let cells: Vec<f64> = (0..32).map(|_| uniform(random)).collect();
        let y = (3.0 * cells[0]).sin() + cells[0] * cells[1] + 0.35 * uniform(random);
        cells.iter().map(|it| format!("{it},")).collect::<String>() + &y.to_string()
    };
    table(&folder, "t.csv", &header, 1000, line);
    table(&folder, "new.csv", &header, 3000, line);
    // The noise alone has an RMSE of 0.2, and the best straight line 0.58.
    let errors = ["--hidden 120,120", ""].map(|flags| {
        folder.stdout(&format!("train t.csv --target y --out m {flags}"));
        number(&folder.json("eval m new.csv")["rmse"])
    });
    assert!(errors[1] < 0.26 && (errors[0] / errors[1] - 1.0).abs() < 0.05, "{errors:?}");

    let sheet = folder.stdout("predict m new.csv --interval 0.8 --keep y");
    assert!(sheet.starts_with("prediction,lower,upper,y\n"));
    let rows = sheet
        .lines()
        .skip(1)
        .map(|it| it.split(',').map(|it| it.parse().unwrap()).collect::<Vec<f64>>());
    let covered = rows.filter(|it| (it[1]..=it[2]).contains(&it[3])).count();
    assert!((2280..2640).contains(&covered), "{covered}");
    folder.fails("predict m new.csv --interval 0.99999", &["too few"]);
    folder.fails("predict m new.csv --threshold 0.5", &["two classes"]);
}

#[test]
fn groups_and_time_keep_a_score_from_being_flattered() {
    let folder = Folder::new();
    // Each of 40 visits has its own y, which nothing predicts for another visit.
    table(&folder, "t.csv", "visit,day,room,y", 800, |row, _| {
        let visit = row % 40;
        format!(
            "{visit},2024-{:02}-{:02},r{visit},{}",
            1 + visit / 20,
            1 + visit % 20,
            effect(visit)
        )
    });
    let train = "train t.csv --target y --out m --hidden 32 --epochs 30";
    let score = |flags: &str| folder.json(&format!("{train} {flags}"))["cross_validated"].clone();
    assert!(number(&score("")["r2"]) > 0.9);
    let (grouped, timed) = (score("--group visit"), score("--time day"));
    assert_eq!(
        (&grouped["rows"], &grouped["beats_baseline"]),
        (&800.into(), &false.into()),
        "{grouped}"
    );
    assert!(timed["rows"] == 160 && number(&timed["r2"]) < 0.3, "{timed}");
    let latest: Vec<f64> = (32..40).map(effect).collect();
    let spread =
        (latest.iter().map(|it| (it - latest.iter().sum::<f64>() / 8.0).powi(2)).sum::<f64>()
            / 8.0)
            .sqrt();
    assert!((number(&timed["baseline_rmse"]) - spread).abs() < 1e-5, "they are the latest rows");
    folder.fails(&format!("{train} --group visit --folds 41"), &["41 folds", "groups"]);
    folder.fails(&format!("{train} --group visit --folds 1"), &["--group", "--folds"]);
    folder.fails(&format!("{train} --time room"), &["dates or numbers"]);
    folder.fails(&format!("{train} --folds 3 --validation 0.2"), &["own fold"]);
}

#[test]
fn a_weight_column_weighs_the_rows_and_is_no_input() {
    let folder = Folder::new();
    table(&folder, "t.csv", "a,w,y", 600, |row, random| {
        format!("{},{}", uniform(random), ["1,0.5", "3,4.5"][row % 2])
    });
    folder.stdout("train t.csv --target y --weight w --out m --hidden 8");
    folder.write("new.csv", "a\n0.1\n");
    assert!((folder.predictions("m new.csv")[0] - 3.5).abs() < 0.3);
    folder.write("bad.csv", "a,w,y\n1,1,0.5\n2,-1,1.5\n");
    folder.fails("train bad.csv --target y --weight w --out m", &["line 3", "below 0"]);
}

#[test]
fn an_ensemble_resumes_and_trains_on_and_one_fold_is_one_network() {
    let folder = Folder::new();
    table(&folder, "t.csv", "a,kind,g,y", 300, |row, random| {
        let a = uniform(random);
        format!("{a},kind{},{},{}", row % 5, row % 30, a + effect(row % 5))
    });
    let train = "train t.csv --target y --group g --folds 3 --hidden 16 --schedule constant";
    folder.stdout(&format!("{train} --epochs 3 --checkpoint run --out m"));
    folder.stdout(&format!("{train} --epochs 6 --checkpoint run --resume --out resumed"));
    folder.stdout(&format!("{train} --epochs 6 --out m"));
    assert!(folder.read("m") == folder.read("resumed"));
    let before = number(&folder.json("eval m t.csv")["rmse"]);
    assert!(folder.json("train t.csv --target y --from m --out more")["cross_validated"].is_null());
    assert!(number(&folder.json("eval more t.csv")["rmse"]) < before);
    assert_eq!(folder.json("inspect more")["members"], 3);
    folder.fails("export m --out m.wgsl", &["--folds 1"]);
    for flags in ["--folds 1", "--optimizer adam"] {
        assert!(folder.json(&format!("train t.csv --target y --out m --epochs 2 {flags}"))["cross_validated"].is_null());
        assert_eq!(folder.json("inspect m")["members"], 1);
    }
}
