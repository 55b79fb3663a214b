//! Reports and profiles.

use microrig_golden::report::{Report, Run, Verdict};
use microrig_golden::suite::{Budgets, Limits};
use microrig_golden::{Bench, ProfilePart, examples};
use microrig_sim::{Counts, FaultKind};

use crate::support::{board, build, options};

#[test]
fn a_stored_report_of_format_1_opens_whole() {
    let stored = include_str!("report-format-1.json");
    let report: Report = serde_json::from_str(stored).unwrap();
    assert_eq!(
        report.runs.iter().map(|run| run.verdict).collect::<Vec<_>>(),
        [Verdict::Pass, Verdict::Fail, Verdict::Fail, Verdict::Fail]
    );
    assert_eq!(report.runs[2].fault.as_ref().unwrap().kind, FaultKind::OutOfBoundsWrite);
    assert_keeps(&serde_json::from_str(stored).unwrap(), &serde_json::from_str(&report.to_json()).unwrap());
}

/// A later release may add fields, but must keep every one that was there.
fn assert_keeps(old: &serde_json::Value, new: &serde_json::Value) {
    match old {
        serde_json::Value::Object(fields) => {
            for (name, value) in fields {
                assert_keeps(value, new.get(name).expect(name));
            }
        }
        serde_json::Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_keeps(item, &new[index]);
            }
        }
        _ => assert_eq!(old, new),
    }
}

#[test]
fn runs_of_one_name_and_board_are_told_apart_in_junit_and_a_commands_notes_are_in_every_form() {
    let mut report = Report::default();
    for name in ["net", "net (2)", "net"] {
        report.push(Run::new(name, &board("cortex-m4")));
    }
    report.notes.push("a case is gone".into());
    let junit = report.to_junit();
    let names =
        junit.split("<testcase classname=\"cortex-m4\" name=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    assert_eq!(Vec::from_iter(names), ["net", "net (2)", "net (3)"]);
    assert!([junit, report.to_markdown(), report.to_html()].iter().all(|form| form.contains("a case is gone")));
}

#[test]
fn on_several_cores_a_profile_gives_the_entry_function_its_own_cycles() {
    let (graph, sample) = examples::load("digits").unwrap();
    let mut bench = Bench::new(&board("rp2040"));
    let mut compile = microrig_compiler::Options::default();
    (compile.cores, bench.cores, bench.profile) = (2, 2, true);
    let sources = microrig_compiler::generate(&graph, &bench.board, &compile).unwrap();
    let module = microrig_compiler::Toolchain::new(bench.board.target(), options()).build(&sources).unwrap();
    let entry = bench.run(&module, &sample.unwrap()).unwrap().profile.unwrap().layers.pop().unwrap().counts;
    assert!((20..400).contains(&entry.instructions), "{entry:?}");
    assert!((entry.instructions..4 * entry.instructions).contains(&entry.cycles), "{entry:?}");
}

fn assert_parts_add_up(parts: &[ProfilePart], total: Counts) {
    assert_eq!(parts.iter().fold(Counts::default(), |sum, part| sum + part.counts), total);
    for part in parts.iter().filter(|part| !part.parts.is_empty()) {
        assert_parts_add_up(&part.parts, part.counts);
    }
}

#[test]
fn a_profiles_lines_functions_and_layers_add_up_to_the_total() {
    let (graph, sample) = examples::load("digits").unwrap();
    for name in ["cortex-m0", "stm32l4r5zi", "rv32imc"] {
        let (board, inputs) = (board(name), sample.as_ref().unwrap());
        let (module, mut bench) = (build(&graph, &board), Bench::new(&board));
        bench.profile = true;
        let (checked, ran) = (bench.check(&graph, &module, inputs, &[]).unwrap(), bench.run(&module, inputs).unwrap());
        assert_eq!((&checked.profile, checked.run.cycles), (&ran.profile, ran.run.cycles), "{name}");
        let (profile, run) = (checked.profile.unwrap(), checked.run);
        assert_eq!((Some(profile.total().instructions), Some(profile.total().cycles)), (run.instructions, run.cycles));
        assert_parts_add_up(&profile.layers, profile.total());
        // Each layer's lines are counted apart from the layer itself, and the entry function has little left over.
        for (part, layer) in profile.layers.iter().zip(run.layers.iter().filter(|layer| layer.op != "reshape")) {
            assert_eq!(
                (&part.name, Some(part.counts.instructions), Some(part.counts.cycles)),
                (&layer.tensor, layer.instructions, layer.cycles)
            );
        }
        assert!((10..200).contains(&profile.layers.last().unwrap().counts.instructions));
        assert!(
            profile.layers[0]
                .parts
                .iter()
                .flat_map(|function| &function.parts)
                .any(|line| line.name.starts_with("digits_steps.c:"))
        );

        let trace: serde_json::Value = serde_json::from_str(&profile.to_trace(board.clock_hz())).unwrap();
        let layers = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "layer");
        let end = layers.fold(0.0, |end, event| {
            assert_eq!((event["ph"].as_str(), event["ts"].as_f64()), (Some("X"), Some(end)));
            end + event["dur"].as_f64().unwrap()
        });
        assert!((end / 1000.0 - run.milliseconds.unwrap()).abs() < 0.001);
    }
}

#[test]
fn a_programs_tasks_are_in_every_form_and_their_names_are_only_text() {
    let mut report = Report::default();
    report.push(Run::new("app", &board("cortex-m4")));
    assert!(!report.to_json().contains("tasks") && !report.to_json().contains("sleep_cycles"));
    report.runs[0].tasks = serde_json::from_str(r#"[{ "name": "<b>|net", "stack_peak_bytes": 1234 }]"#).unwrap();
    assert_eq!(serde_json::from_str::<Report>(&report.to_json()).unwrap(), report);
    assert!(report.to_markdown().contains("| `<b>\\|net` | 1,234 |"));
    let page = report.to_html();
    assert!(page.contains("|net<td class=\"n\">1,234") && !page.contains("<b>|"));
}

#[test]
fn a_raw_image_meets_a_budget_on_ram_only_if_all_of_the_boards_ram_does() {
    // A vector table, and code that exits by semihosting.
    let words = [0x2000_1000_u32, 0x9, 0x4901_2018, 0xbf00_beab, 0x2_0026];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.bin");
    std::fs::write(&path, words.map(u32::to_le_bytes).as_flattened()).unwrap();
    let (mut input, mut output, mut errors) = (std::io::empty(), std::io::sink(), std::io::sink());
    let host = microrig_runtime::Host::new(&mut input, &mut output, &mut errors);
    let run = Bench::new(&board("microbit")).exec(&path, host).unwrap().run;
    assert!(run.reservation().unwrap().contains("its RAM is unknown"));
    for (budget, verdict) in [("ram=15KiB", Verdict::Fail), ("ram=16KiB", Verdict::Pass)] {
        let (mut run, budgets) = (run.clone(), Budgets::from_iter([budget.parse().unwrap()]));
        Limits { budgets: &budgets, baseline: None }.judge(&mut run);
        assert_eq!(run.verdict, verdict, "{budget}");
    }
}
