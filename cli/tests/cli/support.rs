//! Runs the program in a folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use microrig::{Array, DType, npy};
use serde_json::Value;

pub struct Desk(tempfile::TempDir);

#[derive(Debug)]
pub struct Done {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no `{words}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The report, after `--json -`.
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn run(&self) -> Value {
        self.report()["runs"][0].clone()
    }
}

pub fn finish(command: &mut Command) -> Done {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; `make setup` installs it"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Done { code: output.status.code().expect("it ended by itself"), stdout, stderr }
}

pub fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Desk {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder that holds the C fixtures.
    pub fn new() -> Self {
        let desk = Self::empty();
        desk.copy(&here("tests/cli/fixtures"), ".");
        desk
    }

    /// The same, with a golden vector as `NAME.tflite` or `NAME.onnx`, and its tensors as `NAME/input_0.npy` and so on.
    pub fn with(self, vector: &str, name: &str) -> Self {
        let folder = here("../golden/vectors").join(vector);
        let extension = if vector.starts_with("onnx-") { "onnx" } else { "tflite" };
        self.copy(&folder.join(format!("model.{extension}")), &format!("{name}.{extension}"));
        self.copy(&folder.join("test_data_set_0"), name);
        self
    }

    pub fn copy(&self, from: &Path, to: &str) {
        finish(Command::new("cp").arg("-rT").arg(from).arg(self.path(to))).exits(0);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        microrig_runtime::files::write(self.path(name), contents.as_ref()).unwrap();
    }

    /// Every file and folder in it, and each file's hash.
    pub fn contents(&self) -> String {
        self.shell("find . -type f -exec sha256sum {} + | sort; find . | sort").stdout
    }

    pub fn tensor(&self, name: &str) -> Array {
        npy::read(self.path(name)).unwrap()
    }

    pub fn save(&self, name: &str, dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i32>) {
        npy::write(self.path(name), &Array::from_values(dtype, shape, values).unwrap()).unwrap();
    }

    fn start(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("MICRORIG_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("objects"));
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.start(env!("CARGO_BIN_EXE_microrig"));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// A shell that finds the program by its name.
    pub fn shell_with_microrig(&self, script: &str) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_microrig")).parent().unwrap().display();
        let mut command = self.start("sh");
        command.args(["-ec", script]).env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        command
    }

    pub fn microrig(&self, line: &str) -> Done {
        finish(&mut self.command(line))
    }

    /// Runs other programs, which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Done {
        finish(Command::new("sh").args(["-ec", script]).current_dir(&self.0)).exits(0)
    }
}
