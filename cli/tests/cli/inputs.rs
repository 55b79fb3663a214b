//! Data and models in the files that people have, and wrong files in every argument.

use microrig::DType;

use crate::support::{Desk, here};

const DIGITS: &str = "zero\none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\n";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.copy(&here("../golden/models"), ".");
    desk.copy(&here("../golden/samples"), ".");
    desk.write("labels.txt", DIGITS);
    desk
}

/// The digit reader's sample, as a spreadsheet of real values.
fn write_sample(desk: &Desk, name: &str) {
    let pixels: Vec<_> =
        desk.tensor("digits-input.npy").values().map(|value| format!("{:.4}", (value + 128.0) / 255.0)).collect();
    let rows: Vec<_> = pixels.chunks(8).map(|row| row.join(";").replace('.', ",")).collect();
    desk.write(name, format!("\u{feff}A four\r\n{}\r\n", rows.join("\r\n")));
}

#[test]
fn real_values_go_in_and_come_out_of_a_quantized_model_and_of_its_module() {
    let desk = desk();
    write_sample(&desk, "four.csv");
    desk.save("sure.npy", DType::Float64, &[10], [0, 0, 0, 0, 1, 0, 0, 0, 0, 0]);
    desk.save("wrong.npy", DType::Float64, &[10], [0, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
    desk.microrig("check digits.tflite --input four.csv --expect sure.npy --labels labels.txt")
        .exits(0)
        .says("note: four.csv: line 1 is left out, as a header or a remark; quantized to int8")
        .says("99.6%  four (class 4)");
    desk.microrig("check digits.tflite --input four.csv --expect wrong.npy").exits(1);
    desk.microrig("build digits.tflite -o module").exits(0);
    desk.microrig("run module --input four.csv --labels labels.txt --output-dir out").exits(0).says("four (class 4)");
    assert_eq!(desk.tensor("out/output_0.npy"), desk.tensor("digits-output.npy"));
}

#[test]
fn the_flags_for_images_reach_the_picture_and_are_refused_without_one() {
    let desk = desk();
    desk.microrig("run digits.tflite --input picture.png --imagenet --crop 0.8 --pixels -1..1 --mean -1 --std 2")
        .exits(0)
        .says("resized to 14x10 (bicubic); cropped to the central 8x8; given as grey")
        .says("black to white is -1 to 1, less the mean -1, over the std 2; quantized to int8");
    desk.microrig("run digits.tflite --input digits-input.npy --imagenet").exits(2).says("no --input is a PNG");
}

#[test]
fn a_blank_input_passes_with_a_warning() {
    let desk = desk();
    desk.write("blank.bin", [0; 64]);
    let done = desk.microrig("check digits.tflite --input blank.bin --json -").exits(0);
    let run = done.says("warning: every element of input `image` is 0").run();
    assert!(run["warnings"][0]["kind"] == "constant" && run["warnings"][0]["tensor"] == "image", "{run}");
    assert_eq!(desk.microrig("check example:digits --json -").run()["warnings"], serde_json::json!([]));
}

#[test]
fn a_c_array_is_checked_and_inspected_like_its_model() {
    let desk = desk();
    let bytes: Vec<_> = desk.read("digits.tflite").iter().map(|byte| format!("{byte:#04x}")).collect();
    desk.write("digits.cc", format!("alignas(8) const unsigned char g_model[] = {{{}}};\n", bytes.join(", ")));
    for command in ["check", "inspect"] {
        let report = |file: &str| desk.microrig(&format!("{command} {file} --json -")).exits(0).report();
        assert_eq!(report("digits.cc"), report("digits.tflite"));
        assert_eq!(report("digits.cc:g_model"), report("digits.tflite"));
    }
}

#[test]
fn a_wrong_file_is_named_in_every_argument() {
    let desk = desk();
    let zip = |member: &str| [&b"PK\x03\x04"[..], &[0; 26], member.as_bytes()].concat();
    let files = [
        (vec![], "the file is empty", "download it again"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n".to_vec(), "Git LFS pointer", "git lfs pull"),
        (b"\xef\xbb\xbf\n\n<!doctype html>\n<html>".to_vec(), "web page", "raw file"),
        (b"\x89HDF\r\n\x1a\n\0\0".to_vec(), "Keras", "from_keras_model"),
        (zip("metadata.json model.weights.h5"), "Keras", "from_keras_model"),
        (b"\x08\x01\x12\x80\x01\n\x10\"\x05serve".to_vec(), "SavedModel", "from_saved_model"),
        (zip("net/data.pkl"), "PyTorch", "torch.onnx.export"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9".to_vec(), "PyTorch", "torch.onnx.export"),
        (b"\x08\x01\0\0\0\0\0\0{\"w\":{}}".to_vec(), "safetensors", "torch.onnx.export"),
        (zip("model.tflite"), "zip archive", "unzip"),
        (b"\x1f\x8b\x08\0\0\0\0\0".to_vec(), "gzip", "gunzip"),
    ];
    for (bytes, cause, remedy) in files {
        for name in ["x.tflite", "x.npy", "x.toml", "x.o", "x.c", "x.txt"] {
            desk.write(name, &bytes);
        }
        for command in ["check", "run", "inspect", "build -o out"] {
            desk.microrig(&format!("{command} x.tflite")).exits(2).says("x.tflite: ").says(cause).says(remedy);
        }
        let others = [
            "check example:digits --input x.npy",
            "check example:digits --expect x.npy",
            "check example:digits --labels x.txt",
            "check example:digits --board x.toml",
            "call x.o --function f",
            "call x.c --function f",
            "call kernels.c --function scale --arg in:x.npy",
            "exec x.o",
        ];
        for line in others {
            desk.microrig(line).exits(2).says("error: x.").says(cause);
        }
    }
    desk.microrig("build digits.tflite -o module").exits(0);
    for (file, line) in [("module/digits.o", "run module"), ("x.hsaco", "inspect x.hsaco"), ("x.tar", "run x.tar")] {
        desk.write(file, "version https://git-lfs.github.com/spec/v1\n");
        desk.microrig(line).exits(2).says(&format!("{file}: this is a Git LFS pointer"));
    }
    desk.write("saved/saved_model.pb", b"\x08\x01");
    for line in ["check saved", "run saved", "inspect saved", "check saved/saved_model.pb"] {
        desk.microrig(line).exits(2).says("from_saved_model");
    }
}

#[test]
fn a_board_file_reads_the_same_in_any_encoding() {
    let desk = Desk::new();
    let text = format!("\u{feff}# 64 MHz \u{b1}1%\n{}", include_str!("../../../sim/boards/nrf52840.toml"))
        .replace('\n', "\r\n");
    let latin: Vec<u8> = text.chars().skip(1).map(|letter| letter as u8).collect();
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [text.clone().into_bytes(), latin, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        desk.write("board.toml", bytes);
        assert_eq!(
            microrig::Board::load(desk.path("board.toml")).unwrap(),
            microrig::Board::named("nrf52840").unwrap()
        );
    }
}
