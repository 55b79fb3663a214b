//! Builds the C fixtures with the cross compilers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use microrig_runtime::{Linker, Program};
use microrig_sim::{Arch, Board};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runtime/fixtures").join(name)
}

/// Runs a tool that must succeed, and gives its standard output.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; install it"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// An archive of these members, made by `ar` with these options.
pub fn archive(options: &str, members: &[(&str, &[u8])]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in members.iter() {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let names = members.iter().map(|(name, _)| name);
    run(Command::new("arm-none-eabi-ar").current_dir(&folder).args([options, "lib.a"]).args(names));
    std::fs::read(folder.path().join("lib.a")).unwrap()
}

/// A board, a compiler and its flags.
#[derive(Clone)]
pub struct Build {
    pub board: Board,
    is_clang: bool,
    flags: String,
}

impl std::fmt::Display for Build {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} on {}", if self.is_clang { "clang" } else { "gcc" }, self.flags, self.board.name())
    }
}

impl Build {
    pub fn gcc(board: &str) -> Self {
        Self { board: Board::named(board).unwrap(), is_clang: false, flags: "-O2 -g".into() }
    }

    pub fn clang(board: &str) -> Self {
        Self { is_clang: true, ..Self::gcc(board) }
    }

    /// GCC and clang on each of some boards.
    pub fn both(boards: &[&str]) -> Vec<Self> {
        boards.iter().flat_map(|board| [Self::gcc(board), Self::clang(board)]).collect()
    }

    /// The same with more flags, which override the earlier ones.
    pub fn with(&self, flags: &str) -> Self {
        Self { flags: format!("{} {flags}", self.flags), ..self.clone() }
    }

    pub fn is_arm(&self) -> bool {
        self.board.target().arch() == Arch::Arm
    }

    /// The GNU tool of this name for the board.
    pub fn tool(&self, name: &str) -> Command {
        Command::new(format!("{}-{name}", if self.is_arm() { "arm-none-eabi" } else { "riscv64-unknown-elf" }))
    }

    fn compiler(&self) -> Command {
        let mut command = if self.is_clang { Command::new("clang") } else { self.tool("gcc") };
        if self.is_clang {
            let riscv = format!("riscv{}-unknown-elf", 8 * self.board.target().word_bytes());
            command.arg(format!("--target={}", if self.is_arm() { "arm-none-eabi" } else { &riscv }));
        }
        command.args(self.board.target().compiler_flags()).args(self.flags.split_whitespace());
        command.current_dir(fixture(""));
        command
    }

    /// What the compiler makes of these arguments, in the fixtures' folder. Each result is made once.
    pub fn output(&self, arguments: &str) -> Vec<u8> {
        static MADE: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
        let key = format!("{self} {arguments}");
        let known = MADE.lock().unwrap().get(&key).cloned();
        known.unwrap_or_else(|| {
            let folder = tempfile::tempdir().unwrap();
            run(self.compiler().args(arguments.split_whitespace()).arg("-o").arg(folder.path().join("output")));
            let bytes = std::fs::read(folder.path().join("output")).unwrap();
            MADE.lock().unwrap().insert(key, bytes.clone());
            bytes
        })
    }

    pub fn object(&self, source: &str) -> Vec<u8> {
        self.output(&format!("-ffreestanding -c {source}"))
    }

    /// The object for a few lines of C.
    pub fn snippet(&self, text: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let (source, object) = (folder.path().join("snippet.c"), folder.path().join("snippet.o"));
        std::fs::write(&source, text).unwrap();
        run(self.compiler().args(["-ffreestanding", "-c"]).arg(source).arg("-o").arg(&object));
        std::fs::read(object).unwrap()
    }

    /// One of GCC's libraries for the board.
    pub fn library(&self, name: &str) -> Vec<u8> {
        let flags = self.board.target().compiler_flags();
        let path = run(self.tool("gcc").args(flags).arg(format!("-print-file-name={name}")));
        std::fs::read(path.trim()).unwrap_or_else(|error| panic!("{self} lacks {name}: {error}"))
    }

    pub fn linker(&self) -> Linker {
        Linker::new(self.board.target())
    }

    /// Adds the libraries that are needed, and finishes. RISC-V's toolchain has no C library, so a fixture stands in.
    pub fn finish(&self, mut linker: Linker) -> Program {
        for name in ["libgcc.a", "libc.a", "libm.a"] {
            if linker.has_undefined() {
                let is_shipped = self.is_arm() || name == "libgcc.a";
                let file = if is_shipped { self.library(name) } else { self.object("memory.c") };
                linker.add_library(name, file).unwrap_or_else(|error| panic!("{self}: {error}"));
            }
        }
        linker.finish().unwrap_or_else(|error| panic!("{self}: {error}"))
    }

    pub fn program(&self, sources: &[&str]) -> Program {
        let mut linker = self.linker();
        for source in sources {
            linker.add(source, self.object(source)).unwrap_or_else(|error| panic!("{self}: {error}"));
        }
        self.finish(linker)
    }

    /// Some fixtures as GCC's own linker links them, with no start-up code.
    pub fn executable(&self, arguments: &str) -> Vec<u8> {
        let libc = if self.is_arm() { "-lm -lc" } else { "memory.c" };
        self.output(&format!("-ffreestanding -nostdlib -Wl,-e,0 {arguments} {libc} -lgcc"))
    }
}
