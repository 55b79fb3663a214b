//! A suite, as the library runs it.

use std::path::Path;
use std::process::Command;

use microrig_golden::npy;
use microrig_golden::report::Verdict;
use microrig_golden::suite::Suite;
use microrig_runtime::{Array, Replace};

fn copy_of(vector: &str, to: &Path) {
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("vectors").join(vector);
    assert!(Command::new("cp").arg("-r").arg(from).arg(to).status().unwrap().success());
}

fn verdicts(suite: &Suite) -> Vec<Verdict> {
    suite.run().unwrap().runs.iter().map(|run| run.verdict).collect()
}

#[test]
fn each_case_gets_its_own_verdict_on_each_board_and_an_update_records_missing_answers() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a-sound", "b-wrong", "c-unanswered"] {
        copy_of("relu-float32", &folder.path().join(name));
    }
    let answer = |name: &str| folder.path().join(name).join("test_data_set_0/output_0.npy");
    let right = npy::read(answer("b-wrong")).unwrap();
    let wrong = Array::from_values(right.dtype(), right.shape(), right.values().map(|value| value + 1.0)).unwrap();
    npy::write(answer("b-wrong"), &wrong).unwrap();
    for entry in std::fs::read_dir(answer("c-unanswered").parent().unwrap()).unwrap().flatten() {
        if entry.file_name().to_string_lossy().starts_with("output") {
            std::fs::remove_file(entry.path()).unwrap();
        }
    }

    let mut suite = Suite::of_folders(&[&folder]);
    suite.boards = vec!["cortex-m4".into(), "rv32imc".into()];
    assert_eq!(verdicts(&suite), [[Verdict::Pass; 2], [Verdict::Fail; 2], [Verdict::Error; 2]].concat());
    suite.update = Some(Replace::OnlyOurs);
    assert_eq!(verdicts(&suite), [[Verdict::Pass; 2], [Verdict::Fail; 2], [Verdict::Pass; 2]].concat());
    assert_eq!([answer("b-wrong"), answer("c-unanswered")].map(|path| npy::read(path).unwrap()), [wrong, right]);
}
