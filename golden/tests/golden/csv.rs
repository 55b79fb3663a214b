//! Numbers as text, as people really save them.

use crate::tensors::{assert_refused, read, slot};

const VALUES: [f64; 6] = [1.5, -2.25, 0.0, 4.0, 1234.5, 0.125];

fn parse(text: impl AsRef<[u8]>, tensor_type: &str) -> Result<(Vec<f64>, String), String> {
    read("x.csv", text.as_ref(), &slot(tensor_type))
}

#[test]
fn every_way_to_save_a_table_gives_its_values() {
    let texts = [
        "1.5,-2.25,0\n4,1234.5,0.125\n",
        "1.5,-2.25,0,4,1234.5,0.125",
        "1.5\n-2.25\n0\n4\n1234.5\n0.125\n",
        "\u{feff}1.5, -2.25, 0,\r\n\r\n  \r\n4, 1234.5, 0.125,\r\n,,,\r\n\x1a",
        "1.5\t-2.25\t0\r4\t1234.5\t0.125\r",
        "# x y z\n1.500e+00 -2.250e+00 0.000e+00\n4.000e+00   1.2345e+03 1.250e-01\n",
        "Sensor log, 2024\n\nx,y,z\nm,m,m\n1.5,-2.25,0\n4,1234.5,0.125\nEnd of log\n",
        "sep=;\nx;y;z\n1,5;\u{2212}2,25;0\n4;1.234,5;0,125\n",
        "1,5\n-2,25\n0\n4\n1\u{a0}234,5\n0,125\n",
        "\"1,5\",\"-2,25\",\"0\"\n\"4\",\"1234,5\",\"0,125\"\n",
        "1.5,-2.25,0\n4,\"1,234.5\",0.125\n",
        ",0,1,2\n0,1.5,-2.25,0\n1,4,1234.5,0.125\n",
        "0,1,2\n1.5,-2.25,0\n4,1234.5,0.125\n",
        ",x,y,z\n17,1.5,-2.25,0\n5,4,1234.5,0.125\n",
        "n,x,y,z\n1,1.5,-2.25,0\n2,4,1234.5,0.125\n",
        ",0\n0,1.5\n1,-2.25\n2,0\n3,4\n4,1234.5\n5,0.125\n",
        "0;1,5\n1;-2,25\n2;0,0\n3;4,0\n4;1234,5\n5;0,125\n",
        "12:00:01,1.5,-2.25,0,walk\n12:00:02,4,1234.5,0.125,walk\n",
        ",,1.5,-2.25,0\n,,4,1234.5,0.125\n",
        "[[ 1.5  -2.25  0.  ]\n [ 4.  1234.5  0.125]]\n",
        "[\n  [1.5, -2.25, 0],\n  [4, 1234.5, 0.125]\n]\n",
        "{1.5f, -2.25f, 0x0, 4,\n 1234.5f, 0.125f};\n",
    ];
    for text in texts {
        assert_eq!(parse(text, "float32[1,2,3]").map(|(values, _)| values), Ok(VALUES.into()), "{text}");
    }
    for (mark, unit) in
        [("\u{feff}", u16::to_le_bytes as fn(_) -> _), ("\u{feff}", u16::to_be_bytes), ("", u16::to_le_bytes)]
    {
        let bytes: Vec<_> = format!("{mark}{}", texts[6]).encode_utf16().flat_map(unit).collect();
        assert_eq!(parse(bytes, "float32[2,3]").unwrap().0, VALUES);
    }
    assert_eq!(parse(b"\xb0C\n1.5\n", "float32[1]").unwrap().0, [1.5]);
    assert_eq!(parse("True,FALSE,1", "bool[3]").unwrap().0, [1.0, 0.0, 1.0]);
}

#[test]
fn what_is_left_out_is_noted_and_numbers_that_only_look_like_an_index_are_kept() {
    let note = parse("n,x,y\n0,7,8\n1,9,9\n", "int8[2,2]").unwrap().1;
    assert!(note.contains("line 1 is left out") && note.contains("first column is left out"), "{note}");
    assert_eq!(parse("0,1,2\n1,9,9\n", "int8[2,3]").unwrap().0, [0.0, 1.0, 2.0, 1.0, 9.0, 9.0]);
}

#[test]
fn a_reading_that_would_hide_a_missing_row_column_or_cell_is_noted() {
    let cases = [
        ("0,1,2\n7,8,9\n", "float32[2,3]", "line 1 is read as values"),
        (",0,1\n0,.5,.25\n1,.5,.75\n", "float32[2,2]", "line 1 is left out"),
        ("0\n.5\n.25\n", "float32[3]", "line 1 is read as values"),
        ("0,.5\n1,.25\n2,.75\n", "float32[3,2]", "first column is read as values"),
        ("0,.5,.25\n", "float32[3]", "first column is read as values"),
        ("7\n\"\"\n8\n", "float32[2]", "line 2 is empty"),
        ("\"\"\n7\n8\n", "float32[2]", "line 1 is empty"),
        ("7\n\n8\n", "float32[2]", "line 2 is empty"),
        ("7,8\n,\n9,5\n", "float32[2,2]", "line 2 is empty"),
        ("7\t8\n\t\n9\t5\n", "float32[2,2]", "line 2 is empty"),
    ];
    for (text, tensor_type, doubt) in cases {
        let note = parse(text, tensor_type).unwrap().1;
        assert!(note.contains(doubt), "{text:?}: {note}");
    }
    for text in ["0,1,2,3\n", "0\n1\n2\n3\n", "0,7\n\n0,8\n", "\n0.0\n.5\n.25\n.5\n\n"] {
        assert_eq!(parse(text, "float32[4]").unwrap().1, "", "{text:?}");
    }
}

#[test]
fn an_ambiguous_or_damaged_table_is_refused_with_the_place_and_the_cause() {
    let cases = [
        ("1,234;5\n6;7\n", "float32[4]", "line 1, the mark in `1,234` may be for decimals or for thousands"),
        ("5;6\n1.234;7\n", "float32[4]", "line 2, the mark in `1.234`"),
        ("1,5;2.5\n", "float32[2]", "another decimal mark"),
        ("0,05\n1,25\n", "float32[4]", "decimal marks"),
        ("0,1,2\n1,5,6\n2,7,8\n", "float32[6]", "first row or its first column"),
        ("1,2,3\n4,,6\n", "float32[6]", "line 2 has an empty cell"),
        ("1,2,3\n4,n/a,6\n", "float32[6]", "line 2, `n/a` is not a number"),
        ("7,2.2.2,3\n4,5,6\n", "float32[3]", "line 1, `2.2.2` is not a number"),
        ("7\n#DIV/0!\n3\n", "float32[2]", "line 2, `#DIV/0!`"),
        ("7,2,3\n4,5\n", "float32[6]", "line 1 has 3, and line 2 has 2"),
        ("7,2\n3,4\n5,6\n", "float32[1,2,3]", "transpose it"),
        ("7,2,3\n4,5,6\n", "float32[1,3]", "keep the row of one sample"),
        (",x\n0,5\n1,6\n", "float32[4]", "2 rows of 1 number"),
        ("7 \"\" 8\n", "float32[2]", "line 1 has an empty cell"),
        ("array([[7., 8., 9.]], dtype=float32)\n", "float32[3]", "as Python prints it"),
        ("tensor([7., 8., 9., 5.], grad_fn=<Neg>)\n", "float32[3]", "as Python prints it"),
        ("float x[] = {7, 8, 9};\n", "float32[2]", "`float x[] = {7` is not a number"),
        ("x,y\n", "float32[2]", "no numbers"),
        (" \r\n", "float32[2]", "empty"),
        (&"1,".repeat(600_000), "float32[2]", "past the limit"),
    ];
    for (text, tensor_type, cause) in cases {
        assert_refused(parse(text, tensor_type), cause);
    }
}
