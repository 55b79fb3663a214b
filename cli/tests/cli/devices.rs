//! `--device` against QEMU's GDB server, and `--gdb` against gdb. Both listen on loopback.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use microrig::{Board, DType, GdbDevice};

use crate::booting::desk_with_firmware;
use crate::support::Desk;

pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts QEMU on a listening socket of ours, passed as its standard input, so that no other test can take the port.
fn qemu() -> (Running, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let arguments = "-M mps2-an386 -S -display none -serial none -monitor none -chardev socket,id=gdb,fd=0,server=on,wait=off,nodelay=on -gdb chardev:gdb";
    let child = Command::new("qemu-system-arm")
        .args(arguments.split(' '))
        .stdin(std::os::fd::OwnedFd::from(listener))
        .stderr(Stdio::null())
        .spawn();
    (Running(child.expect("`make setup` installs qemu-system-arm")), address)
}

#[test]
fn a_model_and_a_kernel_give_the_same_bytes_behind_a_gdb_server() {
    let (desk, (_qemu, address)) = (Desk::new().with("residual-int8", "net"), qemu());
    for (command, board) in [("run", "cortex-m4"), ("check", "mps2-an386")] {
        let line = format!(
            "{command} net.tflite --board {board} --device gdb:{address} --input net/input_0.npy --output-dir {command} --json -"
        );
        let run = desk.microrig(&line).exits(0).run();
        assert_eq!(desk.tensor(&format!("{command}/output_0.npy")), desk.tensor("net/output_0.npy"));
        assert!(run["instructions"].is_null() && run["cycles"].is_null() && run["sanitized"] == false, "{run}");
    }
    let call = format!("call kernels.c --function packed_fill --abi packed --device gdb:{address} --arg out:int32[2]");
    desk.microrig(&format!("{call} --arg i64:7")).exits(0).says("int32[2]: 7 8");
    desk.microrig(&format!("{call} --arg i64:7 --budget flash=1MiB")).exits(0);
    for cost in ["instructions", "cycles", "ram", "stack"] {
        desk.microrig(&format!("{call} --arg i64:7 --budget {cost}=1000000")).exits(2).says("does not measure");
    }
    desk.microrig(&call).exits(1).says("wants a tensor and an integer");
}

#[test]
fn a_device_that_another_process_holds_is_busy_and_a_dropped_one_is_an_error() {
    let (desk, (_qemu, address)) = (Desk::new(), qemu());
    let holder =
        GdbDevice::connect(&address, &Board::named("mps2-an386").unwrap(), std::time::Duration::from_secs(30)).unwrap();
    desk.microrig(&format!("run example:digits --device gdb:{address} --timeout 1")).exits(3).says("busy");
    drop(holder);
    desk.microrig(&format!("run example:digits --device gdb:{address}")).exits(0);

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().for_each(drop::<std::io::Result<TcpStream>>));
    desk.microrig(&format!("run example:digits --device gdb:{address}")).exits(3).says(&address.to_string());
}

/// Runs a command under `--gdb`, and gdb as the command says to. Gives what gdb printed, and the command's exit code.
fn debug(desk: &Desk, line: &str, script: &[&str]) -> (crate::support::Done, i32) {
    let mut running =
        Running(desk.command(&format!("{line} --gdb 0")).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    let mut lines = BufReader::new(running.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let gdb = lines.find_map(|line| Some(line.split_once("run: ")?.1.to_string())).unwrap();
    let script: String = script.iter().map(|command| format!(" -ex '{command}'")).collect();
    let done = desk.shell(&format!("timeout 60 {gdb} -nx -batch{script}"));
    (done, running.0.wait().unwrap().code().unwrap())
}

#[test]
fn gdb_stops_at_a_breakpoint_a_watchpoint_and_a_fault_with_source_lines() {
    let desk = Desk::new();
    desk.save("x.npy", DType::Int8, &[4], [11, 22, 33, 44]);
    desk.write(
        "sum.c",
        "void sum(const signed char *x, int *total) {\n  for (int i = 0; i < 5; i++)\n    *total += x[i];\n}\n",
    );
    desk.save("zero.npy", DType::Int32, &[1], [0]);
    for board in ["cortex-m4", "rv32imc"] {
        let line =
            format!("call sum.c --cflags -O0 --function sum --arg in:x.npy --arg inout:zero.npy --board {board}");
        let script = [
            "break sum.c:3",
            "continue",
            "print x[1]",
            "delete",
            "watch -l *total",
            "continue",
            "delete",
            "continue",
            "print i",
            "continue",
        ];
        let (done, code) = debug(&desk, &line, &script);
        done.says("Breakpoint 1, sum")
            .says("$1 = 22")
            .says("New value = 11")
            .says("SIGSEGV")
            .says("*total += x[i];")
            .says("$2 = 4");
        assert_eq!(code, 1);
    }
    let (done, code) =
        debug(&desk, "run example:digits", &["break digits_step5_dense", "continue", "list", "backtrace", "continue"]);
    done.says("digits_steps.c:").says("mr_tile_dsp").says("digits_run").says("exited normally");
    assert_eq!(code, 0);
}

#[test]
fn gdb_stops_in_an_interrupt_handler_and_sees_what_it_interrupted() {
    let desk = desk_with_firmware();
    let script = [
        "break on_tick",
        "continue",
        "backtrace",
        "print $xpsr & 0x1ff",
        "print $msp == $sp",
        "print (char *)$psp > (char *)thread_stack && (char *)$psp < (char *)thread_stack + sizeof thread_stack",
        "print $primask",
        "print/x *(unsigned *)0x40004008",
        "print *(unsigned *)0xe000e014",
        "delete",
        "continue",
    ];
    let (done, code) = debug(&desk, "exec beats.elf --board mps2-an385 --until 'beat 3'", &script);
    let frames: Vec<_> = done.stdout.lines().filter(|line| line.starts_with('#')).collect();
    for (depth, name) in ["on_tick", "<signal handler called>", "await_tick", "serve"].iter().enumerate() {
        assert!(frames.get(depth).is_some_and(|frame| frame.contains(name)), "{done:?}");
    }
    let values: Vec<_> = done.stdout.lines().filter(|line| line.starts_with('$')).collect();
    assert_eq!(values, ["$1 = 15", "$2 = 1", "$3 = 1", "$4 = 0", "$5 = 0x3", "$6 = 24999"], "{done:?}");
    assert_eq!(code, 0);
}

#[test]
fn gdb_steps_through_an_image_that_has_no_symbols() {
    let desk = desk_with_firmware();
    let reset = u32::from_le_bytes(desk.read("beats.bin")[4..8].try_into().unwrap()) & !1;
    for image in ["beats.hex", "beats.bin"] {
        let script = ["print/x $pc", "stepi", "x/i $pc", "continue"];
        let (done, code) = debug(&desk, &format!("exec {image} --board mps2-an385 --until 'beat 1'"), &script);
        assert!(!done.stderr.contains("format not recognized"), "{done:?}");
        done.says(&format!("$1 = {reset:#x}")).says(&format!("=> {:#x}:", reset + 2)).says("exited normally");
        assert_eq!(code, 0);
    }
}
