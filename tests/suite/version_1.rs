//! Files that the first release wrote, with the answers that it gave. They must open, whole, in
//! every later release. `houses.csv` is generated, and has a date, a category and missing values.

use crate::common::*;

fn fixtures() -> Folder {
    let folder = Folder::new();
    macro_rules! copy {
        ($($name:literal)+) => {$(folder.write($name, include_bytes!(concat!("version-1/", $name)));)+};
    }
    copy!("houses.csv" "new.csv" "regressor.safetensors" "regressor.csv" "classifier.safetensors");
    copy!("classifier.csv" "checkpoint.safetensors" "checkpoint.csv" "resumed.csv");
    folder
}

#[track_caller]
fn assert_predicts(folder: &Folder, model: &str, flags: &str, pinned: &str) {
    let ours = folder.stdout(&format!("predict {model} new.csv --device reference {flags}"));
    let pinned = String::from_utf8(folder.read(pinned)).unwrap();
    let cells = |text: &str| text.split([',', '\n']).map(String::from).collect::<Vec<_>>();
    assert_eq!(cells(&ours).len(), cells(&pinned).len());
    for (ours, pinned) in cells(&ours).iter().zip(cells(&pinned)) {
        // Another platform's sine and exponential may differ in the last bit.
        match (ours.parse(), pinned.parse()) {
            (Ok(ours), Ok(pinned)) => assert_close(&[ours], &[pinned], 1e-5, model),
            _ => assert_eq!(*ours, pinned),
        }
    }
}

#[test]
fn models_of_version_1_give_the_answers_that_they_gave() {
    let folder = fixtures();
    assert_predicts(&folder, "regressor.safetensors", "", "regressor.csv");
    for name in ["classifier", "checkpoint"] {
        let (model, pinned) = (format!("{name}.safetensors"), format!("{name}.csv"));
        assert_predicts(&folder, &model, "--probabilities", &pinned);
    }
}

#[test]
fn a_checkpoint_of_version_1_resumes_to_nearly_the_model_that_it_would_have_become() {
    let folder = fixtures();
    folder.stdout(
        "train houses.csv --target dear --drop price --hidden 6 --device reference --optimizer adam \
         --lr 0.01 --batch 16 --validation 0.2 --epochs 4 --checkpoint checkpoint.safetensors \
         --resume --out m",
    );
    // That release shuffled differently, so the last two epochs visit the rows in another order.
    let parse = |csv: &[u8]| -> Vec<f32> {
        let cells = str::from_utf8(csv).unwrap().split([',', '\n']);
        cells.filter_map(|cell| cell.parse().ok()).collect()
    };
    let start = parse(&folder.read("checkpoint.csv"));
    let get_change =
        |csv: &[u8]| Vec::from_iter(parse(csv).iter().zip(&start).map(|(end, start)| end - start));
    let actual = folder.stdout("predict m new.csv --device reference --probabilities");
    let expected = get_change(&folder.read("resumed.csv"));
    assert_close(&get_change(actual.as_bytes()), &expected, 0.1, "the change in the probabilities");
}
