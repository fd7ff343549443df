//! The smallest problem that needs a hidden layer: `cargo run --release --example xor`.

use wgpu_mlp::Activation::{Identity, Tanh};
use wgpu_mlp::{Architecture, Dataset, Device, FitOptions, Loss, Matrix, Mlp, Result, Trainer};

fn main() -> Result<()> {
    let inputs = Matrix::from([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]);
    let xor = Dataset::new(inputs.clone(), vec![0, 1, 1, 0])?;

    let architecture = Architecture::new(2).layer(8, Tanh).layer(2, Identity);
    let mut trainer =
        Trainer::new(&Device::auto()?, Mlp::random(architecture, 42)?, Loss::CrossEntropy)?;
    trainer.fit(&xor, &FitOptions { epochs: 200, learning_rate: 0.05, ..Default::default() })?;

    for (input, logits) in inputs.iter().zip(trainer.predict(&inputs)?.iter()) {
        println!("{} xor {} = {}", input[0], input[1], Loss::CrossEntropy.class_of(logits));
    }
    Ok(())
}
