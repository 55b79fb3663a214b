//! Faults in firmware that has handlers and tasks.

use microrig_runtime::{Fault, Section};
use microrig_sim::FaultKind;

use crate::chip::*;
use crate::support::{assert_says, line};

/// Each frame's function, and what interrupted it.
fn frames(fault: &Fault) -> Vec<(&str, Option<&str>)> {
    let frames = fault.backtrace.iter().filter(|frame| !frame.inlined);
    frames.map(|frame| (frame.function.as_deref().unwrap_or("?"), frame.interrupted_by.as_deref())).collect()
}

fn source(file: &str, marker: &str) -> Option<String> {
    line(&format!("chip/{file}"), marker).map(|place| place.replace("chip/", ""))
}

#[test]
fn a_backtrace_crosses_nested_exceptions() {
    let ran = Chip::new(ARM, "handlers.c").run(|_| ());
    let fault = ran.fault();
    let expected =
        [("crash", None), ("on_tick", None), ("on_pend", Some("SysTick")), ("begin", Some("PendSV")), ("main", None)];
    assert_eq!(frames(fault)[..5], expected, "{fault}");
    assert_eq!(fault.source, source("handlers.c", "crash"));
    assert_says(fault, &[&format!("on_pend at {} (interrupted by SysTick)", source("handlers.c", "pend").unwrap())]);
}

#[test]
fn a_riscv_handler_is_not_taken_to_be_called_by_the_caller_of_what_it_interrupted() {
    let ran = Chip::new(RISCV, "handlers.c").run(|_| ());
    let expected =
        [("crash", None), ("on_tick", None), ("work", Some("the timer interrupt")), ("begin", None), ("main", None)];
    assert_eq!(frames(ran.fault())[..5], expected, "{}", ran.fault());
    assert_eq!(ran.fault().backtrace[2].source, source("handlers.c", "work"));
}

#[test]
fn faults_and_breakpoints_reach_the_programs_handler_only_on_request() {
    for (cause, kind) in
        [("WORD(0x70000000)=0", FaultKind::UnmappedAccess), ("ASM(\"bkpt\")", FaultKind::IllegalInstruction)]
    {
        let chip = Chip::new(ARM, &format!("hard_fault.c -DCAUSE={cause} -DHANDLE=leave(9)"));
        let ran = chip.run(|_| ());
        assert_eq!((ran.fault().kind, &ran.fault().source), (kind, &source("hard_fault.c", "cause")));
        assert_eq!(chip.run(|host| host.fault_handlers = true).passed().0, Some(9), "{cause}");
    }
}

#[test]
fn a_limit_in_a_fault_handler_tells_of_the_fault() {
    let chip = Chip::new(ARM, "hard_fault.c -DCAUSE=WORD(0x70000000)=0 -DHANDLE=for(;;)WORD(bss_start)++");
    let ran = chip.run(|host| (host.fault_handlers, host.time_limit) = (true, milliseconds(1)));
    assert_eq!(frames(ran.fault())[..2], [("on_fault", None), ("main", Some("HardFault"))]);
    assert_says(ran.fault(), &["time-limit", "went to its handlers was unmapped-access", "in main", "0x70000000"]);
}

#[test]
fn each_task_has_its_name_and_its_peak_whatever_the_layout() {
    for (flags, name) in [
        ("-g0", "worker with a l"),
        ("-DPADDED -DNAME_BYTES=32", "worker with a long name"),
        ("-DPADDED -DNAME_BYTES=7 -gdwarf-2 -gstrict-dwarf", "worker"),
    ] {
        let ran = Chip::new(ARM, &format!("scheduler.c -DDEED=descend(4) {flags}")).run(|_| ());
        assert_eq!(ran.passed().0, Some(0));
        let [idle, worker] = &ran.exit.tasks[..] else { panic!("{:?}", ran.exit.tasks) };
        assert_eq!([&*idle.name, &*worker.name], ["IDLE", name]);
        // A switch saves 16 registers, and each of five calls takes a little over 96 bytes.
        assert!(idle.peak_bytes == 64 && (500..650).contains(&worker.peak_bytes), "{:?}", ran.exit.tasks);
        assert!(ran.exit.sections[Section::Stack] < 100, "{:?}", ran.exit.sections);
    }
}

#[test]
fn a_fault_names_its_task_and_so_does_an_overflow_into_another_tasks_stack() {
    for (deed, kind, function) in [
        ("WORD(0x70000000)=0", FaultKind::UnmappedAccess, "worker"),
        ("descend(12)", FaultKind::StackOverflow, "descend"),
    ] {
        let ran = Chip::new(ARM, &format!("scheduler.c -DDEED={deed}")).run(|_| ());
        let fault = ran.fault();
        assert_eq!((fault.kind, fault.function.as_deref()), (kind, Some(function)), "{fault}");
        assert_eq!(fault.rtos_task.as_deref(), Some("worker with a l"));
        assert_says(fault, &["= task: `worker with a l`"]);
    }
    assert_eq!(Chip::new(ARM, "handlers.c").run(|_| ()).fault().rtos_task, None);
}
