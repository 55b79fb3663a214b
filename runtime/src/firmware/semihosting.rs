//! Arm's semihosting calls, which RISC-V shares. Time is the device's own, so that runs repeat exactly.

use std::ops::Range;
use std::path::Path;

use microrig_sim::{Arch, Device, FaultKind, Register, Simulator};

use super::console::Console;
use super::host_files::{HostFiles, Stream};
use crate::Error;
use crate::layout::first_argument_register;

const OPEN: u64 = 0x01;
const CLOSE: u64 = 0x02;
const WRITE_CHARACTER: u64 = 0x03;
const WRITE_STRING: u64 = 0x04;
const WRITE: u64 = 0x05;
const READ: u64 = 0x06;
const READ_CHARACTER: u64 = 0x07;
const IS_ERROR: u64 = 0x08;
const IS_TERMINAL: u64 = 0x09;
const SEEK: u64 = 0x0a;
const LENGTH: u64 = 0x0c;
const TEMPORARY_NAME: u64 = 0x0d;
const REMOVE: u64 = 0x0e;
const RENAME: u64 = 0x0f;
const CLOCK: u64 = 0x10;
const TIME: u64 = 0x11;
const SYSTEM: u64 = 0x12;
const ERRNO: u64 = 0x13;
const COMMAND_LINE: u64 = 0x15;
const HEAP_INFO: u64 = 0x16;
const EXIT: u64 = 0x18;
const EXIT_WITH_CODE: u64 = 0x20;
const ELAPSED: u64 = 0x30;
const TICK_FREQUENCY: u64 = 0x31;

const APPLICATION_EXIT: u64 = 0x2_0026;
const FAILED: u64 = u64::MAX;
const MAX_TRANSFER_BYTES: u64 = 256 << 20;
const ARM_CALL: [u8; 2] = 0xbeab_u16.to_le_bytes();
/// `slli x0, x0, 0x1f`, `ebreak` and `srai x0, x0, 7`.
const RISCV_CALL: [u8; 12] = [0x13, 0x10, 0xf0, 0x01, 0x73, 0x00, 0x10, 0x00, 0x13, 0x50, 0x70, 0x40];

/// What follows a trap.
pub(super) enum Reply {
    Resume,
    /// The trap is a breakpoint of the program's own.
    NoCall,
    Exit(i32),
    Fault(FaultKind, String),
    /// The program cannot be run as the user asked.
    Unusable(String),
}

pub(super) struct Semihosting {
    files: HostFiles,
    command_line: Vec<u8>,
    has_arguments: bool,
    /// The memory that the heap and the stack share.
    free_memory: Range<u64>,
}

/// A call's view of guest memory. An access outside it ends the call with a fault.
struct Guest<'a> {
    device: &'a mut Simulator,
    /// The call's one parameter: a value, or the address of a block of words.
    parameter: u64,
}

impl Guest<'_> {
    fn outside(address: u64, bytes: u64) -> Reply {
        Reply::Fault(
            FaultKind::UnmappedAccess,
            format!("a semihosting call names {bytes} bytes at {address:#x}, where the board has no memory"),
        )
    }

    fn read(&mut self, address: u64, bytes: u64) -> Result<Vec<u8>, Reply> {
        let mut buffer = vec![0; bytes.min(MAX_TRANSFER_BYTES) as usize];
        let is_read = bytes <= MAX_TRANSFER_BYTES && self.device.read(address, &mut buffer).is_ok();
        if is_read { Ok(buffer) } else { Err(Self::outside(address, bytes)) }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Reply> {
        self.device.write(address, bytes).map_err(|_| Self::outside(address, bytes.len() as u64))
    }

    fn word_bytes(&self) -> usize {
        self.device.board().target().word_bytes()
    }

    fn words<const N: usize>(&mut self) -> Result<[u64; N], Reply> {
        let size = self.word_bytes();
        let bytes = self.read(self.parameter, (N * size) as u64)?;
        Ok(std::array::from_fn(|index| {
            bytes[index * size..][..size].iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
        }))
    }

    fn write_words(&mut self, address: u64, words: &[u64]) -> Result<(), Reply> {
        let size = self.word_bytes();
        self.write(
            address,
            &words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect::<Vec<_>>(),
        )
    }

    fn name(&mut self, address: u64, bytes: u64) -> Result<String, Reply> {
        Ok(String::from_utf8_lossy(&self.read(address, bytes)?).into_owned())
    }
}

/// A word as it must stand in the command line. Newlib splits that at spaces, honours quotes, and has no escapes.
fn quote(word: &str) -> Result<String, Error> {
    match word {
        _ if !word.is_empty() && !word.contains(' ') && !word.starts_with(['"', '\'']) => Ok(word.into()),
        _ if !word.contains('"') => Ok(format!("\"{word}\"")),
        _ if !word.contains('\'') => Ok(format!("'{word}'")),
        _ => Err(Error::Usage(format!(
            "the argument `{word}` has both kinds of quote, which a semihosted command line cannot hold; drop one kind"
        ))),
    }
}

impl Semihosting {
    pub fn new(
        program: &str,
        arguments: &[String],
        folder: Option<&Path>,
        free_memory: Range<u64>,
    ) -> Result<Self, Error> {
        let program = program.rsplit('/').next().unwrap_or(program);
        let words = [program].into_iter().chain(arguments.iter().map(String::as_str));
        let command_line = words.map(quote).collect::<Result<Vec<_>, _>>()?.join(" ").into_bytes();
        Ok(Self { files: HostFiles::new(folder)?, command_line, has_arguments: !arguments.is_empty(), free_memory })
    }

    /// Serves the trap that the device has stopped at.
    pub fn serve(&mut self, device: &mut Simulator, console: &mut Console) -> Result<Reply, Error> {
        let target = device.board().target();
        let pc = device.register(Register::Pc)?;
        let register = first_argument_register(target);
        let (start, marker) =
            if target.arch() == Arch::Arm { (pc, &ARM_CALL[..]) } else { (pc.wrapping_sub(4), &RISCV_CALL[..]) };
        let mut code = vec![0; marker.len()];
        if device.read(start, &mut code).is_err() || code != marker {
            return Ok(Reply::NoCall);
        }
        let operation = device.register(Register::General(register))?;
        let parameter = device.register(Register::General(register + 1))?;
        match self.operate(operation, &mut Guest { device, parameter }, console) {
            Ok(result) => {
                device.set_register(Register::General(register), result)?;
                device.skip_trap()?;
                Ok(Reply::Resume)
            }
            Err(reply) => Ok(reply),
        }
    }

    /// Gives the call's result, or what ends the program.
    fn operate(&mut self, operation: u64, guest: &mut Guest, console: &mut Console) -> Result<u64, Reply> {
        let cycles = guest.device.counts().cycles;
        let clock_hz = guest.device.board().clock_hz();
        Ok(match operation {
            WRITE_CHARACTER => {
                u64::from(!console.print(Stream::Output, &guest.read(guest.parameter, 1)?).map_err(Reply::Unusable)?)
            }
            WRITE_STRING => {
                let mut text = Vec::new();
                while let [byte @ 1..=255] = guest.read(guest.parameter.wrapping_add(text.len() as u64), 1)?[..] {
                    text.push(byte);
                }
                u64::from(!console.print(Stream::Output, &text).map_err(Reply::Unusable)?)
            }
            READ_CHARACTER => {
                let mut byte = [0];
                console.input.read_exact(&mut byte).map_or(FAILED, |()| byte[0].into())
            }
            IS_ERROR => guest.words::<1>()?[0] >> (8 * guest.word_bytes() - 1),
            CLOCK => (u128::from(cycles) * 100 / u128::from(clock_hz)) as u64,
            TIME => cycles / clock_hz,
            TICK_FREQUENCY => clock_hz,
            ELAPSED => guest.write(guest.parameter, &cycles.to_le_bytes()).map(|()| 0)?,
            COMMAND_LINE => match guest.words()? {
                [buffer, room] if (self.command_line.len() as u64) < room => {
                    guest.write(buffer, &[&self.command_line[..], &[0]].concat())?;
                    guest.write_words(guest.parameter, &[buffer, self.command_line.len() as u64]).map(|()| 0)?
                }
                _ if !self.has_arguments => FAILED,
                // Start-up code would ignore a failure, and run without the arguments.
                [_, room] => {
                    let needed = self.command_line.len() + 1;
                    return Err(Reply::Unusable(format!(
                        "its command line takes {needed} bytes, and it has room for {room}; shorten the arguments"
                    )));
                }
            },
            HEAP_INFO => {
                let [block] = guest.words()?;
                let Range { start, end } = self.free_memory.clone();
                guest.write_words(block, &[start, end, end, start]).map(|()| 0)?
            }
            EXIT if guest.word_bytes() == 4 => return Err(Reply::Exit(i32::from(guest.parameter != APPLICATION_EXIT))),
            EXIT | EXIT_WITH_CODE => {
                let [reason, code] = guest.words()?;
                return Err(Reply::Exit(if reason == APPLICATION_EXIT { code as i32 } else { 1 }));
            }
            _ => self.operate_on_files(operation, guest, console)?,
        })
    }

    fn operate_on_files(&mut self, operation: u64, guest: &mut Guest, console: &mut Console) -> Result<u64, Reply> {
        let outcome = match operation {
            OPEN => {
                let [name, mode, length] = guest.words()?;
                self.files.open(&guest.name(name, length)?, mode)
            }
            CLOSE => self.files.close(guest.words::<1>()?[0]),
            // A read or write gives the number of bytes that it did not transfer.
            WRITE => {
                let [handle, buffer, length] = guest.words()?;
                let bytes = guest.read(buffer, length)?;
                let is_written = match self.files.stream(handle) {
                    Some(stream) => console.print(stream, &bytes).map_err(Reply::Unusable)?,
                    None => self.files.write(handle, &bytes).is_some(),
                };
                Some(if is_written { 0 } else { length })
            }
            READ => {
                let [handle, buffer, length] = guest.words()?;
                let mut bytes = guest.read(buffer, length)?;
                let count = match self.files.stream(handle) {
                    Some(_) => console.input.read(&mut bytes).ok(),
                    None => self.files.read(handle, &mut bytes),
                };
                guest.write(buffer, &bytes[..count.unwrap_or(0)])?;
                Some(length - count.unwrap_or(0) as u64)
            }
            IS_TERMINAL => self.files.is_terminal(guest.words::<1>()?[0]).map(u64::from),
            SEEK => {
                let [handle, position] = guest.words()?;
                self.files.seek(handle, position)
            }
            LENGTH => self.files.length(guest.words::<1>()?[0]),
            REMOVE => {
                let [name, length] = guest.words()?;
                self.files.remove(&guest.name(name, length)?)
            }
            RENAME => {
                let [old, old_length, new, new_length] = guest.words()?;
                self.files.rename(&guest.name(old, old_length)?, &guest.name(new, new_length)?)
            }
            ERRNO => Some(self.files.errno),
            SYSTEM | TEMPORARY_NAME => self.files.refuse(),
            _ => {
                return Err(Reply::Fault(
                    FaultKind::IllegalInstruction,
                    format!("there is no semihosting operation {operation:#x}"),
                ));
            }
        };
        Ok(outcome.unwrap_or(FAILED))
    }
}
