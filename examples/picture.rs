//! Fits a picture on a hash grid, and draws it again at twice the size:
//! `cargo run --release --example picture -- [OUT_FOLDER] [PICTURE.png]`.

use std::path::PathBuf;

use wgpu_mlp::Activation::{Identity, Relu};
use wgpu_mlp::data::{Picture, Size};
use wgpu_mlp::{Architecture, Axis, Device, FitOptions, HashGrid, Loss, Mlp, Model};
use wgpu_mlp::{Optimizer, Result, Schedule, Trainer};

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args().nth(1).unwrap_or("target".into()));
    let picture = std::env::args().nth(2).map_or_else(flower, Picture::read)?;
    // A row for each pixel: from its place, in the square 0..1, to its colour.
    let (size, pixels) = (picture.size(), picture.dataset()?);

    // The last level has a cell for each pixel. The grid holds the detail, so the layers are small.
    let axis = |pixels: usize| Axis { low: 0.0, high: 1.0, finest: pixels as u32 };
    let grid = HashGrid { axes: vec![axis(size.width), axis(size.height)], ..HashGrid::new(2) };
    let hidden = Architecture::new(2).hash_grid(grid).hidden(&[64, 64], Relu);
    let mlp = Mlp::random(hidden.layer(picture.channels(), Identity), 0)?;
    let options = FitOptions {
        steps: Some(500),
        batch: 4096,
        // An entry's gradient is tiny, and Adam's usual epsilon would swamp it.
        optimizer: Optimizer { beta2: 0.99, epsilon: 1e-15, ..Optimizer::ADAM },
        learning_rate: 0.01,
        schedule: Schedule::OneCycle,
        ..Default::default()
    };
    let device = Device::auto()?;
    let mut trainer = Trainer::new(&device, mlp, Loss::Mse)?;
    trainer.fit(&pixels, &options)?;
    let psnr = -10.0 * trainer.evaluate(&pixels)?.loss.log10();

    let model = Model { picture: Some(size), ..Model::new(trainer.mlp()?, Loss::Mse) };
    let path = folder.join("fitted.png");
    model.render(Some(size.with_width(2 * size.width)), &device)?.save(&path)?;
    println!("{}: PSNR {psnr:.1} dB", path.display());
    Ok(())
}

fn flower() -> Result<Picture> {
    let size = Size { width: 256, height: 256 };
    let color = |pixel: usize| {
        let [x, y] = size.point(pixel % size.width, pixel / size.width).map(|it| 2.0 * it - 1.0);
        let (radius, edge) = (x.hypot(y), 0.65 + 0.25 * (7.0 * y.atan2(x)).cos());
        let petal = [0.95, 0.5 + 0.3 * (60.0 * radius).sin(), 0.2 + 0.6 * radius];
        let sky = [0.1, 0.35 + 0.2 * y, 0.55 - 0.2 * x];
        let inside = (100.0 * (edge - radius)).clamp(0.0, 1.0);
        [0, 1, 2].map(|at| (255.0 * (inside * petal[at] + (1.0 - inside) * sky[at])) as u8)
    };
    Picture::new(size, (0..size.pixels()).flat_map(color).collect())
}
