//! Scaling a picture down to what a model takes, whichever engine it is from.

use std::io::Cursor;

use base64::Engine;
use png::{BitDepth, ColorType, Decoder, Encoder, Limits, Transformations};

use crate::wire::Image;

/// A model's provider scales anything larger down itself, or refuses it.
const LONGEST_SIDE: f64 = 1568.0;
const MOST_PIXELS: f64 = 1_150_000.0;
const MOST_BASE64: usize = 4_900_000;
const MOST_DECODED: usize = 512 << 20;

type Fault = Box<dyn std::error::Error>;

struct Pixels {
    width: usize,
    height: usize,
    color: ColorType,
    bytes: Vec<u8>,
}

/// Makes each PNG fit, and returns what the agent has to know of that.
pub async fn fit_all(images: &mut Vec<Image>) -> Vec<String> {
    if images.is_empty() {
        return Vec::new();
    }
    let mut copies = images.clone();
    match tokio::task::spawn_blocking(move || (fit(&mut copies), copies)).await {
        Ok((notices, fitted)) => {
            *images = fitted;
            notices
        }
        Err(cause) => vec![format!("the picture was not scaled: {cause}")],
    }
}

fn fit(images: &mut [Image]) -> Vec<String> {
    let pngs = images.iter_mut().filter(|it| it.mime_type == "image/png");
    // One that cannot be read here goes on as it is, and the client may know better.
    pngs.filter_map(|image| fit_one(image).ok().flatten()).collect()
}

fn fit_one(image: &mut Image) -> Result<Option<String>, Fault> {
    let limits = Limits { bytes: MOST_DECODED };
    let mut decoder = Decoder::new_with_limits(Cursor::new(image.bytes()?), limits);
    decoder.set_transformations(Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let (width, height) = reader.info().size();
    let (wide, high) = (f64::from(width), f64::from(height));
    let mut factor = (LONGEST_SIDE / wide.max(high)).min((MOST_PIXELS / (wide * high)).sqrt());
    if factor >= 1.0 && image.base64.len() <= MOST_BASE64 {
        return Ok(None);
    }
    let size = reader.output_buffer_size().filter(|it| *it <= MOST_DECODED).ok_or("too large")?;
    let mut bytes = vec![0; size];
    let frame = reader.next_frame(&mut bytes)?;
    let (color, width, height) = (frame.color_type, frame.width as usize, frame.height as usize);
    let whole = Pixels { width, height, color, bytes };
    loop {
        let small = whole.scaled(factor.min(1.0));
        let base64 = base64::prelude::BASE64_STANDARD.encode(small.encoded()?);
        if base64.len() <= MOST_BASE64 {
            image.base64 = base64;
            return Ok(Some(format!(
                "the picture is scaled from {width}x{height} to {}x{}, so multiply its coordinates \
                 by {:.3}; \"full_image\": true gives it whole",
                small.width,
                small.height,
                wide / small.width as f64,
            )));
        }
        factor = factor.min(1.0) * 0.85;
    }
}

impl Pixels {
    /// Each new pixel is the mean of those that it covers, which keeps thin lines and text.
    fn scaled(&self, factor: f64) -> Self {
        let side = |old: usize| ((old as f64 * factor) as usize).max(1);
        let (width, height, samples) = (side(self.width), side(self.height), self.color.samples());
        let (columns, line) = (shares(self.width, width), self.width * samples);
        let mut bytes = Vec::with_capacity(width * height * samples);
        for rows in shares(self.height, height) {
            let mut mixed = vec![0.0; line];
            for (y, share) in rows {
                let row = &self.bytes[y * line..][..line];
                mixed.iter_mut().zip(row).for_each(|(sum, &it)| *sum += f32::from(it) * share);
            }
            for column in &columns {
                let mean = |at| column.iter().map(|(x, it)| mixed[x * samples + at] * it).sum();
                bytes.extend((0..samples).map(|at| f32::round(mean(at)) as u8));
            }
        }
        Self { width, height, color: self.color, bytes }
    }

    fn encoded(&self) -> Result<Vec<u8>, Fault> {
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, self.width.try_into()?, self.height.try_into()?);
        encoder.set_color(self.color);
        encoder.set_depth(BitDepth::Eight);
        encoder.set_compression(png::Compression::Fast);
        encoder.write_header()?.write_image_data(&self.bytes)?;
        Ok(file)
    }
}

/// For each of `new` places, the `old` ones that it covers, with their shares of it.
fn shares(old: usize, new: usize) -> Vec<Vec<(usize, f32)>> {
    // In units of which an old place has `new`, and a new one `old`.
    let covered = |start: usize| {
        let overlap = |at: usize| ((at + 1) * new).min(start + old) - (at * new).max(start);
        let places = start / new..(start + old).div_ceil(new);
        places.map(|at| (at, overlap(at) as f32 / old as f32)).collect()
    };
    (0..new).map(|place| covered(place * old)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(
        width: usize,
        height: usize,
        color: ColorType,
        byte: impl FnMut(usize) -> u8,
    ) -> Image {
        let bytes = (0..width * height * color.samples()).map(byte).collect();
        let file = Pixels { width, height, color, bytes }.encoded().unwrap();
        Image::png(base64::prelude::BASE64_STANDARD.encode(file))
    }

    #[test]
    fn a_large_picture_is_averaged_and_a_small_or_broken_one_is_left() {
        let stripes = |width| image(width, 4, ColorType::Grayscale, |at| [0, 200][at % 2]);
        let mut images = [stripes(3136), stripes(1568), Image::png("bm8gcG5n".into())];
        let before = images.clone();
        let notices = fit(&mut images);
        assert!(notices.len() == 1 && notices[0].contains("3136x4 to 1568x2"), "{notices:?}");
        assert_eq!(images[0].base64, image(1568, 2, ColorType::Grayscale, |_| 100).base64);
        assert!(images[1].base64 == before[1].base64 && images[2].base64 == before[2].base64);
    }

    #[test]
    fn noise_is_scaled_until_its_bytes_fit_too() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut images = [image(1000, 1000, ColorType::Rgba, |_| random.u8(..))];
        assert!(images[0].base64.len() > MOST_BASE64);
        assert_eq!(fit(&mut images).len(), 1);
        assert!(images[0].base64.len() <= MOST_BASE64);
    }
}
