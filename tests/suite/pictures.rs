//! The command on pictures and on coordinates.

use wgpu_mlp::data::{Picture, Size};

use crate::common::*;

/// Rings whose colour changes across the picture.
fn rings(size: Size, channels: usize) -> Picture {
    let pixel = |at: usize| {
        let [x, y] = size.point(at % size.width, at / size.width);
        let ring = 0.5 + 0.5 * (25.0 * (x - 0.3).hypot(y - 0.4)).sin();
        [ring, x, ring * y, 1.0 - 0.5 * x].into_iter().take(channels).map(|it| (255.0 * it) as u8)
    };
    Picture::new(size, (0..size.pixels()).flat_map(pixel).collect()).unwrap()
}

fn psnr(a: &Picture, b: &Picture) -> f64 {
    assert_eq!((a.size(), a.channels()), (b.size(), b.channels()));
    let squares =
        a.bytes().iter().zip(b.bytes()).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2));
    -10.0 * (squares.sum::<f64>() / a.bytes().len() as f64 / 65025.0).log10()
}

#[test]
fn a_picture_is_fitted_and_rendered_at_any_size() {
    let (folder, size) = (Folder::new(), Size { width: 90, height: 60 });
    for channels in [1, 3, 4] {
        rings(size, channels).save(folder.path("in.png")).unwrap();
        let result = folder.json("train in.png --out m --steps 400");
        assert!(result["psnr"].as_f64().unwrap() > 40.0, "{result}");
        assert_eq!(result["model_bytes"], folder.read("m").len());
        assert_eq!(folder.json("eval m in.png")["psnr"], result["psnr"]);
        for (flag, width, height, least) in
            [("", 90, 60, 40.0), ("--size 270", 270, 180, 30.0), ("--size 45x60", 45, 60, 30.0)]
        {
            folder.stdout(&format!("predict m --out out.png {flag}"));
            let found = psnr(
                &Picture::read(folder.path("out.png")).unwrap(),
                &rings(Size { width, height }, channels),
            );
            assert!(found > least, "{channels} channels, {flag}: {found}");
        }
    }
    // A single pixel is the mean of them all.
    folder.stdout("predict m --out dot.png --size 1x1");
    assert_eq!(Picture::read(folder.path("dot.png")).unwrap().bytes()[1], 127);
    folder.fails("predict m", &["--out", ".png"]);
    folder.fails("predict m --out out.png --size 100000", &["limit"]);
    folder.fails("predict m in.png --out out.png", &["leave DATA out"]);
    folder.fails("train in.png --target y --out m", &["picture", "--target"]);
    folder.fails("export m --out m.onnx", &["hash grid"]);
    assert_says(
        &folder.stdout("export m --out m.wgsl --prefix sky --gradient --group 2"),
        &["m.wgsl.bin"],
    );
    assert_says(
        &String::from_utf8(folder.read("m.wgsl")).unwrap(),
        &["fn sky_gradient(", "@group(2)"],
    );
}

#[test]
fn how_a_picture_was_saved_does_not_matter() {
    let (folder, size) = (Folder::new(), Size { width: 32, height: 16 });
    let (grey, color) = (rings(size, 1), rings(size, 3));
    let opaque = grey.bytes().iter().flat_map(|&it| [it, it, it, 255]).collect();
    Picture::new(size, opaque).unwrap().save(folder.path("rgba.png")).unwrap();
    assert_eq!(Picture::read(folder.path("rgba.png")).unwrap(), grey);

    // A camera held upright saves its pixels on their side, with an Exif tag that says so.
    color.save(folder.path("flat.jpg")).unwrap();
    let exif =
        b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let flat = folder.read("flat.jpg");
    let turned =
        Picture::read(folder.write("turned.jpg", [&flat[..2], exif, &flat[2..]].concat())).unwrap();
    let flat = Picture::read(folder.path("flat.jpg")).unwrap();
    assert_eq!(turned.size(), Size { width: 16, height: 32 });
    assert_eq!(turned.bytes()[45..48], flat.bytes()[..3]);

    let png = folder.read("rgba.png");
    assert_says(
        &message(Picture::read(folder.write("cut.png", &png[..png.len() / 2]))),
        &["cut.png", "cannot be read"],
    );
    Picture::new(Size { width: 1, height: 1 }, vec![7])
        .unwrap()
        .save(folder.path("dot.png"))
        .unwrap();
    assert!(folder.json("train dot.png --out m --steps 300")["psnr"].as_f64().unwrap() > 40.0);
}

#[test]
fn a_grid_takes_its_domain_from_the_coordinates_and_other_inputs_pass_it_by() {
    let folder = Folder::new();
    for (name, rows, offset) in [("", 8000, 0), ("new-", 500, 8000)] {
        let point = |row: usize| {
            [0.754_877_7, 0.569_840_3, 0.414_213_6]
                .map(|it: f64| (it * (row + offset) as f64).fract() as f32)
        };
        let inputs =
            (0..rows).map(point).flat_map(|[a, b, c]| [500.0 + 40.0 * a, -0.01 * b, 1e4 * c]);
        let targets = (0..rows)
            .map(point)
            .map(|[a, b, c]| 0.5 + 0.25 * (30.0 * a).sin() * (20.0 * b).cos() + 0.2 * c);
        for (file, values, width) in
            [("x", inputs.collect::<Vec<f32>>(), 3), ("y", targets.collect(), 1)]
        {
            folder.write(
                &format!("{name}{file}.npy"),
                npy("<f4", &format!("({rows}, {width})"), false, bytemuck::cast_slice(&values)),
            );
        }
    }
    let train = "train x.npy --labels y.npy --out m";
    for flags in ["", "--output-activation sigmoid --loss relative-l2 --beta2 0.95 --epsilon 1e-12"]
    {
        folder.stdout(&format!("{train} --grid 2 {flags}"));
        let scores = folder.json("eval m new-x.npy --labels new-y.npy");
        assert!(scores["r2"].as_f64().unwrap() > 0.98, "{flags}: {scores}");
    }
    let model = folder.json("inspect m");
    assert_eq!(model["layers"][2]["activation"], "sigmoid");
    let optimizer = &model["training"]["options"]["optimizer"];
    assert_eq!(
        (optimizer["beta2"].as_f64(), optimizer["epsilon"].as_f64()),
        (Some(0.95), Some(1e-12))
    );
    folder.fails(&format!("{train} --grid 4"), &["3 inputs, not 4"]);
    folder.fails(&format!("{train} --optimizer sgd --beta2 0.9"), &["--beta2"]);
    folder.fails(
        "train y.npy --labels x.npy --out m --output-activation tanh",
        &["tanh gives only -1 to 1"],
    );
    folder.fails("predict m --out out.png", &["not trained on a picture"]);
}
