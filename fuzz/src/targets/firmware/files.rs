//! Mutated images, scripts, board files and SVD files. Each must give something that runs, or an error that names it.
//! A sound one must be read, and a sound image or script must do what it says.

use std::path::{Path, PathBuf};

use arbitrary::Unstructured;
use microrig_runtime::{Firmware, Host, Script};
use microrig_sim::{Board, BoardError, Device, Register, Simulator};
use serde::{Deserialize, Serialize};

use super::oracle::Rig;
use super::parts::{self, KITS, OF_THE_BOARD_FILE};
use super::program::{Program, Setup, Step};
use super::{assemble, generator};
use crate::support::dice::Dice;
use crate::support::mutant::Mutant;
use crate::support::trace::{Trace, require};
use crate::support::{seeds, simulators};
use crate::{Error, Failure, Outcome};

const MOST_INSTRUCTIONS: u64 = 3000;

/// It passes with a program that echoes.
const SCRIPT: &str = "# 1 comment\nsend a1\\n\nexpect a1\nwait 20us\n\nsend \\x41\\\\2\\r\nexpect A\\\\2\nwait 0.1ms\nsend 3\nexpect 3\n";
const SCRIPT_WORDS: &[&str] =
    &["send", "expect", "wait", "#", "\\", "\\x", "x", "s", "ms", "1e99s", "é", "\r", " ", ""];
const BOARD_WORDS: &[&str] = &[
    "cmsdk-uart",
    "cmsdk-dual-timer",
    "sse-timer",
    "nrf-uart",
    "nrf-gpio",
    "ns16550",
    "clint",
    "plic",
    "sifive-test",
    "stm32-timer",
    "cortex-m0",
    "cortex-m33",
    "cortex-m55",
    "rv32imc",
    "true",
    "false",
    "RCC",
    "CR",
    "TIM2",
    "bits",
    "bytes",
    "start",
    "ones",
    "zeros",
    "reset",
    "clock_hz",
    "counts_every",
    "",
];
const SVD_WORDS: &[&str] = &[
    "register",
    "cluster",
    "peripheral",
    "field",
    "dim",
    "dimIncrement",
    "size",
    "name",
    "RCC",
    "CR",
    "CH",
    "PORTB",
    "%s",
    "[%s]",
    "0xFFFFFFFF",
    "#1x",
    "&",
    "<",
    "",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    format: Format,
    contents: Mutant,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    /// A record's checksum would catch almost any edit, so it may be put right after them.
    Hex {
        mends_checksums: bool,
    },
    Bin {
        load_address: Option<u64>,
    },
    Script,
    Board,
    Svd,
}

/// The reader's error, if it refuses the file.
type Refusal = Option<String>;

pub fn generate(u: &mut Unstructured) -> arbitrary::Result<(Setup, Program, File)> {
    // The file's edits come from bytes of their own, so that the program does not use them up.
    let mut edits = Unstructured::new(u.bytes(u.len() / 3)?);
    let (edits, dice) = (&mut edits, &mut Dice(u));
    let kind = dice.within(0..=7);
    let kit = if kind < 4 { dice.pick(KITS) } else { OF_THE_BOARD_FILE };
    let board = parts::board(kit.board).expect("every kit's board is listed");
    let (setup, mut program) = (generator::setup(&kit, dice), generator::program(&kit, dice));
    let (image, flash) = (assemble::image(board, &program), board.flash().range());
    let (format, contents) = match kind {
        0 | 1 => {
            let text = intel_hex(flash.start as u32, assemble::entry(board) as u32, &image);
            (Format::Hex { mends_checksums: !dice.one_in(4) }, hex_mutant(text.as_bytes(), edits)?)
        }
        2 => {
            let odd = [flash.start + 1, flash.end - 8, board.ram().start, 0x4000_0000, u32::MAX.into(), u64::MAX];
            let load_address = dice.one_in(4).then(|| dice.pick(&odd));
            (Format::Bin { load_address }, Mutant::of_binary(&image, &[0..8, 0..image.len()], edits)?)
        }
        3 => {
            let console = kit.parts[0];
            // Dice that have run dry give a driver's plainest settings, with the receiver's interrupt on.
            let thread =
                [console.start(&mut Dice(&mut Unstructured::new(&[]))), vec![Step::Loop, Step::Sleep]].concat();
            program = Program { thread, handler: console.serve(), ..Program::default() };
            (Format::Script, Mutant::of_text(SCRIPT.as_bytes(), SCRIPT_WORDS, edits)?)
        }
        4 | 5 => (Format::Board, Mutant::of_text(seeds::BOARD, BOARD_WORDS, edits)?),
        _ => (Format::Svd, Mutant::of_text(seeds::SVD, SVD_WORDS, edits)?),
    };
    Ok((setup, program, File { format, contents }))
}

fn record(kind: u8, offset: u16, data: &[u8]) -> String {
    with_checksum(&[&[data.len() as u8][..], &offset.to_be_bytes(), &[kind], data].concat())
}

fn with_checksum(bytes: &[u8]) -> String {
    let checksum = bytes.iter().fold(0_u8, |sum, byte| sum.wrapping_sub(*byte));
    format!(":{}{checksum:02X}\n", hex::encode_upper(bytes))
}

fn intel_hex(start: u32, entry: u32, image: &[u8]) -> String {
    let data = (0..).step_by(64).zip(image.chunks(64)).map(|(offset, data)| record(0, offset, data));
    let ending = [record(5, 0, &entry.to_be_bytes()), record(1, 0, &[])];
    [record(4, 0, &start.to_be_bytes()[..2])].into_iter().chain(data).chain(ending).collect()
}

/// Most of the file is data, so the edits favour its two ends.
fn hex_mutant(text: &[u8], u: &mut Unstructured) -> arbitrary::Result<Mutant> {
    if u.arbitrary()? {
        return Mutant::of_text(text, &["00", "FF", ":", ":00000001FF", ":02000002F0000C", ":02000004FFFFFC"], u);
    }
    let heads = text.iter().enumerate().filter(|(_, byte)| **byte == b':').map(|(at, _)| at + 1..at + 9);
    let ranges: Vec<_> = heads.chain([1..15, 9..13, 25..41, text.len() - 32..text.len()]).collect();
    Mutant::of_digits(text, &ranges, u)
}

fn mend_checksums(text: &[u8]) -> Vec<u8> {
    let mended = |line: &[u8]| {
        let bytes = hex::decode(line.strip_prefix(b":")?.strip_suffix(b"\n")?).ok()?;
        Some(with_checksum(bytes.split_last()?.1).into_bytes())
    };
    text.split_inclusive(|byte| *byte == b'\n').flat_map(|line| mended(line).unwrap_or_else(|| line.into())).collect()
}

impl File {
    pub fn name(&self) -> &'static str {
        match self.format {
            Format::Hex { .. } => "mutant.hex",
            Format::Bin { .. } => "mutant.bin",
            Format::Script => "mutant.script",
            Format::Board => "mutant.toml",
            Format::Svd => "mutant.svd",
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let bytes = self.contents.bytes();
        if let Format::Hex { mends_checksums: true } = self.format { mend_checksums(&bytes) } else { bytes }
    }

    /// Whether the oracle counts on the program being the one that was generated.
    pub fn needs_whole_program(&self) -> bool {
        !matches!(self.format, Format::Board | Format::Svd)
    }

    pub fn edits(&self) -> usize {
        self.contents.edits.len()
    }

    pub fn simplifications(&self) -> impl Iterator<Item = Self> {
        self.contents.simplifications().map(|contents| Self { format: self.format, contents })
    }

    pub fn judge(&self, board: &Board, setup: &Setup, program: &Program) -> Result<Outcome, Error> {
        let unwritable = |error| Error::Machine(format!("cannot write a temporary file: {error}"));
        let (folder, bytes) = (tempfile::tempdir().map_err(unwritable)?, self.bytes());
        let path = folder.path().join(self.name());
        let is_moved = matches!(self.format, Format::Bin { load_address: Some(_) });
        let trial =
            Trial { board, setup, program, path: &path, is_sound: bytes == self.contents.original() && !is_moved };
        match self.format {
            Format::Board | Format::Svd => Ok(()),
            Format::Script => std::fs::write(trial.echoing_image(), assemble::image(board, program))
                .and_then(|()| std::fs::write(&path, &bytes)),
            _ => std::fs::write(&path, &bytes),
        }
        .map_err(unwritable)?;

        Ok(Trace::of(|trace| {
            let (kind, refusal) = match self.format {
                Format::Hex { .. } => ("hex", trial.image("hex", None, trace)?),
                Format::Bin { load_address } => ("bin", trial.image("bin", load_address, trace)?),
                Format::Script => ("script", trial.script(trace)?),
                Format::Board => {
                    ("board file", trial.board("board file", Board::from_bytes(&bytes, self.name()), trace)?)
                }
                Format::Svd => {
                    let board = Board::from_bytes(seeds::BOARD, "board.toml").expect("the seed is sound");
                    ("SVD file", trial.board("SVD file", board.with_svd(&bytes, self.name()), trace)?)
                }
            };
            if let Some(error) = refusal {
                let error = error.replace(&format!("{}/", folder.path().display()), "");
                require!(!trial.is_sound, format!("a sound {kind} is refused"), "{error}");
                require!(error.starts_with(self.name()), format!("an error does not name its {kind}"), "{error}");
                trace.cover(kind, "refused");
                trace.bytes(error);
            }
            Ok(())
        }))
    }
}

/// One file's turn.
struct Trial<'a> {
    board: &'a Board,
    setup: &'a Setup,
    program: &'a Program,
    path: &'a Path,
    is_sound: bool,
}

impl Trial<'_> {
    fn echoing_image(&self) -> PathBuf {
        self.path.with_file_name("echo.bin")
    }

    fn image(&self, kind: &'static str, load_address: Option<u64>, trace: &mut Trace) -> Result<Refusal, Failure> {
        let firmware = match load_address {
            Some(address) => Firmware::load_at(self.path, self.board, address),
            None => Firmware::load(self.path, self.board),
        };
        let firmware = match firmware {
            Ok(firmware) => firmware,
            Err(error) => return Ok(Some(error.to_string())),
        };
        // With a limit of no instructions, the flash stays as it was loaded.
        let (mut device, _) = self.run(&firmware, None, if self.is_sound { 0 } else { MOST_INSTRUCTIONS }, trace)?;
        if self.is_sound {
            let expected = assemble::image(self.board, self.program);
            let mut flash = vec![0; expected.len()];
            let is_loaded = device.read(self.board.flash().start, &mut flash).is_ok() && flash == expected;
            require!(is_loaded, format!("a sound {kind} is misread"), "the flash holds {}", hex::encode(flash));
            let pc = device.register(Register::Pc).ok();
            require!(pc == Some(assemble::entry(self.board)), format!("a sound {kind} starts elsewhere"), "at {pc:x?}");
        }
        trace.cover(kind, if self.is_sound { "read" } else { "read though edited" });
        Ok(None)
    }

    fn script(&self, trace: &mut Trace) -> Result<Refusal, Failure> {
        let script = match Script::load(self.path) {
            Ok(script) => script,
            Err(error) => return Ok(Some(error.to_string())),
        };
        let firmware = Firmware::load(self.echoing_image(), self.board);
        let firmware = firmware.map_err(|error| Failure::new("a sound bin is refused", error.to_string()))?;
        let (_, problem) = self.run(&firmware, Some(script), MOST_INSTRUCTIONS, trace)?;
        require!(problem.is_none() || !self.is_sound, "a sound script fails", "{problem:?}");
        trace.cover("script", if problem.is_none() { "passes" } else { "fails" });
        Ok(None)
    }

    /// Gives the device as the run left it, and the fault if there was one.
    fn run(
        &self,
        firmware: &Firmware,
        script: Option<Script>,
        limit: u64,
        trace: &mut Trace,
    ) -> Result<(Simulator, Option<String>), Failure> {
        let stopped = |error: microrig_runtime::Error| {
            simulators::watch(&error);
            Failure::new("the simulator cannot go on", error.to_string())
        };
        let mut device = simulators::simulator(firmware.board()).map_err(stopped)?;
        let (mut input, mut output, mut errors) = (std::io::empty(), Vec::new(), std::io::sink());
        let mut host = Host::new(&mut input, &mut output, &mut errors);
        (host.script, host.max_instructions, host.fault_handlers) = (script, limit, self.setup.delivers_faults);
        let problem = match firmware.run(&mut device, host) {
            Ok(exit) => exit.status.err().map(|fault| fault.to_string()),
            Err(error @ microrig_runtime::Error::Device(_)) => return Err(stopped(error)),
            Err(error) => Some(error.to_string()),
        };
        trace.bytes(output);
        trace.number(device.counts().cycles);
        Ok((device, problem))
    }

    fn board(
        &self,
        kind: &'static str,
        board: Result<Board, BoardError>,
        trace: &mut Trace,
    ) -> Result<Refusal, Failure> {
        let board = match board {
            Ok(board) => board,
            Err(error) => return Ok(Some(error.to_string())),
        };
        let has_room = [board.flash(), board.ram()].iter().all(|region| region.bytes >= 0x1000);
        match simulators::simulator(&board)
            .ok()
            .filter(|_| has_room)
            .and_then(|device| Rig::boot(device, self.setup).ok())
        {
            Some(mut rig) => {
                trace.cover(kind, if self.is_sound { "runs" } else { "runs though edited" });
                rig.check(self.program, trace)?;
            }
            None => {
                require!(!self.is_sound, format!("a sound {kind} does not boot"), "on {}", board.name());
                trace.cover(kind, "read, but not booted");
            }
        }
        Ok(None)
    }
}
