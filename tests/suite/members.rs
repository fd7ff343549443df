//! Many networks at once.

use wgpu_mlp::Activation::*;
use wgpu_mlp::*;

use crate::agreement::half_devices;
use crate::common::*;

/// Members with an embedding, and with their own rows, seeds and rates. Their epochs differ in length.
fn members() -> Vec<Member> {
    let level = |input, cells, is_category| EmbeddingLevel { input, cells, is_category };
    let embedding = Embedding {
        features: 4,
        levels: vec![level(0, 6, true), level(1, 1, false), level(1, 9, false)],
    };
    let network =
        Architecture::new(3).embedding(embedding).hidden(&[17, 9], Tanh).layer(3, Identity);
    let inputs = Matrix::from_fn(120, 3, |row, at| {
        [(row % 7) as f32, (row as f32 * 0.618).fract(), (row as f32).sin()][at]
    });
    let data = Dataset::new(inputs, (0..120).map(|row| row % 7 % 3).collect::<Vec<u32>>()).unwrap();
    let member = |(seed, rows): (u64, usize)| Member {
        mlp: random_mlp(network.clone(), seed),
        train: data.select(seed as usize..seed as usize + rows).unwrap(),
        validation: Some(data.select(rows + 5..120).unwrap()),
        seed,
        learning_rate: 0.02 * (1 + seed) as f64,
    };
    (0..).zip([64, 97, 30]).map(member).collect()
}

fn options() -> FitOptions {
    let optimizer = Optimizer { momentum: 0.9, ..Optimizer::SGD };
    FitOptions {
        epochs: 3,
        batch: 32,
        optimizer,
        dropout: vec![0.1],
        clip: Some(1.0),
        schedule: Schedule::Cosine,
        ..Default::default()
    }
}

fn together(
    device: &Device,
    loss: Loss,
    members: &[Member],
    options: &FitOptions,
) -> Vec<Result<(Mlp, History)>> {
    let mut run = Run::together(device, loss, members, options, None).unwrap();
    while run.advance().unwrap().is_some() {}
    run.into_members().unwrap()
}

#[test]
fn each_member_matches_the_same_network_trained_alone() {
    let members = members();
    let alone = members.iter().map(|Member { mlp, train, validation, seed, learning_rate }| {
        let trainer = Trainer::new(&Device::reference(), mlp.clone(), Loss::CrossEntropy).unwrap();
        let options = FitOptions { seed: *seed, learning_rate: *learning_rate, ..options() };
        let mut run = trainer.into_run(train, validation.as_ref(), &options, None).unwrap();
        while run.advance().unwrap().is_some() {}
        run.into_mlp().unwrap()
    });
    let alone: Vec<_> = alone.collect();
    let inputs = inputs_of(&members[0].train);
    let mean = |device: &Device, mlps: &[&Mlp]| {
        Predictor::ensemble(device, mlps).unwrap().predict(&inputs).unwrap()
    };
    let each: Vec<_> = alone.iter().map(|it| mean(&Device::reference(), &[&it.0])).collect();
    let expected =
        Matrix::from_fn(64, 3, |row, at| each.iter().map(|it| it.row(row)[at]).sum::<f32>() / 3.0);

    let halves = half_devices().into_iter().rev().take(2).map(|it| (it, 2e-2));
    for ((name, device), tolerance) in all_devices().into_iter().map(|it| (it, 1e-4)).chain(halves)
    {
        for (outcome, (mlp, history)) in
            together(&device, Loss::CrossEntropy, &members, &options()).into_iter().zip(&alone)
        {
            let (own, epochs) = outcome.unwrap();
            assert_each_tensor_close(own.parameters(), mlp.parameters(), tolerance, name);
            let scores = |it: &History| -> Vec<f32> {
                let all = it.epochs.iter().flat_map(|it| {
                    [it.training, it.validation.unwrap(), it.training_sample.unwrap()]
                });
                all.flat_map(|it| [it.loss as f32, it.accuracy.unwrap() as f32]).collect()
            };
            assert_close(&scores(&epochs), &scores(history), tolerance, name);
        }
        let mlps: Vec<_> = alone.iter().map(|it| &it.0).collect();
        assert_close(mean(&device, &mlps).values(), expected.values(), tolerance, name);
    }
}

#[test]
fn a_member_that_diverges_harms_no_other() {
    let (calm, options) = (members(), FitOptions { clip: None, ..options() });
    let mut wild = calm.clone();
    wild[1].learning_rate = 1e12;
    let devices = [("cpu", Device::cpu().unwrap()), ("gpu", gpu().into())];
    for (name, device) in devices.into_iter().chain(half_devices().into_iter().take(1)) {
        let [expected, found] =
            [&calm, &wild].map(|members| together(&device, Loss::Mse, members, &options));
        assert!(
            matches!(&found[1], Err(Error::Diverged { when, .. }) if when == "in member 2"),
            "{name}"
        );
        for index in [0, 2] {
            assert_eq!(found[index].as_ref().unwrap(), expected[index].as_ref().unwrap(), "{name}");
        }
    }
}

#[test]
fn members_resume_to_the_bit() {
    let (members, loss) = (members(), Loss::CrossEntropy);
    for device in [Device::cpu().unwrap(), gpu().into()] {
        let mut run = Run::together(&device, loss, &members, &options(), None).unwrap();
        run.advance_by(Budget::Steps(6)).unwrap();
        let mut mlps = run.members().unwrap();
        let model = Model { others: mlps.split_off(1), ..Model::new(mlps.remove(0), loss) };
        let bytes = model.checkpoint_to_bytes(&run.checkpoint().unwrap()).unwrap();
        let (opened, checkpoint) = Model::checkpoint_from_bytes(&bytes).unwrap();
        assert_eq!(opened, model);
        assert_says(
            &message(Run::together(&device, loss, &members[..2], &options(), Some(&checkpoint))),
            &["number of members"],
        );

        let mut run =
            Run::together(&device, loss, &members, &options(), Some(&checkpoint)).unwrap();
        while run.advance().unwrap().is_some() {}
        for (resumed, unbroken) in run.into_members().unwrap().into_iter().zip(together(
            &device,
            loss,
            &members,
            &options(),
        )) {
            assert_eq!(resumed.unwrap().0, unbroken.unwrap().0);
        }
    }
}

#[test]
fn members_that_cannot_train_together_are_refused() {
    let start = |members: &[Member]| {
        message(Run::together(&Device::reference(), Loss::Mse, members, &options(), None))
    };
    let [first, second] = [(); 2].map(|()| members().remove(0));
    assert_says(&start(&[]), &["1 to 256 members"]);
    assert_says(&start(&[first.clone(), second]), &["one data set"]);
    let other = Member { mlp: random_mlp(network(&[3, 3], Identity), 0), ..first.clone() };
    assert_says(&start(&[first, other]), &["must be for the network"]);
}
