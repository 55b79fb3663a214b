//! A long stream takes no more memory than a short one. The test has a process to itself, whose memory it reads.
#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "the other tests of pipelines use the rest")]
#[path = "pipelines/stages.rs"]
mod stages;
#[allow(dead_code, reason = "the runtime's other tests use the rest")]
#[path = "runtime/toolchain.rs"]
mod toolchain;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use microrig_runtime::pipeline::Pipeline;
use microrig_runtime::{Array, DType, TensorType};
use microrig_sim::{Device, Register, Simulator};

use crate::stages::{board, module_on, y};

const ITEMS: u64 = 10_000;
const ITEM_BYTES: usize = 16 << 10;

fn peak_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

/// The first translation pages in 3 MiB of the translator's own code, which is no growth of the stream.
fn load_the_translator() {
    let mut device = Simulator::new(&board()).unwrap();
    let start = device.board().flash().start;
    // 1: ldr r1, [r0]; adds r1, #1; str r1, [r0]; b 1b
    device.write(start, &[0x01, 0x68, 0x01, 0x31, 0x01, 0x60, 0xfb, 0xe7]).unwrap();
    device.set_register(Register::General(0), device.board().ram().start).unwrap();
    device.set_register(Register::Pc, start).unwrap();
    device.resume(1_000_000).unwrap();
    assert!(device.native_instructions() > 0);
}

#[test]
fn ten_thousand_items_reach_a_slow_reader_complete_in_order_and_in_flat_memory() {
    load_the_translator();
    let (mut pipeline, large) = (Pipeline::new("long"), TensorType::new(DType::Int32, &[ITEM_BYTES / 4]));
    let mut from = "input.x".to_string();
    pipeline.add_input("x").unwrap().add_output("y").unwrap();
    for name in ["increment", "twice", "accumulate"] {
        let module = module_on("cortex-m4", name, |own| {
            for buffer in &mut own.buffers {
                buffer.tensor_type = large.clone();
            }
        });
        pipeline.add_stage(name, &module, &board()).unwrap().connect(&from, &format!("{name}.input.x")).unwrap();
        from = format!("{name}.output.y");
    }
    let mut stream = pipeline.connect(&from, "output.y").unwrap().start().unwrap();
    let (capacity, pushed) = (pipeline.capacity() as u64, AtomicU64::new(0));

    let ((), early_peak) = stream.write_and_read(
        |writer| {
            for number in 0..ITEMS {
                let mut bytes = vec![1; ITEM_BYTES];
                bytes[..4].copy_from_slice(&(number as i32).to_le_bytes());
                assert_eq!(writer.push(&[("x", &Array::from_bytes(large.clone(), bytes).unwrap())]).unwrap(), number);
                pushed.store(number + 1, Ordering::SeqCst);
            }
        },
        |reader| {
            let mut early_peak = 0;
            for number in 0..ITEMS {
                // However the threads are scheduled, the reader is the slower: it dozes until the pipeline is full.
                while number % 20 == 0 && pushed.load(Ordering::SeqCst) < ITEMS.min(number + capacity) {
                    std::thread::sleep(Duration::from_micros(200));
                }
                assert!(pushed.load(Ordering::SeqCst) <= number + capacity);
                let item = reader.read().unwrap().unwrap();
                assert_eq!((item.number, y(&item) as u64), (number, (number + 1) * (number + 2)));
                if number == ITEMS / 10 {
                    early_peak = peak_kib();
                }
            }
            assert_eq!(reader.read().unwrap(), None);
            early_peak
        },
    );
    // The later items are 140 MiB on each wire.
    let growth = peak_kib() - early_peak.min(peak_kib());
    println!("the peak was {early_peak} KiB after a tenth of the items, and grew by {growth} KiB");
    assert!(growth < 2048);
}
