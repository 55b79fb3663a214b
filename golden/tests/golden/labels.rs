//! Label files, and a classifier's top classes.

use microrig_golden::tensors::{Role, Slot, parse_labels, top_classes};
use microrig_runtime::{Array, DType};

use crate::tensors::{assert_refused, quantized, slot};

fn parse(text: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let mut slots = ["int8[1,3,4]", "int8[1,3]"].map(|text| Slot::new(Role::Output, "y", text.parse().unwrap()));
    parse_labels("labels.txt", text.as_ref(), &mut slots).map_err(|error| error.to_string())?;
    assert!(slots[0].labels.is_empty());
    Ok(slots[1].labels.clone())
}

#[test]
fn every_way_to_save_labels_gives_them_in_order() {
    let texts = [
        "cat\nred fox\némeu\n",
        "\u{feff}cat \r\n\r\nred fox\r\némeu\r\n\r\n",
        "cat, red fox, émeu",
        "Label\n\"cat\",\n\"red fox\",\n\"émeu\",\n",
        "background\ncat\nred fox\némeu\n",
        "0 cat\n1 red fox\n2 émeu\n",
        "3. émeu\n1. cat\n2. red fox\n",
        "My classes\n\nid;animal\n0;cat\n1;red fox\n2;émeu\n",
        ",0\n0,cat\n1,red fox\n2,émeu\n",
        "index,mid,display_name\n0,/m/1,cat\n1,/m/2,\"red fox\"\n2,/m/3,émeu\n",
        "name\tlabel\nred fox\t1.0\ncat\t0.0\némeu\t2.0\n",
        "{0: 'cat',\n 1: 'red fox',\n 2: 'émeu'}",
        r#"["cat", "red fox", "émeu"]"#,
        r#"{"0": ["n1", "cat"], "2": ["n3", "émeu"], "1": ["n2", "red fox"]}"#,
        r#"{"size": 4, "id2label": {"0": "cat", "1": "red fox", "2": "émeu"}}"#,
        r#"{"red fox": 1, "cat": 0, "émeu": 2}"#,
    ];
    let expected = Ok(["cat", "red fox", "émeu"].map(String::from).to_vec());
    for text in texts {
        assert_eq!(parse(text), expected, "{text}");
    }
    assert_eq!(parse(texts[1].encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), expected);
    assert_eq!(parse(b"cat\nred fox\n\xe9meu"), expected);
}

#[test]
fn names_that_look_like_numbers_or_lists_are_kept_whole() {
    for names in [["0", "1", "2"], ["background", "a", "b"], ["tench, Tinca", "b", "c"], ["stop", "30 km/h", "50 km/h"]]
    {
        assert_eq!(parse(names.join("\n")).unwrap(), names);
    }
}

#[test]
fn numbers_that_may_be_part_of_the_names_are_kept_or_noted() {
    assert_eq!(parse("0 dots\n1 dots\n2 dots").unwrap(), ["0 dots", "1 dots", "2 dots"]);
    assert_eq!(parse("\"1 dot\"\n\"2 dots\"\n\"3 rings\"").unwrap(), ["1 dot", "2 dots", "3 rings"]);
    let notes = |text: &str| parse_labels("labels.txt", text.as_bytes(), &mut [slot("int8[3]")]).unwrap().concat();
    assert!(notes("1 dot\n2 dots\n3 rings").contains("as in `1 dot`, are taken to number the classes"));
    assert_eq!(notes("1,dot\n2,dots\n3,rings"), "");
}

#[test]
fn labels_that_might_be_off_by_one_are_refused() {
    assert_refused(parse("animals\ncat\nfox\nemu\n"), "4 labels, starting with `animals`");
    assert_refused(parse("id,name\n0,cat\n1,fox\n3,emu\n"), "leave out a class");
    assert_refused(parse("name\ncat\nfox\n"), "2 labels, starting with `cat`");
    assert_refused(parse("<!DOCTYPE html>\na\nb"), "web page");
    assert_refused(parse(r#"{"size": [1]}"#), "neither a list");
}

#[test]
fn top_classes_have_real_scores_and_ties_keep_their_order() {
    let mut slots = [quantized("int8[1,4]", 1.0 / 256.0, -128)];
    parse_labels("labels.txt", b"a\nb\nc\nd", &mut slots).unwrap();
    let top = |values: [i32; 4]| {
        let classes = top_classes(&slots[0], &Array::from_values(DType::Int8, &[1, 4], values).unwrap(), 3);
        classes.iter().map(|class| (class.label, class.score, class.is_probability)).collect::<Vec<_>>()
    };
    assert_eq!(top([-128, -64, 0, -64]), [("c", 0.5, true), ("b", 0.25, true), ("d", 0.25, true)]);
    assert_eq!(top([0, 0, 0, 64])[0], ("d", 0.75, false));
}
