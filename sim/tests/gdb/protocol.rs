//! The GDB device against mock servers that use the protocol's rarer parts, or break it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use microrig_sim::{Device, DeviceError, GdbDevice, Register, Stop};

use crate::qemu::{PATIENCE, virt};

const LIMIT: Duration = Duration::from_secs(1);
const PACKET_BYTES: usize = 0x50;
const RAM: u64 = 0x8010_0000;

/// Serves one client, and gives the address to reach it at.
fn serve(server: impl FnOnce(TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || server(listener.accept().unwrap().0));
    address
}

fn frame(body: &str) -> String {
    format!("${body}#{:02x}", body.bytes().fold(0, u8::wrapping_add))
}

/// The numbers of the mock's registers: `pc`, `x0` to `x31`, a vector register of 16 bytes, `mstatus` and `mtvec`.
const NUMBERS: std::ops::Range<u64> = 100..136;
const VECTOR: u64 = 133;

/// An RV32 core whose every run returns at once.
#[derive(Default)]
struct Core {
    memory: BTreeMap<u64, String>,
    registers: BTreeMap<u64, String>,
}

impl Core {
    fn answer(&mut self, command: &str) -> String {
        let fields: Vec<_> = command[1..].split([',', ':', '=']).collect();
        let number = |index: usize| u64::from_str_radix(fields[index], 16).unwrap();
        match &command[..1] {
            "q" if command == "qSupported" => format!("qXfer:features:read+;PacketSize={PACKET_BYTES:x}"),
            "q" => {
                let general: String = (0..32).map(|n| format!("<reg name='x{n}' bitsize='32'/>")).collect();
                let xml = format!(
                    "<target><!-- <reg name='pc' bitsize='8'/> --><feature name='org.gnu.gdb.riscv.cpu'>\
                     <reg bitsize='32' regnum='100' name='PC'></reg>{general}\
                     <reg name='v0' bitsize='128'/><reg name='mstatus' bitsize='32'/><reg name='mtvec' bitsize='32'/></feature></target>"
                );
                let part: String = xml.chars().skip(number(4) as usize).take(number(5) as usize).collect();
                format!("{}{}", if part.is_empty() { "l" } else { "m" }, part.replace('<', "}\x1c"))
            }
            // At most 10 bytes, as a reply may be shorter than was asked.
            "m" => (number(0)..).take(10.min(number(1) as usize)).map(|at| self.byte(at)).collect(),
            "M" => {
                let bytes = fields[2].as_bytes().chunks(2).map(|pair| String::from_utf8_lossy(pair).into());
                self.memory.extend((number(0)..).zip(bytes));
                "OK".into()
            }
            "p" => self.registers.get(&number(0)).cloned().unwrap_or("00000000".into()),
            "P" => {
                self.registers.insert(number(0), fields[1].into());
                "OK".into()
            }
            "g" => NUMBERS
                .map(|number| if number == VECTOR { "x".repeat(32) } else { self.answer(&format!("p{number:x}")) })
                .collect(),
            "G" => {
                let mut rest = fields[0];
                for number in NUMBERS {
                    let digits;
                    (digits, rest) = rest.split_at(if number == VECTOR { 32 } else { 8 });
                    assert!(!digits.contains('x'));
                    self.registers.insert(number, digits.into());
                }
                assert_eq!(rest, "");
                "OK".into()
            }
            "c" => {
                self.registers.insert(100, self.registers[&102].clone());
                "S05".into()
            }
            "?" => "S05".into(),
            _ => "OK".into(),
        }
    }

    fn byte(&self, address: u64) -> &str {
        self.memory.get(&address).map_or("00", String::as_str)
    }
}

/// A server for a [`Core`]. `send` is given each command and the right answer, and gives the bytes to send.
fn mock(send: impl FnMut(&str, String) -> String + Send + 'static) -> String {
    mock_without(&[], send)
}

/// The same, which does nothing for commands that start in one of these ways, and answers them with an empty packet.
fn mock_without(lacked: &'static [&str], mut send: impl FnMut(&str, String) -> String + Send + 'static) -> String {
    serve(move |mut stream| {
        stream.set_nodelay(true).unwrap();
        let (mut input, mut core) = (BufReader::new(stream.try_clone().unwrap()), Core::default());
        let (mut answer, mut byte) = (String::new(), [0]);
        while input.read_exact(&mut byte).is_ok() {
            let output = match &byte {
                b"-" => frame(&answer),
                b"$" => {
                    let (mut packet, mut sum) = (vec![b'$'], [0; 2]);
                    input.read_until(b'#', &mut packet).and_then(|_| input.read_exact(&mut sum)).unwrap();
                    let packet = String::from_utf8([&packet[..], &sum].concat()).unwrap();
                    let command = &packet[1..packet.len() - 3];
                    assert_eq!(packet, frame(command));
                    assert!(packet.len() <= PACKET_BYTES || command.starts_with('G'), "{packet}");
                    let is_lacked = lacked.iter().any(|start| command.starts_with(start));
                    answer = if is_lacked { String::new() } else { core.answer(command) };
                    send(command, answer.clone())
                }
                _ => continue,
            };
            let _ = stream.write_all(output.as_bytes());
        }
    })
}

fn plainly(answer: &str) -> String {
    format!("+{}", frame(answer))
}

/// Connects, copies memory both ways, and makes a call.
fn exercise(address: &str, limit: Duration) -> Result<(), DeviceError> {
    let mut device = GdbDevice::connect(address, &virt("rv32imc"), limit)?;
    let (data, mut back) = ([[0; 50], [0xe1; 50], std::array::from_fn(|n| n as u8)].concat(), [1; 150]);
    device.write(RAM, &data)?;
    device.read(RAM, &mut back)?;
    assert_eq!(back[..], data);
    device.set_register(Register::General(1), device.return_address())?;
    assert_eq!(device.resume(0)?, Stop::Returned);
    Ok(())
}

#[track_caller]
fn assert_fails(address: &str, words: &str) {
    let start = Instant::now();
    let error = exercise(address, LIMIT).unwrap_err().to_string();
    assert!(error.contains(words) && error.contains(address), "{error}");
    assert!(start.elapsed() < PATIENCE);
}

#[test]
fn small_packets_short_reads_escapes_and_other_register_numbers_work() {
    exercise(&mock(|_, answer| plainly(&answer)), Duration::MAX).unwrap();
}

#[test]
fn without_single_registers_all_are_read_and_written_at_once() {
    for lacked in [&["p"][..], &["P"], &["p", "P"]] {
        let (sender, sent) = mpsc::channel();
        let address = mock_without(lacked, move |command, answer| {
            sender.send(command.to_string()).unwrap();
            plainly(&answer)
        });
        let mut device = GdbDevice::connect(&address, &virt("rv32imc"), PATIENCE).unwrap();
        // The last lies after the wide register.
        let registers = [Register::Pc, Register::General(1), Register::General(31), Register::Status];
        for (register, value) in registers.into_iter().zip([0x1234_5678, 2, 3, 4]) {
            device.set_register(register, value).unwrap();
        }
        assert_eq!(registers.map(|register| device.register(register).unwrap()), [0x1234_5678, 2, 3, 4]);
        let tried = sent.try_iter().filter(|command| lacked.iter().any(|start| command.starts_with(start)));
        assert_eq!(tried.count(), lacked.len(), "each lacking packet is tried once");
    }
    exercise(&mock_without(&["p", "P"], |_, answer| plainly(&answer)), PATIENCE).unwrap();
}

#[test]
fn a_wrong_answer_for_all_registers_is_an_error_that_says_so() {
    for (reply, words) in
        [("", "does not support"), ("E01", "refused"), ("zz", "makes no sense"), ("00000000", "neither alone nor")]
    {
        let send = move |command: &str, answer: String| plainly(if command == "g" { reply } else { &answer });
        assert_fails(&mock_without(&["p", "P"], send), words);
    }
}

#[test]
fn without_software_breakpoints_two_hardware_ones_are_used_and_removed() {
    let (sender, sent) = mpsc::channel();
    let address = mock_without(&["Z0", "z0"], move |command, answer| {
        sender.send(command.to_string()).unwrap();
        plainly(&answer)
    });
    let mut device = GdbDevice::connect(&address, &virt("rv32imc"), PATIENCE).unwrap();
    device.expect_traps(&[RAM, RAM + 4, RAM + 8]).unwrap();
    device.set_register(Register::General(1), device.return_address()).unwrap();
    assert_eq!(device.resume(0).unwrap(), Stop::Returned);
    drop(device);
    let kinds: Vec<_> = sent
        .try_iter()
        .filter(|command| command.starts_with(['Z', 'z']))
        .map(|command| command[..2].to_owned())
        .collect();
    assert_eq!(kinds, ["Z0", "Z1", "Z1", "z1", "z1"]);
}

#[test]
fn run_lengths_console_output_and_an_unasked_stop_are_understood() {
    let address = mock(|command, answer| {
        let before = if command == "qSupported" { frame("T02") } else { String::new() };
        format!("{before}+{}{}", frame("O68690a"), frame(&answer.replace("00000", "0*!")))
    });
    exercise(&address, PATIENCE).unwrap();
}

#[test]
fn damaged_packets_are_sent_again_in_both_directions() {
    let mut count = 0;
    let address = mock(move |_, answer| {
        count += 1;
        match count % 3 {
            0 => "-".into(),
            1 => "+$damaged#00".into(),
            _ => plainly(&answer),
        }
    });
    exercise(&address, PATIENCE).unwrap();
}

#[test]
fn each_wrong_reply_is_an_error_that_says_so() {
    let xml = |text: &str| plainly(&format!("l{text}"));
    for (command, reply, words) in [
        ("qSupported", plainly("PacketSize=4"), "makes no sense"),
        ("qSupported", "HTTP/1.1 400 Bad Request\r\n".repeat(200), "it sends no packets"),
        ("qSupported", format!("+${}", "a".repeat(2 << 20)), "a packet never ends"),
        ("qSupported", "-".into(), "it rejects every packet"),
        ("qSupported", "+$a#00$a#00$a#zz$a#00".into(), "its checksums are wrong"),
        ("qSupported", plainly("*!"), "encoding is broken"),
        ("?", plainly("W00"), "has exited"),
        ("qXfer", plainly(""), "does not support"),
        ("qXfer", plainly("m<!-- more -->"), "does not end"),
        ("qXfer", xml("<target><<"), "broken target description"),
        ("qXfer", xml("<target><xi:include href='target.xml'/></target>"), "cannot be included"),
        ("qXfer", xml("<reg name='pc' bitsize='-1'/>"), "has no number or size"),
        ("m", plainly("zz"), "makes no sense"),
        ("m", plainly(&"00".repeat(100)), "makes no sense"),
        ("M", plainly("\u{e9}"), "makes no sense"),
        ("p", plainly("xxxxxxxx"), "makes no sense"),
        ("p", plainly("00"), "makes no sense"),
        ("P", plainly("E01"), "refused"),
        ("P", "+".into(), "did not answer"),
        ("Z", plainly(""), "does not support"),
        ("c", plainly("OK"), "makes no sense"),
        // This core never stops, and does not heed Ctrl-C.
        ("c", "+".into(), "did not answer"),
    ] {
        let send = move |asked: &str, answer: String| {
            if asked.starts_with(command) { reply.clone() } else { plainly(&answer) }
        };
        assert_fails(&mock(send), words);
    }
}

#[test]
fn a_silent_closed_or_endlessly_chatty_server_is_an_error() {
    assert_fails(&serve(|mut stream| drop(stream.read_to_end(&mut Vec::new()))), "no answer");
    assert_fails(&serve(drop), "closed the connection");
    let chatter = |mut stream: TcpStream| {
        while stream.write_all(plainly("O2e").as_bytes()).is_ok() {
            thread::sleep(Duration::from_millis(1));
        }
    };
    assert_fails(&serve(chatter), "did not answer");
}

#[test]
fn a_refused_connection_and_a_bad_address_are_errors() {
    // The port of a client's socket is ours, and nothing listens on it.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    assert_fails(&client.local_addr().unwrap().to_string(), "cannot be reached");
    for address in ["", "localhost", "127.0.0.1:port", "127.0.0.1:65536"] {
        assert_fails(address, "HOST:PORT");
    }
}
