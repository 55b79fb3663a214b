//! The simulator under the real gdb, in batch mode.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use microrig_sim::{Arch, Debugged, Device, DeviceError, FaultKind, GdbListener, Register, Stop};

use crate::bench::Bench;
use crate::qemu::{PATIENCE, Process};

/// Runs a host on a thread of its own, so that a hang fails the test. Gives its port, and a way to wait for it.
fn host<T: Send + 'static>(
    board: &'static str,
    source: &'static str,
    run: impl FnOnce(&mut Debugged) -> T + Send + 'static,
) -> (u16, impl FnOnce() -> T) {
    let (listener, (sender, receiver)) = (GdbListener::bind(0).unwrap(), mpsc::channel());
    let port = listener.port();
    thread::spawn(move || {
        let mut bench = Bench::new(board, source);
        let (is_arm, ram) = (bench.device.board().target().arch() == Arch::Arm, bench.device.board().ram().start);
        bench.set(if is_arm { 0 } else { 10 }, ram);
        let result = run(&mut Debugged::new(bench.device, listener));
        sender.send(result).is_ok()
    });
    (port, move || receiver.recv_timeout(PATIENCE).expect("the host ends"))
}

/// Gives what gdb printed, and the host's result. In the script, `$start` is the first instruction, `$ram` the
/// first argument, and `at` prints the distance from `$start`.
fn debug<T: Send + 'static>(
    board: &'static str,
    source: &'static str,
    script: &str,
    run: impl FnOnce(&mut Debugged) -> T + Send + 'static,
) -> (String, T) {
    let (port, wait) = host(board, source, run);
    let ram = microrig_sim::Board::named(board).unwrap().ram().start;
    let prelude = format!("target remote 127.0.0.1:{port}; set $start = (char *) $pc; set $ram = (int *) {ram}");
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new("gdb-multiarch");
    command.args(["-batch", "-nx", "-ex", "set remotetimeout 60"]);
    for line in prelude.split("; ").chain(script.split("; ")) {
        command.args(["-ex", if line == "at" { r#"printf "at %d.\n", (char *) $pc - $start"# } else { line }]);
    }
    let file = || log.as_file().try_clone().unwrap();
    command.stdin(Stdio::null()).stdout(file()).stderr(file());
    let mut gdb = Process(command.spawn().expect("`make setup` installs gdb-multiarch"));
    let result = wait();
    gdb.0.wait().unwrap();
    (std::fs::read_to_string(log.path()).unwrap(), result)
}

#[track_caller]
fn assert_in_order(log: &str, expected: &[&str]) {
    let mut rest = log;
    for text in expected {
        rest = rest.split_once(text).unwrap_or_else(|| panic!("`{text}` is missing or out of order in:\n{log}")).1;
    }
}

/// Resumes in slices and skips traps, as a host does. Gives the last stop, and the number of traps.
fn run_in_slices(device: &mut Debugged, slice: u64) -> Result<(Stop, u32), DeviceError> {
    let mut traps = 0;
    loop {
        match device.resume(slice)? {
            Stop::Limit => {}
            Stop::Trap => {
                traps += 1;
                device.simulator().unwrap().skip_trap()?;
            }
            stop => return Ok((stop, traps)),
        }
    }
}

fn run(device: &mut Debugged) -> Result<(Stop, u32), DeviceError> {
    run_in_slices(device, u64::MAX)
}

/// The same function for each kind of core, in instructions of two bytes.
/// It stores 5, 4, 3, 2, 1 at its argument (offset 2), traps (8), loads the next word (10), and stores it after (12).
const ARM: &str = "movs r1, #5; 1: str r1, [r0]; subs r1, #1; bne 1b; bkpt; ldr r2, [r0, #4]; str r2, [r0, #8]; bx lr";
const RISCV: &str =
    "li a1, 5; 1: sw a1, 0(a0); addi a1, a1, -1; bnez a1, 1b; c.ebreak; lw a2, 4(a0); sw a2, 8(a0); ret";
const PROGRAMS: [(&str, &str, &str); 4] =
    [("cortex-m0", ARM, "$r1"), ("cortex-m4", ARM, "$r1"), ("rv32imc", RISCV, "$a1"), ("rv64imafdc", RISCV, "$a1")];

#[test]
fn breakpoints_and_steps_span_slices_and_traps_and_change_no_count() {
    for (board, source, counter) in PROGRAMS {
        let script = format!(
            "at; stepi; at; break *$start + 2; continue; print {counter}; ignore 1 2; continue; print {counter}; \
             delete; hbreak *$start + 8; continue; at; stepi; at; stepi; at; continue"
        );
        // Slices of 4 make the loop's first instruction the first of a run.
        let (log, (end, instructions)) = debug(board, source, &script, |device| {
            (run_in_slices(device, 4).unwrap(), device.simulator().unwrap().counts().instructions)
        });
        let expected =
            ["at 0.", "at 2.", "Breakpoint 1, ", "$1 = 4", "$2 = 1", "Breakpoint 2, ", "at 8.", "at 10.", "at 12."];
        assert_in_order(&log, &[&expected[..], &["exited normally"]].concat());
        assert_eq!((end, instructions), ((Stop::Returned, 1), 20));
    }
}

#[test]
fn one_session_spans_several_calls() {
    for (board, source, _) in PROGRAMS {
        let script =
            "break *$start; continue; at; delete; break *$start + 14; continue; stepi; stepi; at; delete; continue";
        let (log, ends) = debug(board, source, script, |device| {
            let target = device.board().target();
            let link = Register::General(target.link_register());
            let argument = Register::General(if target.arch() == Arch::Arm { 0 } else { 10 });
            let call = [Register::Pc, link, argument].map(|register| (register, device.register(register).unwrap()));
            [(); 3].map(|()| {
                device.prepare_call().unwrap();
                for &(register, value) in call.iter() {
                    device.set_register(register, value).unwrap();
                }
                run(device).unwrap().0
            })
        });
        assert_in_order(&log, &["Breakpoint 1, ", "at 0.", "Breakpoint 2, ", "at 0.", "exited normally"]);
        assert_eq!(ends, [Stop::Returned, Stop::Returned, Stop::Returned]);
    }
}

#[test]
fn a_breakpoint_at_the_return_address_does_not_hide_the_return() {
    for (board, source, link) in [("cortex-m4", ARM, "$lr"), ("rv32imc", RISCV, "$ra")] {
        let (log, end) = debug(board, source, &format!("break *((long) {link} & ~1); continue; continue"), run);
        assert_in_order(&log, &["Breakpoint 1, ", "exited normally"]);
        assert_eq!(end.unwrap(), (Stop::Returned, 1));
    }
}

#[test]
fn each_kind_of_watchpoint_stops_after_its_access_even_in_a_step_or_after_a_trap() {
    for (board, source, _) in PROGRAMS {
        let script = "set $ram[1] = 77; watch -l $ram[0]; stepi; stepi; at; continue; at; delete; \
                      rwatch -l $ram[0]; rwatch -l $ram[1]; awatch -l *((char *) $ram + 9); continue; at; \
                      continue; at; continue";
        let (log, end) = debug(board, source, script, run);
        let writes = ["New value = 5", "at 4.", "Old value = 5", "New value = 4", "at 4."];
        let others = ["Value = 77", "at 12.", "access (read/write) watchpoint 4", "at 14.", "exited normally"];
        assert_in_order(&log, &[writes, others].concat());
        assert_eq!(end.unwrap(), (Stop::Returned, 1));
    }
}

#[test]
fn gdb_reads_and_writes_registers_and_memory() {
    let arm = "ldr r2, [r0]; adds r1, r2; str r1, [r0, #4]; vmul.f32 s2, s1, s1; bx lr";
    let rv32 = "lw a2, 0(a0); add a1, a1, a2; sw a1, 4(a0); fmul.s fa0, fa1, fa1; ret";
    let rv64 = "lw a2, 0(a0); add a1, a1, a2; sw a1, 4(a0); fmul.d fa0, fa1, fa1; ret";
    for (board, source, [integer, factor, product, status]) in [
        ("cortex-m4", arm, ["$r1", "$s1", "$s2", "$fpscr"]),
        ("rv32imafc", rv32, ["$a1", "$fa1", "$fa0", "$fcsr"]),
        ("rv64imafdc", rv64, ["$a1", "$fa1.double", "$fa0.double", "$fcsr"]),
    ] {
        // gdb writes one register at a time, or else all at once.
        for packet in ["on", "off"] {
            let script = format!(
                "set remote set-register-packet {packet}; set {integer} = 40; set {factor} = 1.5; \
                 set $ram[0] = 2; stepi 4; set {status} = 1; stepi; print {integer}; print {product}; \
                 print {status}; print $ram[1]; \
                 print (int *) $sp - $ram; print *(int *) 0xfffffff0; continue"
            );
            let (log, end) = debug(board, source, &script, run);
            let expected = ["$1 = 42", "$2 = 2.25", "$3 = 1", "$4 = 42", "$5 = 8192", "Cannot access memory", "exited"];
            assert_in_order(&log, &expected);
            assert_eq!(end.unwrap(), (Stop::Returned, 0));
        }
    }
}

#[test]
fn a_fault_stops_in_gdb_and_then_reaches_the_host() {
    let null = "unmapped-access: 4-byte read at 0x0, through a null pointer";
    for (board, source, kind, message, signal) in [
        ("cortex-m4", "nop; ldr r1, [r1]", FaultKind::UnmappedAccess, null, "SIGSEGV"),
        ("cortex-m4", "nop; udf #0", FaultKind::IllegalInstruction, "illegal-instruction: ", "SIGILL"),
        ("cortex-m0", "adds r0, #1; ldr r1, [r0]", FaultKind::UnalignedAccess, "unaligned-access: ", "SIGBUS"),
        ("rv32imc", "nop; lw a1, 0(a1)", FaultKind::UnmappedAccess, null, "SIGSEGV"),
        ("rv64imafdc", "nop; wfi", FaultKind::Deadlock, "deadlock: ", "SIGABRT"),
    ] {
        for (command, farewell) in [("continue", "exited with code 01"), ("kill", "killed]"), ("detach", "detached]")] {
            let (log, end) = debug(board, source, &format!("continue; at; {command}"), run);
            assert_in_order(&log, &[message, signal, "at 2.", farewell]);
            assert!(matches!(end, Ok((Stop::Fault(fault), 0)) if fault.kind == kind));
        }
    }
}

#[test]
fn detaching_lets_the_run_go_on_and_killing_or_vanishing_ends_it() {
    let (log, end) = debug("cortex-m4", ARM, "break *$start + 2; continue; detach", run);
    assert_in_order(&log, &["Breakpoint 1, ", "detached]"]);
    assert_eq!(end.unwrap(), (Stop::Returned, 1));
    for (command, words) in [("kill", "gdb killed the program"), ("disconnect", "connection to gdb was lost")] {
        let (_, errors) = debug("cortex-m4", ARM, command, |device| [(); 2].map(|()| run(device).unwrap_err()));
        for error in errors {
            assert!(matches!(error, DeviceError::DebuggerLeft { .. }) && error.to_string().contains(words), "{error}");
        }
    }
}

#[test]
fn the_instruction_limit_holds_across_stops_in_gdb() {
    let (log, (stop, instructions)) = debug("cortex-m4", "b .", "stepi 3; continue", |device| {
        (device.resume(3_000_000).unwrap(), device.simulator().unwrap().counts().instructions)
    });
    assert_in_order(&log, &["exited normally"]);
    assert_eq!((stop, instructions), (Stop::Limit, 3_000_000));
}

#[test]
fn ctrl_c_stops_an_endless_loop_and_a_connection_dropped_in_one_is_noticed() {
    let (port, wait) = host("rv32imc", "j .", run);
    let mut gdb = TcpStream::connect(("127.0.0.1", port)).unwrap();
    gdb.set_read_timeout(Some(PATIENCE)).unwrap();
    for (sent, expected) in [("$c#63", "+"), ("\x03", "$T02thread:01;#04"), ("+$c#63", "+")] {
        let mut reply = vec![0; expected.len()];
        gdb.write_all(sent.as_bytes()).and_then(|()| gdb.read_exact(&mut reply)).unwrap();
        assert_eq!(String::from_utf8_lossy(&reply), expected);
    }
    drop(gdb);
    assert!(matches!(wait(), Err(DeviceError::DebuggerLeft { .. })));
}

#[test]
fn a_client_that_is_not_gdb_and_a_port_in_use_are_errors() {
    let (port, wait) = host("cortex-m4", ARM, run);
    assert!(matches!(GdbListener::bind(port), Err(DeviceError::Listen { .. })));
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.write_all(b"$nonsense#zz").unwrap();
    assert!(matches!(wait(), Err(DeviceError::DebuggerLeft { .. })));
}
