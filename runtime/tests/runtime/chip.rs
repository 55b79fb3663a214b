//! What the tests of firmware share: the programs of `fixtures/chip`, in each kind of file.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use microrig_runtime::{Error, Fault, Firmware, FirmwareExit, Host, Script};
use microrig_sim::{Board, Simulator};

use crate::toolchain::{Build, run};

pub const ARM: &str = "mps2-an385";
pub const RISCV: &str = "rv32-virt";

pub struct Chip {
    pub folder: tempfile::TempDir,
    pub build: Build,
}

/// How a run ended, and what it printed.
pub struct Ran {
    pub exit: FirmwareExit,
    pub console: String,
}

impl Ran {
    /// The exit code, if it had one, and the console.
    #[track_caller]
    pub fn passed(&self) -> (Option<i32>, &str) {
        if let Err(fault) = &self.exit.status {
            panic!("{fault}\nafter {:?}", self.console);
        }
        (self.exit.returned, &self.console)
    }

    #[track_caller]
    pub fn fault(&self) -> &Fault {
        self.exit.status.as_ref().expect_err("it should fault")
    }

    /// Whole simulated milliseconds.
    pub fn milliseconds(&self, chip: &Chip) -> u64 {
        self.exit.counts.cycles * 1000 / chip.build.board.clock_hz()
    }
}

impl Chip {
    /// A program that is linked for the start of the board's flash.
    pub fn new(board: &str, arguments: &str) -> Self {
        Self::linked_at(board, Board::named(board).unwrap().flash().start, arguments)
    }

    pub fn linked_at(board: &str, code: u64, arguments: &str) -> Self {
        let chip = Self { folder: tempfile::tempdir().unwrap(), build: Build::gcc(board) };
        let data = chip.build.board.ram().start;
        let map = format!("-Wl,--defsym=CODE={code:#x},--defsym=DATA={data:#x} -T chip/chip.ld");
        chip.write("app.elf", chip.build.output(&format!("-ffreestanding -nostdlib {map} chip/{arguments}")));
        chip
    }

    pub fn elf(&self) -> PathBuf {
        self.folder.path().join("app.elf")
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    /// What `objcopy` makes of the ELF file with these options.
    pub fn copy(&self, name: &str, options: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        run(self.build.tool("objcopy").args(options.split(' ')).arg(self.elf()).arg(&path));
        path
    }

    pub fn load(&self, path: &Path) -> Result<Firmware, Error> {
        Firmware::load(path, &self.build.board)
    }

    #[track_caller]
    pub fn run_file(&self, path: &Path, change: impl FnOnce(&mut Host)) -> Ran {
        boot(&self.load(path).unwrap(), b"", change).unwrap()
    }

    #[track_caller]
    pub fn run(&self, change: impl FnOnce(&mut Host)) -> Ran {
        self.run_file(&self.elf(), change)
    }

    #[track_caller]
    pub fn play(&self, script: &str) -> Ran {
        self.run(|host| host.script = Some(Script::parse(script, "some/folder/talk.txt").unwrap()))
    }
}

pub fn boot(firmware: &Firmware, mut input: &[u8], change: impl FnOnce(&mut Host)) -> Result<Ran, Error> {
    let (mut output, mut errors) = (Vec::new(), std::io::sink());
    let mut host = Host::new(&mut input, &mut output, &mut errors);
    host.max_instructions = 5_000_000;
    change(&mut host);
    let exit = firmware.run(&mut Simulator::new(firmware.board())?, host)?;
    Ok(Ran { exit, console: String::from_utf8(output).unwrap() })
}

pub fn milliseconds(count: u64) -> Option<Duration> {
    Some(Duration::from_millis(count))
}
