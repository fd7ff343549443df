//! A picture, as rows: each pixel's place, and its colour.

use serde::{Deserialize, Serialize};

use super::stream::Stream;
use crate::error::ensure;
use crate::network::{Dataset, Matrix};
use crate::{Error, Result};

/// A picture's width and height, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Pixels across.
    pub width: usize,
    /// Pixels down.
    pub height: usize,
}

impl Size {
    /// The most pixels in a picture.
    pub const MAX_PIXELS: usize = 1 << 28;

    /// How many pixels there are.
    pub fn pixels(self) -> usize {
        self.width.saturating_mul(self.height)
    }

    /// The same shape at another width.
    #[must_use]
    pub fn with_width(self, width: usize) -> Self {
        let height = (self.height as f64 * width as f64 / self.width as f64).round() as usize;
        Self { width, height: height.max(1) }
    }

    /// The centre of the pixel in a column and a line, from (0, 0) at the picture's top left corner
    /// to (1, 1) at its bottom right.
    pub fn point(self, column: usize, line: usize) -> [f32; 2] {
        [(column as f32 + 0.5) / self.width as f32, (line as f32 + 0.5) / self.height as f32]
    }

    /// That of each pixel, line by line.
    fn points(self) -> Result<Matrix> {
        let line = |line| (0..self.width).flat_map(move |column| self.point(column, line));
        let mut points = Vec::with_capacity(2 * self.pixels());
        (0..self.height).for_each(|at| points.extend(line(at)));
        Matrix::new(points, 2)
    }

    pub(crate) fn check(self) -> Result<()> {
        let most = Self::MAX_PIXELS;
        ensure!(self.pixels() > 0, Shape, "a picture of {self} has no pixels");
        ensure!(
            self.pixels() <= most,
            TooLarge,
            "a picture of {self} is past the limit of {most} pixels"
        );
        Ok(())
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}×{}", self.width, self.height)
    }
}

/// Pixels of one to four bytes: grey, grey and alpha, RGB or RGBA.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Picture {
    size: Size,
    bytes: Vec<u8>,
}

impl Picture {
    /// `bytes` holds the pixels line by line, from the top.
    pub fn new(size: Size, bytes: Vec<u8>) -> Result<Self> {
        size.check()?;
        ensure!(
            (1..=4).any(|channels| bytes.len() == channels * size.pixels()),
            Shape,
            "{} bytes are not {size} pixels of 1 to 4 channels",
            bytes.len()
        );
        Ok(Self { size, bytes })
    }

    /// From four bytes a pixel. Channels that say nothing are left out, so that it does not matter
    /// how a grey or opaque picture was saved.
    pub fn from_rgba(size: Size, bytes: &[u8]) -> Result<Self> {
        let (pixels, count) = (bytes.as_chunks::<4>().0, bytes.len());
        ensure!(
            count == size.pixels().saturating_mul(4),
            Shape,
            "{count} bytes are not {size} pixels of RGBA"
        );
        let has_color = pixels.iter().any(|it| it[0] != it[1] || it[1] != it[2]);
        let channels = [true, has_color, has_color, pixels.iter().any(|it| it[3] < 255)];
        let kept = bytes.iter().zip(channels.iter().cycle()).filter(|(_, kept)| **kept);
        Self::new(size, kept.map(|(&byte, _)| byte).collect())
    }

    /// The pixels at four bytes each, as a canvas or a texture takes them.
    pub fn to_rgba(&self) -> Vec<u8> {
        let rgba = |pixel: &[u8]| match *pixel {
            [grey] => [grey, grey, grey, 255],
            [grey, alpha] => [grey, grey, grey, alpha],
            _ => [pixel[0], pixel[1], pixel[2], pixel.get(3).copied().unwrap_or(255)],
        };
        self.bytes.chunks(self.channels()).flat_map(rgba).collect()
    }

    /// Reads a PNG or JPEG file, turned the way up that its metadata says.
    pub fn read(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Self::from_stream(Stream::open(path.as_ref())?)
    }

    /// Its width and height.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The bytes in a pixel.
    pub fn channels(&self) -> usize {
        self.bytes.len() / self.size.pixels()
    }

    /// The pixels.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A row for each pixel: from its [`Size::point`] to its channels, each from 0 to 1.
    pub fn dataset(&self) -> Result<Dataset> {
        let colors = self.bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect();
        Dataset::new(self.size.points()?, Matrix::new(colors, self.channels())?)
    }

    pub(super) fn inputs(&self) -> Result<Matrix> {
        self.size.points()
    }

    #[cfg(not(feature = "picture"))]
    pub(super) fn from_stream(stream: Stream) -> Result<Self> {
        Err(Error::file(&stream.path, "reading a picture needs the library's `picture` feature"))
    }
}

#[cfg(feature = "picture")]
mod codecs {
    use std::io::{Cursor, Read};
    use std::path::Path;

    use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader};

    use super::{Error, Picture, Result, Size, Stream};

    impl Picture {
        pub(in crate::read) fn from_stream(Stream { path, mut bytes, .. }: Stream) -> Result<Self> {
            let mut file = Vec::new();
            bytes.read_to_end(&mut file).map_err(Error::reading(&path))?;
            let damaged =
                |cause| Error::file(&path, format!("the picture cannot be read: {cause}"));
            let reader = ImageReader::new(Cursor::new(file)).with_guessed_format();
            let mut decoder =
                reader.map_err(Error::reading(&path))?.into_decoder().map_err(damaged)?;
            let size_of = |(width, height): (u32, u32)| Size {
                width: width as usize,
                height: height as usize,
            };
            size_of(decoder.dimensions()).check().map_err(|cause| Error::file(&path, cause))?;
            let orientation = decoder.orientation().map_err(damaged)?;
            let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
            image.apply_orientation(orientation);

            let image = image.into_rgba8();
            Self::from_rgba(size_of(image.dimensions()), &image)
        }

        /// Writes it as a PNG or a JPEG, by the extension.
        pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
            let (path, mut file) = (path.as_ref(), Cursor::new(Vec::new()));
            let color = [ColorType::L8, ColorType::La8, ColorType::Rgb8, ColorType::Rgba8]
                [self.channels() - 1];
            let (width, height) = (self.size.width as u32, self.size.height as u32);
            ImageFormat::from_path(path)
                .and_then(|format| {
                    image::write_buffer_with_format(
                        &mut file,
                        &self.bytes,
                        width,
                        height,
                        color,
                        format,
                    )
                })
                .map_err(|cause| {
                    Error::file(path, format!("the picture cannot be written: {cause}"))
                })?;
            crate::write_atomically(path, file.get_ref())
        }
    }
}
