//! Finds where FreeRTOS keeps its tasks.

use microrig_sim::TaskLayout;

use crate::elf::{Image, Member};

const CONTROL_BLOCK: &str = "tskTaskControlBlock";
/// By default, the saved stack pointer, two list items of five words each, and the priority come before `pxStack`.
const DEFAULT_WORDS_BEFORE_STACK: u64 = 12;
const DEFAULT_NAME_BYTES: u64 = 16;
const MAX_NAME_BYTES: u64 = 256;
/// An offset beyond this comes from damaged debug information.
const MAX_OFFSET: u64 = 1 << 16;

/// The layout, if the program has FreeRTOS's symbols. It depends on the kernel's settings, which debug information shows.
pub(super) fn task_layout(image: &Image) -> Option<TaskLayout> {
    let current = image.variable("pxCurrentTCB")?.address;
    let word = image.target.word_bytes() as u64;
    let member = |name| Member::find(image, CONTROL_BLOCK, name).filter(|member| member.offset < MAX_OFFSET);
    let (stack_offset, name_offset, name_bytes) = match (member("pxStack"), member("pcTaskName")) {
        (Some(stack), Some(name)) => (stack.offset, name.offset, name.elements.unwrap_or(DEFAULT_NAME_BYTES)),
        _ => (DEFAULT_WORDS_BEFORE_STACK * word, (DEFAULT_WORDS_BEFORE_STACK + 1) * word, DEFAULT_NAME_BYTES),
    };
    Some(TaskLayout { current, stack_offset, name_offset, name_bytes: name_bytes.min(MAX_NAME_BYTES) })
}
