//! The library's one workflow: that the command adds nothing to it, and that it takes any source.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Float64Array, RecordBatch, StringArray};
use wgpu_mlp::data::table::{Column, Frame, TableOptions};
use wgpu_mlp::*;

use crate::common::*;

const ROWS: usize = 9000;

fn size(row: usize) -> Option<f64> {
    (row % 17 != 3).then_some((row * 37 % 101) as f64 / 4.0)
}

fn town(row: usize) -> Option<&'static str> {
    [Some("Ash"), Some("Birch"), None, Some("Cedar"), Some("Ash")][row % 5]
}

/// Days since 1970, from the first of January 2024.
fn sold(row: usize) -> i32 {
    19_723 + (row % 28) as i32
}

fn price(row: usize) -> f64 {
    size(row).unwrap_or(9.0) + (row % 5) as f64 / 2.0
}

fn csv() -> String {
    let line = |row| {
        let size = size(row).map(|size| size.to_string()).unwrap_or_default();
        format!("{size},{},2024-01-{:02},{}\n", town(row).unwrap_or("NA"), row % 28 + 1, price(row))
    };
    "size,town,sold,price\n".to_string() + &(0..ROWS).map(line).collect::<String>()
}

fn frame() -> Frame {
    Frame::new([
        ("size", Column::Numbers((0..ROWS).map(|row| size(row).unwrap_or(f64::NAN)).collect())),
        ("town", Column::categories((0..ROWS).map(town))),
        ("sold", Column::Dates((0..ROWS).map(|row| sold(row).into()).collect())),
        ("price", Column::Numbers((0..ROWS).map(price).collect())),
    ])
    .unwrap()
}

fn parquet() -> Vec<u8> {
    let columns: [(_, ArrayRef); 4] = [
        ("size", Arc::new(Float64Array::from_iter((0..ROWS).map(size)))),
        ("town", Arc::new(StringArray::from_iter((0..ROWS).map(town)))),
        ("sold", Arc::new(Date32Array::from_iter_values((0..ROWS).map(sold)))),
        ("price", Arc::new(Float64Array::from_iter_values((0..ROWS).map(price)))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn reader(bytes: impl Into<Vec<u8>>) -> Data {
    Data::reader(std::io::Cursor::new(bytes.into()))
}

fn job(data: Data) -> Job {
    let overrides =
        Overrides { hidden: Some(vec![8]), epochs: Some(3), seed: 4, ..Default::default() };
    Job { overrides, device: (&Device::cpu().unwrap()).into(), ..Job::new(data) }
}

#[test]
fn the_command_and_the_library_give_the_same_bits() {
    let (folder, device) = (crate::command::spirals(), Device::cpu().unwrap());
    let table = folder.write("t.csv", csv());
    let sources: [(&str, &dyn Fn() -> Data); 2] = [
        ("t.csv --target price", &|| Data::path(&table).target("price")),
        ("x.npy --labels y.npy", &|| Data::path(folder.path("x.npy")).labels(folder.path("y.npy"))),
    ];
    for (source, data) in sources {
        let flags = "--hidden 8 --epochs 3 --seed 4 --validation 0.1 --lr 0.004 --device cpu";
        folder.stdout(&format!("train {source} {flags} --out m"));
        let mut job = Job { validation: Some(Validation::Share(0.1)), ..job(data()) };
        job.overrides.learning_rate = Some(0.004);
        let model = job.train().unwrap().model;
        assert!(model.to_bytes().unwrap() == folder.read("m"), "{source}");
        let evaluation = model.evaluate(data(), &device).unwrap();
        assert_eq!(evaluation.to_json(), folder.json(&format!("eval m {source} --device cpu")));
        let outputs = model.predict(data(), &device).unwrap().outputs;
        let last: Vec<f32> = outputs.iter().map(|row| row[row.len() - 1]).collect();
        assert_eq!(last, folder.predictions(&format!("m {source} --raw --device cpu")));
    }
}

#[test]
fn text_parquet_and_memory_give_the_same_model_and_answers() {
    let (folder, device) = (Folder::new(), Device::cpu().unwrap());
    let file = folder.write("t.parquet", parquet());
    let sources = || [reader(csv()), Data::path(&file), reader(gzip(&parquet())), frame().into()];
    let model = job(reader(csv()).target("price")).train().unwrap().model;
    let expected = model.predict(reader(csv()), &device).unwrap().answers;
    assert_eq!(expected.len(), ROWS);
    for (index, (train, new)) in sources().into_iter().zip(sources()).enumerate() {
        assert!(
            job(train.target("price")).train().unwrap().model.mlp == model.mlp,
            "source {index}"
        );
        assert!(model.predict(new, &device).unwrap().answers == expected, "source {index}");
    }
}

#[test]
fn typed_columns_are_taken_as_they_are() {
    let device = Device::cpu().unwrap();
    let codes = Column::categories(["NA", "1", "1.0", "na"].repeat(5));
    let labels = ["yes", "Yes", "=no", ""];
    let table = Frame::new([("code", codes), ("y", Column::categories(labels.repeat(5)))]).unwrap();
    let model = Job::new(Data::from(table.clone()).target("y")).train().unwrap().model;
    let answers = model.predict(table, &device).unwrap().answers;
    assert_eq!(answers[..4], labels.map(|label| Answer::Class(label.into())));

    let one = |column| Frame::new([("code", column)]).unwrap();
    let blank = model.predict(one(Column::Numbers(vec![f64::NAN; 3])), &device).unwrap();
    assert_eq!(blank.answers.len(), 3);
    assert_says(
        &message(model.predict(one(Column::Dates(vec![1.0])), &device)),
        &["\"code\" holds dates"],
    );
    let numeric = TableOptions { numeric: vec!["town".into()], ..TableOptions::target("price") };
    assert_says(
        &message(job(Data::from(frame()).with_options(numeric)).train()),
        &["\"town\" holds categories"],
    );
    let infinite = Frame::new([
        ("x", Column::Numbers(vec![1.0, f64::INFINITY])),
        ("y", Column::Numbers(vec![0.5, 1.5])),
    ]);
    assert_says(
        &message(job(Data::from(infinite.unwrap()).target("y")).train()),
        &["row 2", "inf"],
    );
    assert_says(
        &message(Frame::new([("a", Column::Numbers(vec![1.0])), ("b", Column::Dates(Vec::new()))])),
        &["0 rows"],
    );
}

#[test]
fn a_job_that_is_asked_for_answers_and_frozen_to_bytes_ends_as_an_unbroken_one() {
    let spirals = data::spirals(300, 3, 0).unwrap();
    let sources: [&dyn Fn() -> Data; 2] =
        [&|| Data::from(frame()).target("price"), &|| spirals.clone().into()];
    for data in sources {
        let job = || Job { validation: Some(Validation::Share(0.2)), ..job(data()) };
        let whole =
            job().run(&Files::default(), |_| ControlFlow::Continue(())).unwrap().trained.model;
        let mut fit = job().start().unwrap();
        fit.advance_by(Budget::Steps(37)).unwrap();
        assert_eq!(fit.run().steps_done(), 37);
        let on_the_way = fit.predict(data()).unwrap().answers;
        let (model, checkpoint) = fit.checkpoint().unwrap();
        let bytes = model.checkpoint_to_bytes(&checkpoint).unwrap();
        let opened = Model::from_bytes(&bytes).unwrap();
        assert!(opened.predict(data(), fit.device()).unwrap().answers == on_the_way);

        let resume = Some(Model::checkpoint_from_bytes(&bytes).unwrap());
        assert!(Job { resume, ..job() }.train().unwrap().model == whole);
    }
}

#[test]
fn a_model_says_what_its_outputs_mean() {
    let mut model = Model::new(random_mlp(network(&[2, 3], Activation::Identity), 0), Loss::Mse);
    assert_eq!(model.meaning(), Meaning::Unknown);
    model.set_task(data::Task::Regression);
    let mut model = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(model.meaning(), Meaning::Values);
    model.set_loss(Loss::CrossEntropy);
    assert_eq!(model.meaning(), Meaning::Classes(&["0", "1", "2"].map(String::from)));
}
