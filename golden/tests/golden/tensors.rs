//! Tensor files of each binary format: their values, their conversion, and matching them to a model's tensors.

use microrig_golden::npy;
use microrig_golden::tensors::{self, Options, Role, Slot, Values};
use microrig_runtime::manifest::Scaling;
use microrig_runtime::{Array, DType};

const COUNTING: [f64; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

pub fn sample_path(name: &str) -> String {
    format!("{}/samples/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(sample_path(name)).unwrap()
}

pub fn slot(tensor_type: &str) -> Slot {
    Slot::new(Role::Input, "x", tensor_type.parse().unwrap())
}

pub fn quantized(tensor_type: &str, scale: f32, zero_point: i32) -> Slot {
    let mut slot = slot(tensor_type);
    slot.quantization = Some(Scaling { scale, zero_point });
    slot
}

/// The values and the notes, or the error.
pub fn read_with(name: &str, file: &[u8], slot: &Slot, options: &Options) -> Result<(Vec<f64>, String), String> {
    let (value, notes) = tensors::parse(name, file, slot, options).map_err(|error| error.to_string())?;
    assert_eq!(*value.tensor_type(), slot.tensor_type);
    Ok((value.values().collect(), notes.join("; ")))
}

pub fn read(name: &str, file: &[u8], slot: &Slot) -> Result<(Vec<f64>, String), String> {
    read_with(name, file, slot, &Options::default())
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, String>, cause: &str) {
    assert!(result.as_ref().is_err_and(|message| message.contains(cause)), "no `{cause}` in {result:?}");
}

fn array(tensor_type: &str, values: &[f64]) -> Array {
    let tensor_type = slot(tensor_type).tensor_type;
    Array::from_values(tensor_type.dtype, &tensor_type.shape, values.iter().copied()).unwrap()
}

fn from_npy(tensor_type: &str, values: &[f64], slot: &Slot) -> Result<(Vec<f64>, String), String> {
    read("x.npy", &npy::encode(&array(tensor_type, values)), slot)
}

#[test]
fn every_format_and_type_gives_the_same_values() {
    let kinds = "-float16.npy -float64.npy -int64.npy -uint64.npy -big-fortran.npy -stored.npz -deflated.npz .pb";
    for name in kinds.split(' ').map(|kind| format!("counting{kind}")) {
        for tensor_type in ["float32[1,2,3]", "int32[2,3,1]", "uint8[2,3]", "int64[6]"] {
            assert_eq!(read(&name, &sample(&name), &slot(tensor_type)).unwrap().0, COUNTING, "{name}");
        }
    }
    for tensor_type in ["bool[1,2,3]", "float32[2,3]"] {
        assert_eq!(read("x.npy", &sample("odd-bool.npy"), &slot(tensor_type)).unwrap().0, COUNTING.map(|x| x % 2.0));
    }
    assert_eq!(npy::encode(&npy::parse(&sample("odd-bool.npy")).unwrap()), sample("odd-bool.npy"));
}

#[test]
fn any_byte_but_zero_is_true() {
    let mut file = npy::encode(&array("bool[3]", &[0.0, 1.0, 1.0]));
    *file.last_mut().unwrap() = 255;
    for tensor_type in ["bool[3]", "float32[3]", "int8[3]"] {
        assert_eq!(read("x.npy", &file, &slot(tensor_type)).unwrap().0, [0.0, 1.0, 1.0]);
    }
    assert_eq!(npy::parse(&file).unwrap().bytes(), [0, 1, 1]);
}

/// An archive of these members. `wide` gives it the zip64 records that only large archives need.
fn archive(members: &[(&str, &Array)], wide: bool) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    if wide {
        writer.set_raw_zip64_extensible_data_sector(Box::default());
    }
    for (name, value) in members {
        writer.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default().large_file(wide)).unwrap();
        std::io::Write::write_all(&mut writer, &npy::encode(value)).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn an_archive_whose_directory_only_its_zip64_record_locates_is_read() {
    let mut file = archive(&[("x", &array("float32[6]", &COUNTING))], true);
    assert!(file.windows(4).any(|mark| mark == b"PK\x06\x06"));
    let end = file.windows(4).rposition(|mark| mark == b"PK\x05\x06").unwrap();
    file[end + 8..end + 20].fill(0xff);
    assert_eq!(read("x.npz", &file, &slot("float32[6]")).unwrap().0, COUNTING);
}

#[test]
fn a_misnamed_answer_never_leaves_its_output_uncompared_in_silence() {
    let (pair, triple) = (array("float32[2]", &[1.0, 2.0]), array("float32[3]", &[1.0, 2.0, 3.0]));
    let slots = ["boxes", "scores"].map(|name| Slot::new(Role::Output, name, pair.tensor_type().clone()));
    let notes = |members: &[(&str, &Array)]| {
        let file = tempfile::Builder::new().suffix(".npz").tempfile().unwrap();
        std::fs::write(&file, archive(members, false)).unwrap();
        let given = tensors::read(&[file.path().display().to_string()], &slots, &Options::default());
        given.map(|given| given.notes.concat()).map_err(|error| error.to_string())
    };
    assert_refused(notes(&[("boxes", &pair), ("Scores", &pair)]), "named `Scores`, and output `scores` has no answer");
    assert!(notes(&[("boxes", &pair), ("image", &triple)]).unwrap().contains("nothing is expected of `scores`"));
    assert!(notes(&[("Scores", &pair)]).unwrap().contains("`Scores` is `boxes`"));
    assert_eq!(notes(&[("boxes", &pair), ("scores", &pair), ("image", &pair)]).unwrap(), "");
    assert_eq!(notes(&[("boxes", &pair), ("input_0", &pair)]).unwrap(), "");
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    for name in ["counting-float16.npy", "counting-deflated.npz", "counting-stored.npz", "counting.pb"] {
        let (whole, slot) = (sample(name), slot("float32[2,3]"));
        // The last field of a zip file is the length of a comment.
        for length in 0..whole.len() - if name.ends_with("npz") { 2 } else { 0 } {
            assert_refused(read(name, &whole[..length], &slot), name);
        }
    }
}

#[test]
fn a_shape_changes_only_if_the_order_of_the_elements_is_plain() {
    assert_eq!(from_npy("int8[2,3]", &COUNTING, &slot("int8[1,2,3,1]")), Ok((COUNTING.into(), String::new())));
    assert_eq!(from_npy("int8[6]", &COUNTING, &slot("int8[1,2,3]")).unwrap().1, "reshaped from int8[6] in C order");
    assert_refused(from_npy("int8[3,2]", &COUNTING, &slot("int8[1,2,3]")), "axes are in another order");
    assert_refused(from_npy("int8[2,3]", &COUNTING, &slot("int8[1,3]")), "holds 2 samples");
    assert_refused(from_npy("int8[6]", &COUNTING, &slot("int8[7]")), "it is int8[6], but input `x` is int8[7]");
}

#[test]
fn a_value_that_the_type_cannot_hold_is_refused() {
    assert_refused(from_npy("int64[2]", &[1.0, 128.0], &slot("int8[2]")), "128 at [1]");
    assert_refused(from_npy("float32[2]", &[1.5, 2.0], &slot("int32[2]")), "1.5 at [0]");
    assert_refused(from_npy("float64[1]", &[1e39], &slot("float32[1]")), "cannot hold");
    assert_refused(from_npy("uint8[2]", &[1.0, 2.0], &slot("bool[2]")), "only 0 and 1");
    assert_refused(read("x.csv", b"9007199254740993", &slot("int64[1]")), "cannot hold");
    assert_refused(from_npy("float32[1]", &[f64::NAN], &quantized("int8[1]", 1.0, 0)), "cannot be quantized");
}

#[test]
fn floats_are_quantized_with_ties_to_even_and_clipping_is_noted() {
    let (values, note) =
        from_npy("float64[6]", &[0.0, 0.25, 0.75, -1.3, 99.0, -99.0], &quantized("int8[6]", 0.5, 3)).unwrap();
    assert_eq!(values, [3.0, 3.0, 5.0, 0.0, 127.0, -128.0]);
    assert!(note.contains("scale 0.5 and zero point 3; 2 of 6 values are outside its range, -65.5 to 62"), "{note}");
    assert_eq!(from_npy("float32[2]", &[-0.5, 100.25], &quantized("int16[2]", 0.25, 0)).unwrap().0, [-2.0, 401.0]);
    assert_eq!(from_npy("float32[2]", &[-0.5, 1.5], &quantized("uint8[2]", 0.5, 128)).unwrap().0, [127.0, 131.0]);
}

#[test]
fn whole_numbers_are_real_or_stored_as_their_type_and_range_show_or_else_are_refused() {
    let slot = quantized("int8[2]", 0.5, 0);
    let values = |result: Result<(Vec<f64>, String), String>| result.unwrap().0;
    assert_eq!(values(from_npy("int64[2]", &[1.0, 2.0], &slot)), [1.0, 2.0]);
    assert_eq!(values(from_npy("float32[2]", &[1.0, 2.0], &slot)), [2.0, 4.0]);
    assert_eq!(values(read("x.csv", b"1,120", &slot)), [1.0, 120.0]);
    assert_eq!(values(read("x.csv", b"0,255", &quantized("int8[2]", 1.0, -128))), [-128.0, 127.0]);
    assert_refused(read("x.csv", b"1,2", &slot), "`values real`");
    assert_refused(from_npy("float32[2]", &[1.0, 120.0], &slot), "`values stored`");
    assert_refused(from_npy("uint8[2]", &[1.0, 2.0], &slot), "`values stored`");
    assert_refused(from_npy("uint8[2]", &[1.0, 200.0], &slot), "fit neither");
    for (meaning, expected) in [(Values::Real, [2.0, 4.0]), (Values::Stored, [1.0, 2.0])] {
        let mut options = Options::default();
        options.values = Some(meaning);
        assert_eq!(values(read_with("x.csv", b"1,2", &slot, &options)), expected);
    }
}

#[test]
fn expected_floats_are_quantized_but_never_clipped() {
    let mut slot = quantized("int8[2]", 1.0 / 256.0, -128);
    slot.role = Role::Output;
    let (values, note) = from_npy("float32[2]", &[0.25, 1.0], &slot).unwrap();
    assert!(values == [-64.0, 127.0] && !note.contains("between its levels"), "{values:?} {note}");
    assert!(from_npy("float32[2]", &[0.251, 0.749], &slot).unwrap().1.contains("between its levels"));
    assert_refused(
        from_npy("float32[2]", &[0.25, 7.5], &slot),
        "7.5 at [1], but output `x` is int8[2], which holds 0 to",
    );
}

#[test]
fn raw_values_are_of_the_tensors_type_or_are_floats_for_a_quantized_one() {
    // These bytes start as a JPEG file does.
    assert_eq!(read("x.BIN", &[0xff, 0xd8, 0xff], &slot("int8[3]")).unwrap().0, [-1.0, -40.0, -1.0]);
    let (floats, bytes) = (array("float32[2]", &[0.5, -1.5]), quantized("int8[2]", 0.5, 0));
    assert_eq!(read("x.bin", floats.bytes(), &slot("float32[2]")).unwrap().0, [0.5, -1.5]);
    assert_eq!(read("x.raw", floats.bytes(), &bytes).unwrap().0, [1.0, -3.0]);
    assert_refused(read("x.bin", &[1, 2, 3, 4, 5, 6, 7, 8], &bytes), "several samples");
    assert_refused(read("x.bin", &[1, 2, 3], &bytes), "it has 3 bytes, but input `x` is int8[2], which takes 2");
    assert_refused(read("x.dat", &[1, 2], &bytes), "extension .bin");
    let pointer = b"version https://git-lfs.github.com/spec/v1\n";
    assert_refused(read("x.bin", pointer, &slot(&format!("int8[{}]", pointer.len()))), "git lfs pull");
}

/// The first element that each of the named inputs gets, and the notes.
fn matched(words: &[&str], names: &[&str]) -> Result<(Vec<Option<f64>>, String), String> {
    let path = |word: &&str| {
        word.split_once('=').map_or(sample_path(word), |(name, file)| format!("{name}={}", sample_path(file)))
    };
    let slots: Vec<_> =
        names.iter().map(|name| Slot::new(Role::Input, name, "float32[2,3]".parse().unwrap())).collect();
    let given = tensors::read(&words.iter().map(path).collect::<Vec<_>>(), &slots, &Options::default());
    let given = given.map_err(|error| error.to_string())?;
    Ok((given.values.iter().map(|value| Some(value.as_ref()?.value(0))).collect(), given.notes.join("\n")))
}

#[test]
fn members_are_matched_by_name_or_else_in_order() {
    let firsts = |words, names| matched(words, names).unwrap().0.into_iter().map(Option::unwrap).collect::<Vec<_>>();
    assert_eq!(firsts(&["named.npz"], &["a", "b"]), [0.0, 10.0]);
    assert_eq!(firsts(&["y=named.npz"], &["y"]), [20.0]);
    assert_eq!(firsts(&["named.npz:y", "named.npz:b"], &["p", "q"]), [20.0, 10.0]);
    assert_eq!(firsts(&["named.npz", "a=named.npz:y"], &["a", "b"]), [20.0, 10.0]);
    assert_eq!(firsts(&["ordered.npz"], &["p", "q"]), [0.0, 10.0]);
    assert_eq!(firsts(&["counting.pb", "ordered.npz:arr_1"], &["a", "b"]), [10.0, 0.0]);
    assert!(matched(&["ordered.npz"], &["p", "q"]).unwrap().1.contains("`arr_0` is `p`, `arr_1` is `q`"));
    assert_eq!(matched(&["named.npz"], &["a", "c"]).unwrap().0, [Some(0.0), None]);
    assert_refused(matched(&["named.npz"], &["p", "q"]), "3 tensors (`b`, `y`, `a`), and none is named for input `p`");
    assert_refused(matched(&["named.npz:z"], &["p"]), "no member `z`, only `b`, `y`, `a`");
    assert_refused(matched(&["named.npz", "counting-stored.npz"], &["a", "b"]), "already give every input");
}

#[test]
fn a_member_is_unpacked_no_further_than_its_tensor_and_its_checksum_allow() {
    let mut large = sample("large.npz");
    assert_eq!(read("x.npz", &large, &slot("int8[1048576]")).unwrap().0.len(), 1 << 20);
    assert_refused(read("x.npz", &large, &slot("int8[4]")), "unpacks to 1,048,704 bytes");
    let size = large.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap() + 24;
    large[size..size + 4].copy_from_slice(&200u32.to_le_bytes());
    assert_refused(read("x.npz", &large, &slot("int8[4]")), "damaged");

    let file = tempfile::Builder::new().suffix(".npz").tempfile().unwrap();
    large[size..size + 4].copy_from_slice(&(3u32 << 30).to_le_bytes());
    std::fs::write(&file, large).unwrap();
    assert_refused(tensors::read_as_stored(&file).map_err(|error| error.to_string()), "past the limit of 1 GiB");

    let mut changed = sample("counting-stored.npz");
    let last = changed.windows(4).position(|bytes| bytes == 5f32.to_le_bytes()).unwrap();
    changed[last] ^= 1;
    assert_refused(read("x.npz", &changed, &slot("float32[2,3]")), "damaged");
}

#[test]
fn with_no_model_a_file_keeps_its_own_type() {
    let stored = |name| tensors::read_as_stored(sample_path(name)).map_err(|error| error.to_string());
    assert_eq!(stored("named.npz:a"), Ok(array("float32[2,3]", &COUNTING)));
    assert_eq!(stored("counting-int64.npy").unwrap().dtype(), DType::Int64);
    assert_refused(stored("counting-float16.npy"), "not supported");
    assert_refused(stored("picture.png"), "states no type and shape");
}
