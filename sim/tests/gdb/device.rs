//! The GDB device against QEMU: calls, traps, faults, wrong boards and the one holder.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use microrig_sim::{AccessKind, Arch, Board, Device, DeviceError, FaultKind, GdbDevice, Register, Simulator, Stop};

use crate::bench::assemble;
use crate::qemu::{PATIENCE, Qemu, board, virt};

fn named(name: &str) -> Board {
    Board::named(name).unwrap()
}

fn argument(device: &dyn Device, index: u8) -> Register {
    Register::General(index + if device.board().target().arch() == Arch::Arm { 0 } else { 10 })
}

/// Sets up a call as the runtime does, and gives the function's address.
fn load(device: &mut dyn Device, source: &str, arguments: &[u64]) -> u64 {
    let board = device.board().clone();
    let (target, start) = (board.target(), board.flash().start);
    device.write(start, &assemble(&board, source)).unwrap();
    device.prepare_call().unwrap();
    for (index, value) in (0..).zip(arguments) {
        device.set_register(argument(device, index), *value).unwrap();
    }
    let link = device.return_address() | u64::from(target.arch() == Arch::Arm);
    device.set_register(Register::General(target.link_register()), link).unwrap();
    device.set_register(Register::General(target.stack_pointer()), board.ram().start + 0x2000).unwrap();
    device.set_register(Register::Pc, start).unwrap();
    start
}

#[track_caller]
fn finish(device: &mut dyn Device) -> u64 {
    assert_eq!(device.resume(u64::MAX).unwrap(), Stop::Returned);
    device.register(argument(device, 0)).unwrap()
}

#[track_caller]
fn assert_calls_work(device: &mut dyn Device) {
    if device.board().target().arch() == Arch::Arm {
        // IPSR is 0 only in thread mode.
        load(device, "mrs r2, ipsr; adds r0, r1; adds r0, r2; bx lr", &[40, 2]);
    } else {
        load(device, "add a0, a0, a1; ret", &[40, 2]);
    }
    assert_eq!(finish(device), 42);
}

fn machines() -> impl Iterator<Item = (Qemu, Board)> {
    let machines = [
        ("arm", "mps2-an386", named("mps2-an386")),
        ("arm", "mps2-an386", named("cortex-m4")),
        ("arm", "mps2-an385", named("cortex-m3")),
        ("arm", "mps2-an500", named("cortex-m7")),
        ("arm", "microbit", board("cortex-m0", 0, 0x2000_0000)),
        ("riscv32", "virt", virt("rv32imc")),
        ("riscv32", "virt", virt("rv32imafc")),
        ("riscv64", "virt", virt("rv64imafdc")),
    ];
    machines.into_iter().map(|(system, machine, board)| (Qemu::start(system, machine), board))
}

#[test]
fn a_function_works_on_memory_and_the_host_serves_its_traps() {
    // Each adds up r1 bytes at r0, and passes the sum through an import at offset 0x40.
    let arm = "push {r4, lr}; movs r2, #0; 1: subs r1, #1; ldrb r3, [r0, r1]; add r2, r3; bne 1b; \
               movs r0, r2; bl 2f; adds r0, #1; pop {r4, pc}; .org 0x40; 2: bkpt";
    let riscv = "mv s0, ra; li a2, 0; 1: lbu a3, 0(a0); add a2, a2, a3; addi a0, a0, 1; addi a1, a1, -1; bnez a1, 1b; \
                 mv a0, a2; jal 2f; addi a0, a0, 1; jr s0; .org 0x40; 2: c.ebreak";
    let data: Vec<u8> = (0..7001u32).map(|n| (n * n % 251) as u8).collect();
    let sum: u64 = data.iter().copied().map(u64::from).sum();
    for (qemu, board) in machines() {
        let device = &mut qemu.connect(&board).unwrap();
        assert!(device.simulator().is_none() && device.board().region_at(device.return_address()).is_none());
        let (target, ram, mut back) = (board.target(), board.ram().start + 1, vec![0; data.len()]);
        device.write(ram, &data).unwrap();
        device.read(ram, &mut back).unwrap();
        assert_eq!(back, data);

        for is_expected in [true, false, true] {
            let import = load(device, if target.arch() == Arch::Arm { arm } else { riscv }, &[ram, 7001]) + 0x40;
            device.expect_traps(is_expected.then_some(import).as_slice()).unwrap();
            for _ in 0..2 {
                assert_eq!(device.resume(1).unwrap(), Stop::Trap, "{target}");
                assert_eq!(device.register(Register::Pc).unwrap(), import);
            }
            assert_eq!(device.register(argument(device, 0)).unwrap(), sum);
            let link = device.register(Register::General(target.link_register())).unwrap();
            device.set_register(argument(device, 0), 99).unwrap();
            device.set_register(Register::Pc, link & !1).unwrap();
            assert_eq!(finish(device), 100);
        }
    }
}

#[test]
fn float_registers_carry_arguments_and_results_and_start_clean() {
    let (single, boxed) = (|x: f32| u64::from(x.to_bits()), |x: f32| u64::from(x.to_bits()) | !0 << 32);
    for (qemu, board, source, [a, b, product]) in [
        (Qemu::mps2(), named("cortex-m4"), "vmul.f32 s10, s10, s11; bx lr", [1.5, 3.0, 4.5].map(single)),
        (Qemu::start("riscv32", "virt"), virt("rv32imafc"), "fmul.s fa0, fa0, fa1; ret", [1.5, 3.0, 4.5].map(boxed)),
        (
            Qemu::start("riscv64", "virt"),
            virt("rv64imafdc"),
            "fmul.d fa0, fa0, fa1; ret",
            [1.5, 3.0, 4.5].map(f64::to_bits),
        ),
    ] {
        let device = &mut qemu.connect(&board).unwrap();
        load(device, source, &[]);
        device.set_register(Register::Float(10), a).unwrap();
        device.set_register(Register::Float(11), b).unwrap();
        finish(device);
        assert_eq!([10, 11].map(|n| device.register(Register::Float(n)).unwrap()), [product, b]);
        device.prepare_call().unwrap();
        assert_eq!(device.register(Register::Float(11)).unwrap() as u32, 0);
        assert!(matches!(device.register(Register::Float(32)), Err(DeviceError::NoRegister(_))));
    }
}

#[test]
fn a_rounding_mode_does_not_reach_the_next_call() {
    for (qemu, board, swap) in [
        (Qemu::mps2(), named("cortex-m4"), "vmrs r1, fpscr; vmsr fpscr, r0; movs r0, r1; bx lr"),
        (Qemu::start("riscv32", "virt"), virt("rv32imafc"), "fscsr a0, a0; ret"),
    ] {
        let device = &mut qemu.connect(&board).unwrap();
        for _ in 0..2 {
            load(device, swap, &[1 << 22 | 1 << 5]);
            assert_eq!(finish(device), 0);
        }
    }
}

/// Each program is given `address`, and must leave the same fault and registers as in the simulator.
fn assert_faults_match(qemu: &Qemu, board: &Board, programs: &[(&str, u64, FaultKind)]) {
    let mut remote = qemu.connect(board).unwrap();
    let mut simulator = Simulator::new(remote.board()).unwrap();
    for &(source, address, kind) in programs {
        let devices: [&mut dyn Device; 2] = [&mut remote, &mut simulator];
        let [ours, theirs] = devices.map(|device| {
            load(device, source, &[address, 11, 22, 33]);
            let stop = device.resume(1000).unwrap();
            let Stop::Fault(fault) = stop else { panic!("{source} ended with {stop:?}") };
            let stack_pointer = Register::General(board.target().stack_pointer());
            let registers =
                [argument(device, 0), argument(device, 1), argument(device, 3), stack_pointer, Register::Pc];
            (fault.kind, fault.pc, fault.access, registers.map(|register| device.register(register).unwrap()))
        });
        assert_eq!((ours, ours.0), (theirs, kind), "{source}");
        assert_calls_work(&mut remote);
    }
}

const NOWHERE: u64 = 0x7000_0000;

#[test]
fn arm_faults_match_the_simulator_and_the_next_call_works() {
    let programs = [
        ("nop; ldr r1, [r0, #4]", NOWHERE, FaultKind::UnmappedAccess),
        ("push {r1}; strh r1, [r0]", NOWHERE, FaultKind::UnmappedAccess),
        ("nop; ldm r0!, {r1, r2}", 0x2000_0002, FaultKind::UnalignedAccess),
        ("nop; udf #1", 0, FaultKind::IllegalInstruction),
        ("nop; svc #1; bkpt", 0, FaultKind::IllegalInstruction),
        ("adr r0, 1f; bx r0; .align 2; 1: nop; bx lr", 0, FaultKind::IllegalInstruction),
        ("bx r0", NOWHERE | 1, FaultKind::UnmappedAccess),
    ];
    let with_fpu = [("vmov s0, r1; vadd.f32 s0, s0, s0; vstr s0, [r0]", NOWHERE, FaultKind::UnmappedAccess)];
    assert_faults_match(&Qemu::mps2(), &named("mps2-an386"), &[&programs[..], &with_fpu].concat());
    assert_faults_match(&Qemu::start("arm", "microbit"), &board("cortex-m0", 0, 0x2000_0000), &programs);
    let beyond_the_board = [
        ("nop; ldr r1, [r0]", 0x2000_0001, FaultKind::UnalignedAccess),
        ("nop; vadd.f32 s0, s0, s0", 0, FaultKind::IllegalInstruction),
    ];
    assert_faults_match(&Qemu::mps2(), &named("cortex-m0"), &beyond_the_board);
}

#[test]
fn riscv_faults_match_the_simulator_and_the_next_call_works() {
    let programs = [
        ("nop; lw a1, 4(a0)", 0x50_0000, FaultKind::UnmappedAccess),
        ("nop; sb a1, -1(a0)", 0x50_0000, FaultKind::UnmappedAccess),
        ("nop; unimp", 0, FaultKind::IllegalInstruction),
        ("nop; ecall", 0, FaultKind::IllegalInstruction),
        ("jr a0", 0x50_0000, FaultKind::UnmappedAccess),
    ];
    assert_faults_match(&Qemu::start("riscv32", "virt"), &virt("rv32imc"), &programs);
    assert_faults_match(&Qemu::start("riscv64", "virt"), &virt("rv64imafdc"), &programs);
}

#[test]
fn the_core_recovers_from_a_lost_stack_a_process_stack_and_stores_to_address_zero() {
    let qemu = Qemu::mps2();
    let device = &mut qemu.connect(&named("mps2-an386")).unwrap();
    for (source, kind, offset) in [
        ("mov r0, #0x70000000; mov sp, r0; push {r0}", FaultKind::StackOverflow, 0),
        ("msr psp, r0; movs r1, #3; msr control, r1; isb; udf #0", FaultKind::IllegalInstruction, 14),
        ("movs r0, #0; stm r0!, {r1-r7}; udf #0", FaultKind::IllegalInstruction, 4),
    ] {
        let start = load(device, source, &[0x2000_1000]);
        let Stop::Fault(fault) = device.resume(0).unwrap() else { panic!("no fault in {source}") };
        assert_eq!((fault.kind, fault.pc), (kind, start + offset), "{source}");
        assert_calls_work(device);
    }
    load(device, "msr psp, r0; movs r1, #3; msr control, r1; isb; bx lr", &[0x2000_1000]);
    finish(device);
    load(device, "mrs r0, control; bx lr", &[1]);
    assert_eq!(finish(device), 0);
}

#[test]
fn a_fault_names_its_access() {
    let qemu = Qemu::mps2();
    let device = &mut qemu.connect(&named("cortex-m4")).unwrap();
    load(device, "strb r1, [r0, #3]", &[NOWHERE]);
    let Stop::Fault(fault) = device.resume(0).unwrap() else { panic!("no fault") };
    assert_eq!(fault.access.map(|access| access.kind), Some(AccessKind::Write));
    assert_eq!(fault.message, "1-byte write at 0x70000003, which the device refused");
}

#[test]
fn an_endless_loop_is_halted_at_the_time_limit_and_the_next_call_works() {
    let (qemu, board) = (Qemu::mps2(), named("mps2-an386"));
    // QEMU's start is not to be held to the short limit.
    drop(qemu.connect(&board).unwrap());
    let device = &mut GdbDevice::connect(&qemu.address, &board, Duration::from_secs(2)).unwrap();
    load(device, "b .", &[]);
    assert!(matches!(device.resume(10), Err(DeviceError::Timeout(_))));
    assert_calls_work(device);
}

#[test]
fn a_server_that_dies_is_an_error_from_then_on() {
    let qemu = Qemu::mps2();
    let mut device = qemu.connect(&named("mps2-an386")).unwrap();
    drop(qemu.process);
    for error in [device.resume(0).unwrap_err(), device.prepare_call().unwrap_err()] {
        assert!(error.to_string().contains("closed the connection"), "{error}");
    }
}

#[test]
fn a_core_that_does_not_match_the_board_is_refused() {
    for (system, machine, board, found) in [
        ("arm", "mps2-an386", named("rv32imc"), "it has an Arm M-profile core, and the board has a rv32imc"),
        ("arm", "mps2-an385", named("cortex-m4"), "an Arm M-profile core without an FPU"),
        ("arm", "microbit", named("cortex-m3"), "a core without Thumb-2"),
        ("arm", "versatilepb", named("cortex-m3"), "neither an Arm M-profile nor a RISC-V core"),
        ("riscv32", "virt", named("cortex-m4"), "a 32-bit RISC-V core"),
        ("riscv64", "virt", virt("rv32imc"), "a 64-bit RISC-V core"),
    ] {
        let error = Qemu::start(system, machine).connect(&board).err().unwrap();
        assert!(matches!(error, DeviceError::WrongBoard { .. }) && error.to_string().contains(found), "{error}");
    }
}

#[test]
fn memory_that_is_absent_forgetful_or_a_mirror_is_refused() {
    let qemu = Qemu::mps2();
    // The machine has nothing at the first address, and ignores writes to the second.
    for address in [NOWHERE, 0x0080_0000] {
        for board in [board("cortex-m4", address, 0x2000_0000), board("cortex-m4", 0, address)] {
            assert!(matches!(qemu.connect(&board), Err(DeviceError::NotRam { address: at }) if at == address));
        }
    }
    let device = &mut qemu.connect(&named("cortex-m4")).unwrap();
    device.write(0x2000_0000, &[1]).unwrap();
    device.write(0x203f_ffff, &[2]).unwrap();
    let error = device.write(0x2040_0000, &[3]).unwrap_err();
    assert!(error.to_string().contains("0x20400000 is only a mirror of that at 0x20000000"), "{error}");
    let mut first = [0];
    device.read(0x2000_0000, &mut first).unwrap();
    assert_eq!(first, [1]);
    for address in [device.return_address(), NOWHERE, u64::MAX] {
        assert!(matches!(device.write(address, &[0, 0]), Err(DeviceError::NoMemory { .. })));
    }
}

#[track_caller]
fn assert_busy(result: Result<GdbDevice, DeviceError>) {
    let error = result.err().unwrap();
    assert!(matches!(error, DeviceError::Busy { .. }) && error.to_string().contains("busy"), "{error}");
}

#[test]
fn the_device_is_busy_while_this_process_holds_it() {
    let (qemu, board) = (Qemu::mps2(), named("mps2-an386"));
    let mut first = qemu.connect(&board).unwrap();
    assert_busy(qemu.connect(&board));
    assert_busy(GdbDevice::connect(&qemu.address.replace("127.0.0.1", "localhost"), &board, PATIENCE));
    assert_calls_work(&mut first);
    drop(first);
    assert_calls_work(&mut qemu.connect(&board).unwrap());
}

#[test]
fn the_device_is_busy_while_any_other_client_holds_it() {
    let (qemu, board) = (Qemu::mps2(), named("mps2-an386"));
    let mut other = TcpStream::connect(&qemu.address).unwrap();
    other.write_all(b"$?#3f").unwrap();
    other.read_exact(&mut [0]).unwrap();
    // Enough to fill QEMU's queue of waiting clients.
    for _ in 0..4 {
        assert_busy(GdbDevice::connect(&qemu.address, &board, Duration::from_millis(200)));
    }
    drop(other);
    assert_calls_work(&mut qemu.connect(&board).unwrap());
}
