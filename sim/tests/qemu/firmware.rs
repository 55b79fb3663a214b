//! Many programs in one image, and running that image on QEMU and on the simulator.
//!
//! Before each program, the firmware copies a record of the state into RAM and loads every register from it. After
//! it, the firmware stores them all back, and hands the record to the host with a semihosting write.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use microrig_sim::{Arch, Board, Device, Engine, Permission, Register, Simulator, Stop};
use tempfile::TempDir;

use crate::machines::Machine;
use crate::program::{Language, Program};
use crate::{arm, riscv};

/// Semihosting calls.
pub const OPEN: u64 = 0x01;
pub const WRITE: u64 = 0x05;
pub const EXIT: u64 = 0x18;
/// Where the record lies in RAM. It shares no page with the arguments of the write, which are at the start.
pub const RECORD_OFFSET: u64 = 0x1010;
/// Far more than one program runs.
const INSTRUCTION_LIMIT: u64 = 100_000;

/// An architecture's code around the programs.
pub struct Frame {
    /// Start-up code, and the routines `enter`, `leave` and `finish`. `enter` skips the record that follows its call.
    pub start: String,
    pub call: &'static str,
    /// Loads the registers that `enter` cannot.
    pub before: String,
    /// Stores those that `leave` cannot.
    pub after: String,
}

/// How the simulator runs the programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Translated before they first run, in lockstep with Unicorn.
    EverythingHot,
    /// On Unicorn alone, which checks each access to the record.
    ByteChecked,
}

pub struct Firmware {
    pub language: Language,
    pub programs: Vec<Program>,
    /// For each program, its address and then that of each piece.
    addresses: Vec<Vec<u64>>,
    machine: &'static Machine,
    board: Board,
    image: Vec<u8>,
    folder: TempDir,
}

fn run_tool(folder: &Path, tool: &str, arguments: &str) {
    let mut command = Command::new(tool);
    command.args(arguments.split_whitespace()).current_dir(folder).stdin(Stdio::null());
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {tool}, which the tests need: {error}"));
    // The assembler warns of each register list that is out of order.
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors = errors.lines().filter(|line| !line.contains("Warning")).take(20).collect::<Vec<_>>().join("\n");
    assert!(output.status.success(), "{tool} {arguments}: {}\n{errors}", output.status);
}

impl Firmware {
    pub fn build(machine: &'static Machine, programs: impl FnOnce(&Language) -> Vec<Program>) -> Self {
        let board = machine.board();
        let (target, ram) = (board.target(), board.ram().start);
        let is_arm = target.arch() == Arch::Arm;
        let language = if is_arm { arm::language(target) } else { riscv::language(target) };
        let Frame { start, call, before, after } =
            if is_arm { arm::frame(target, &language, ram) } else { riscv::frame(target, &language, ram) };
        let (programs, bytes) = (programs(&language), language.record_bytes());

        let (mut source, mut table) = (format!(".global _start\n{start}\nprograms:\n"), String::new());
        for (index, program) in programs.iter().enumerate() {
            writeln!(source, ".balign 4; .L{index}_: {call} enter").unwrap();
            writeln!(source, ".incbin \"states\", {}, {bytes}; {before}", index * bytes).unwrap();
            writeln!(table, ".word .L{index}_").unwrap();
            for (at, (_, code)) in program.pieces.iter().enumerate() {
                writeln!(source, ".L{index}_{at}: {code}").unwrap();
                writeln!(table, ".word .L{index}_{at}").unwrap();
            }
            writeln!(source, "{after}; {call} leave").unwrap();
        }
        writeln!(source, "{call} finish; .balign 4\n.section .rodata\n{table}").unwrap();

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        std::fs::write(path.join("a.s"), source).unwrap();
        std::fs::write(path.join("states"), Vec::from_iter(programs.iter().flat_map(|program| program.state.clone())))
            .unwrap();
        let tool = |name| format!("{}-{name}", if is_arm { "arm-none-eabi" } else { "riscv64-unknown-elf" });
        let class = if is_arm { String::new() } else { format!("-melf{}lriscv", 8 * target.word_bytes()) };
        run_tool(path, &tool("as"), &format!("{} a.s -o a.o", machine.assembler));
        run_tool(path, &tool("ld"), &format!("{class} -Ttext={:#x} a.o -o a.elf", board.flash().start));
        run_tool(path, &tool("objcopy"), "-Obinary a.elf a.bin");
        let image = std::fs::read(path.join("a.bin")).unwrap();

        let (words, _) = image[image.len() - 4 * table.lines().count()..].as_chunks();
        let mut words = words.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
        let addresses = programs.iter().map(|program| words.by_ref().take(1 + program.pieces.len()).collect());
        Self { addresses: addresses.collect(), language, programs, machine, board, image, folder }
    }

    /// Each program's last state.
    pub fn run_on_qemu(&self) -> Vec<Vec<u8>> {
        let options = "-display none -serial none -monitor none -nic none -semihosting -kernel a.elf";
        // QEMU has no instruction limit, and a program that went astray must not hang the tests.
        run_tool(self.folder.path(), "timeout", &format!("--foreground 300 {} {options}", self.machine.qemu));
        let records = std::fs::read(self.folder.path().join("records")).unwrap();
        assert_eq!(records.len(), self.programs.len() * self.language.record_bytes());
        records.chunks(self.language.record_bytes()).map(<[u8]>::to_vec).collect()
    }

    /// A simulator that has run the start-up code.
    pub fn boot(&self, way: Way) -> Simulator {
        let mut device = match way {
            Way::EverythingHot => Simulator::in_lockstep_after(&self.board, 0).unwrap(),
            Way::ByteChecked => Simulator::with_engine(&self.board, Engine::Unicorn).unwrap(),
        };
        let flash = self.board.flash().start;
        device.write(flash, &self.image).unwrap();
        if way == Way::ByteChecked {
            let record = self.board.ram().start + RECORD_OFFSET;
            device.protect(record - 16..record + 4096, Permission::None).unwrap();
            device.protect(record..record + self.language.record_bytes() as u64, Permission::ReadWrite).unwrap();
        }
        let entry = match self.board.target().arch() {
            Arch::Arm => u32::from_le_bytes(self.image[4..8].try_into().unwrap()).into(),
            Arch::RiscV => flash,
        };
        device.set_register(Register::Pc, entry).unwrap();
        assert_eq!(device.resume(INSTRUCTION_LIMIT).unwrap(), Stop::Trap);
        device
    }

    /// One program's last state.
    pub fn run(&self, device: &mut Simulator, index: usize) -> Vec<u8> {
        device.set_register(Register::Pc, self.addresses[index][0]).unwrap();
        assert_eq!(device.resume(INSTRUCTION_LIMIT).unwrap(), Stop::Trap, "{}", self.listing(index));
        let mut record = vec![0; self.language.record_bytes()];
        device.read(self.board.ram().start + RECORD_OFFSET, &mut record).unwrap();
        record
    }

    /// The template of each piece that has run on this device.
    pub fn reached(&self, device: &mut Simulator) -> Vec<&'static str> {
        let ran: BTreeSet<_> = device.take_profile().iter().map(|sample| sample.address).collect();
        let pieces =
            self.programs.iter().zip(&self.addresses).flat_map(|(program, at)| program.pieces.iter().zip(&at[1..]));
        pieces.filter(|(_, address)| ran.contains(address)).map(|((template, _), _)| *template).collect()
    }

    pub fn listing(&self, index: usize) -> String {
        let pieces = self.programs[index].pieces.iter().zip(&self.addresses[index][1..]);
        let lines: String = pieces.map(|((_, code), address)| format!("  {address:#x}: {code}\n")).collect();
        format!("program {index} on {}:\n{lines}", self.board.name())
    }
}
