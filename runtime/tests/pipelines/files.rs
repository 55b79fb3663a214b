//! Pipeline files, and pipelines saved as folders.

use std::fs;
use std::path::Path;

use microrig_runtime::files;
use microrig_runtime::pipeline::Pipeline;
use tempfile::TempDir;

use crate::stages::{board, module, module_on, number, three_stages};
use crate::support::assert_refused;

const SAMPLE: &str = include_str!("pipeline-format-1.toml");

/// A folder with the sample, and the modules and the board that it names.
fn desk() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["divide", "subtract"].iter() {
        module(name).save(folder.path().join("modules").join(name)).unwrap();
    }
    // It has a built-in board's name, and is not that board.
    let slow =
        toml::to_string(&board()).unwrap().replace(&format!("clock_hz = {}", board().clock_hz()), "clock_hz = 1000");
    files::write(folder.path().join("boards/slow.toml"), slow.as_bytes()).unwrap();
    fs::write(folder.path().join("sample.toml"), SAMPLE).unwrap();
    folder
}

fn assert_is_the_sample(path: &Path) {
    let pipeline = Pipeline::load(path).unwrap();
    assert_eq!((pipeline.name(), pipeline.capacity()), ("sample", 3));
    assert_eq!((pipeline.stages()[0].board.clock_hz(), pipeline.stages()[1].board.name()), (1000, "nrf52840"));
    let mut stream = pipeline.start().unwrap();
    stream.set_parameters("tuning", &[("bias", &number(2))]).unwrap();
    stream.push(&[("x", &number(97))]).unwrap();
    assert_eq!(stream.read().unwrap().unwrap().outputs, [("y".into(), number(7)), ("ones".into(), number(7))]);
}

#[test]
fn a_file_of_format_1_runs_and_once_saved_can_be_moved() {
    let (desk, other) = (desk(), tempfile::tempdir().unwrap());
    assert_is_the_sample(&desk.path().join("sample.toml"));
    Pipeline::load(desk.path().join("sample.toml")).unwrap().save(other.path().join("saved")).unwrap();
    drop(desk);
    fs::rename(other.path().join("saved"), other.path().join("moved")).unwrap();
    assert_is_the_sample(&other.path().join("moved"));
    assert_is_the_sample(&other.path().join("moved/pipeline.toml"));
}

#[test]
fn a_wrong_file_is_refused_by_its_name_and_its_cause() {
    let desk = desk();
    let path = desk.path().join("sample.toml");
    for (old, new, cause) in [
        ("format = 1", "format = 2\nnovelty = 1", "upgrade microrig"),
        ("format = 1", "", "starts with `format = 1`"),
        ("capacity", "capasity", "unknown field `capasity`"),
        ("board = \"nrf", "bord = \"nrf", "unknown field `bord`"),
        ("to = \"output.y\"", "to = \"output.y\"\ndepth = 2", "unknown field `depth`"),
        ("names = [", "values = 1\nnames = [", "unknown field `values`"),
        ("capacity = 3", "capacity = 0", "the capacity is 0"),
        ("nrf52840", "rv32imc", "stage `offset`: module `subtract` is built for"),
        ("modules/divide", "sample.toml", "is not a module's folder"),
        ("boards/slow", "boards/fast", "cannot read the board file"),
        ("offset.input.b", "offset.input.a", "cannot wire `parameter.tuning.bias` to `offset.input.a`"),
        ("\"ones\"]", "\"ones\", \"more\"]", "nothing feeds `output.more`"),
        (SAMPLE, "", "the file is empty"),
        (SAMPLE, "core = \"cortex-m4\"", "a board file"),
    ] {
        fs::write(&path, SAMPLE.replacen(old, new, 1)).unwrap();
        assert_refused(Pipeline::load(&path), &[&path.display().to_string(), cause]);
    }
}

#[test]
fn a_saved_pipeline_notices_a_stage_of_another_build() {
    let folder = tempfile::tempdir().unwrap();
    three_stages().save(&folder).unwrap();
    module("increment").save(folder.path().join("twice")).unwrap();
    assert_refused(Pipeline::load(&folder), &["stage `twice`", "not the module that was saved"]);
}

#[test]
fn saving_replaces_an_earlier_pipeline_whole_and_nothing_else() {
    let (desk, folder) = (desk(), tempfile::tempdir().unwrap());
    let (sample, saved) = (Pipeline::load(desk.path().join("sample.toml")).unwrap(), folder.path().join("saved"));
    sample.save(&saved).unwrap();
    three_stages().save(&saved).unwrap();
    let names = |folder: &Path| {
        let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()));
        names.sort();
        names
    };
    assert_eq!(names(&saved), ["increment", "pipeline.toml", "subtract", "twice"]);

    fs::write(saved.join("twice/notes.txt"), "mine").unwrap();
    assert_refused(sample.save(&saved), &["`twice/notes.txt`, which is no part of a pipeline"]);
    assert_eq!(Pipeline::load(&saved).unwrap().wires(), three_stages().wires());
    assert_eq!(names(folder.path()), ["saved"]);

    files::write(folder.path().join("own/pipeline.toml"), SAMPLE.as_bytes()).unwrap();
    assert_refused(sample.save(folder.path().join("own")), &["that microrig did not save"]);
}

#[test]
fn any_name_of_a_tensor_survives_saving() {
    let name = "a.b[0] \"c\"\n'''\\";
    let module = module_on("cortex-m4", "divide", |own| {
        for buffer in &mut own.buffers {
            buffer.name = name.into();
        }
    });
    let (mut pipeline, folder) = (Pipeline::new(name), tempfile::tempdir().unwrap());
    pipeline.add_input(name).unwrap().add_output(name).unwrap().add_stage("s", &module, &board()).unwrap();
    pipeline.connect(&format!("input.{name}"), &format!("s.input.{name}")).unwrap();
    pipeline.connect("s.output[1]", &format!("output.{name}")).unwrap().save(&folder).unwrap();
    let mut stream = Pipeline::load(&folder).unwrap().start().unwrap();
    stream.push(&[(name, &number(42))]).unwrap();
    assert_eq!(stream.read().unwrap().unwrap().output(name), Some(&number(2)));
}
