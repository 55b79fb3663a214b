//! Images, against what Pillow makes of them.

use microrig_golden::npy;
use microrig_golden::tensors::{Filter, Options, Preprocessing, Role, Slot};

use crate::tensors::{assert_refused, quantized, read, read_with, sample, slot};

fn pillow(name: &str) -> Vec<f64> {
    npy::parse(&sample(&format!("{name}.npy"))).unwrap().values().collect()
}

fn picture(slot: &Slot, change: impl FnOnce(&mut Preprocessing)) -> Result<(Vec<f64>, String), String> {
    let mut options = Options::default();
    change(&mut options.image);
    read_with("picture.png", &sample("picture.png"), slot, &options)
}

fn distance(ours: &[f64], theirs: &[f64]) -> f64 {
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()).fold(0.0, f64::max)
}

#[test]
fn each_filter_and_grey_give_pillows_pixels() {
    for (filter, name) in [(Filter::Nearest, "nearest"), (Filter::Bilinear, "bilinear"), (Filter::Bicubic, "bicubic")] {
        let (values, note) = picture(&slot("uint8[1,36,10,3]"), |steps| steps.filter = Some(filter)).unwrap();
        assert_eq!(values, pillow(&format!("picture-{name}")), "{name}");
        assert!(note.contains(&format!("a 41x29 colour image; stretched to 10x36 ({name})")), "{note}");
    }
    for tensor_type in ["uint8[1,8,8,1]", "uint8[1,1,8,8]", "uint8[1,8,8]", "int32[8,8]"] {
        assert_eq!(picture(&slot(tensor_type), |_| {}).unwrap().0, pillow("picture-grey"), "{tensor_type}");
    }
}

#[test]
fn the_imagenet_steps_are_timms() {
    let (values, note) = picture(&slot("float32[1,3,12,12]"), |steps| *steps = Preprocessing::imagenet()).unwrap();
    assert!(distance(&values, &pillow("picture-imagenet")) < 1e-6);
    assert!(note.contains("resized to 18x13 (bicubic); cropped to the central 12x12; given as RGB, channels first"));
}

#[test]
fn the_range_comes_from_the_flags_or_else_from_the_tensor() {
    let mapped = |map: fn(f64) -> f64| pillow("picture-grey").into_iter().map(map).collect::<Vec<_>>();
    let (bytes, floats) = (quantized("int8[1,8,8,1]", 2.0, 0), slot("float32[1,8,8,1]"));
    assert_eq!(picture(&bytes, |_| {}).unwrap().0, mapped(|pixel| pixel - 128.0));
    let stated = picture(&bytes, |steps| steps.pixels = Some([0.0, 255.0])).unwrap().0;
    assert_eq!(stated, mapped(|pixel| (pixel / 2.0).round_ties_even()));
    assert!(distance(&picture(&floats, |_| {}).unwrap().0, &mapped(|pixel| pixel / 255.0)) < 1e-6);
    let signed = picture(&floats, |steps| steps.pixels = Some([-1.0, 1.0])).unwrap().0;
    assert!(distance(&signed, &mapped(|pixel| pixel / 127.5 - 1.0)) < 1e-6);

    let caffe = picture(&slot("float32[1,36,10,3]"), |steps| {
        (steps.is_bgr, steps.pixels, steps.mean) = (true, Some([0.0, 255.0]), vec![1.0, 2.0, 3.0]);
    });
    let expected: Vec<_> =
        pillow("picture-bilinear").chunks(3).flat_map(|rgb| [rgb[2] - 1.0, rgb[1] - 2.0, rgb[0] - 3.0]).collect();
    assert_eq!(caffe.unwrap().0, expected);
}

#[test]
fn each_kind_of_png_gives_pillows_pixels_and_each_jpeg_nearly_does() {
    for name in ["palette.png", "alpha.png", "bits.png", "baseline.jpg", "progressive.jpg", "grey.jpg", "cmyk.jpg"] {
        let (values, note) = read(name, &sample(name), &slot("uint8[1,12,18,3]")).unwrap();
        let distance = distance(&values, &pillow(name));
        assert!(distance <= if name.ends_with("png") { 0.0 } else { 3.0 }, "{name}: {distance}");
        assert_eq!(note.contains("transparency"), name == "alpha.png");
    }
}

#[test]
fn a_photo_is_turned_upright() {
    for (orientation, upright) in (1..=8).zip(pillow("turned").chunks(18)) {
        let name = format!("turned-{orientation}.png");
        assert_eq!(read(&name, &sample(&name), &slot("uint8[1,18]")).unwrap().0, upright, "{name}");
    }
    let exif = b"\xff\xe1\0\x22Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let turned = [b"\xff\xd8", &exif[..], &sample("grey.jpg")[2..]].concat();
    assert!(read("x.jpg", &turned, &slot("uint8[8,8]")).unwrap().1.contains("a 12x18 grey image"));
}

#[test]
fn flags_or_a_tensor_that_suit_no_image_are_refused() {
    let grey = slot("float32[1,8,8,1]");
    assert_refused(picture(&grey, |steps| steps.mean = vec![0.5; 3]), "the input is grey");
    assert_refused(picture(&grey, |steps| steps.mean = vec![127.5]), "pixels 0..255");
    assert_refused(picture(&grey, |steps| steps.std = vec![0.0]), "above 0");
    assert_refused(picture(&grey, |steps| steps.crop = Some(224.0)), "not a fraction");
    assert_refused(picture(&slot("float32[1,8,8,5]"), |_| {}), "1 or 3 channels");
    assert_refused(picture(&slot("float32[1,3,8,3]"), |_| {}), "first or last");
    assert_refused(picture(&slot("float32[1,640]"), |_| {}), "no height and width");
    assert_refused(picture(&Slot::new(Role::Output, "y", grey.tensor_type), |_| {}), "never resized");
}

#[test]
fn a_cut_image_and_one_that_states_a_huge_size_are_refused() {
    let slot = slot("uint8[1,8,8,3]");
    for name in ["palette.png", "baseline.jpg", "progressive.jpg"] {
        // A PNG file ends with two checksums and an empty chunk.
        let whole = sample(name);
        for length in 0..whole.len() - 20 {
            assert_refused(read(name, &whole[..length], &slot), name);
        }
    }
    for (side, cause) in [(60_000u16, "past the limit of 64,000,000 pixels"), (7000, "cannot hold 7000x7000")] {
        let mut jpeg = sample("baseline.jpg");
        let size = jpeg.windows(2).position(|mark| mark == b"\xff\xc0").unwrap() + 5;
        jpeg[size..size + 4].copy_from_slice(&side.to_be_bytes().repeat(2));
        assert_refused(read("x.jpg", &jpeg, &slot), cause);

        let mut png = sample("palette.png");
        png[16..24].copy_from_slice(&u32::from(side).to_be_bytes().repeat(2));
        let mut checksum = flate2::Crc::new();
        checksum.update(&png[12..29]);
        png[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
        assert_refused(read("x.png", &png, &slot), cause);
    }
}
