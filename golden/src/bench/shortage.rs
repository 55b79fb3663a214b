//! Why a model does not fit its board: what is live at its peak, or largest in flash, and what would help.

use std::cmp::Reverse;

use microrig_runtime::Module;
use microrig_runtime::manifest::{Manifest, Storage};
use microrig_sim::Board;
use microrig_sim::support::text::shortened;
use microrig_sim::support::{counted, grouped};

use super::footprint;
use crate::report::{Block, Memory, Role};

const SHOWN: usize = 4;
const MAX_NAME_LETTERS: usize = 48;

/// Sentences on a module that needs more memory than its board has. Code with no steps has nothing to show.
pub(super) fn explain(module: &Module, memory: &Memory) -> Vec<String> {
    let manifest = module.manifest();
    let mut sentences = Vec::new();
    if manifest.steps.is_empty() {
        return sentences;
    }
    let mut remedies = Vec::new();
    if let lack @ 1.. = memory.sections.ram().saturating_sub(memory.board_ram_bytes) {
        sentences.extend(ram_peak(manifest, lack, &mut remedies));
    }
    if memory.flash_bytes > memory.board_flash_bytes {
        sentences.extend(largest_in_flash(module, memory, &mut remedies));
    }
    if sentences.is_empty() {
        return sentences;
    }
    let has_room = |board: &Board| board.flash().bytes >= memory.flash_bytes && board.ram().bytes >= memory.ram_bytes;
    let mut boards = Vec::from_iter(Board::all().into_iter().filter(|board| !board.is_generic() && has_room(board)));
    boards.sort_by_key(|board| board.ram().bytes);
    if !boards.is_empty() {
        let names = Vec::from_iter(boards.iter().take(SHOWN).map(Board::name));
        remedies.push(format!("a board with that much room, such as {}", names.join(", ")));
    }
    sentences.extend(remedies.into_iter().map(|remedy| format!("what would help: {remedy}")));
    sentences
}

fn layer(manifest: &Manifest, step: usize) -> String {
    let step = &manifest.steps[step];
    format!("`{}` ({})", shortened(&manifest.buffers[step.outputs[0]].name, MAX_NAME_LETTERS), step.op)
}

fn with_bytes(manifest: &Manifest, step: usize, bytes: u64) -> String {
    format!("layer {}, with {}", layer(manifest, step), counted(bytes, "byte"))
}

/// A sentence for each of the first few items, the last with a count of the rest.
fn listed(start: &str, items: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let rest = items.len().saturating_sub(SHOWN);
    let mut sentences = Vec::from_iter(items.take(SHOWN).map(|item| format!("{start}: {item}")));
    if let Some(last) = sentences.last_mut().filter(|_| rest > 0) {
        *last += &format!("; and {} more", grouped(rest as u64));
    }
    sentences
}

fn ram_peak(manifest: &Manifest, lack: u64, remedies: &mut Vec<String>) -> Vec<String> {
    let live = footprint::live_bytes(manifest);
    let mut steps = Vec::from_iter(0..live.len());
    steps.sort_by_key(|step| (manifest.steps[*step].function.is_none(), Reverse(live[*step])));
    let peak = steps[0];
    let mut blocks = Block::all(manifest);
    blocks.retain(|block| (block.first_step..=block.last_step).contains(&peak));
    blocks.sort_by_key(|block| Reverse(block.bytes));
    let type_of =
        |block: &Block| manifest.buffers.iter().find(|own| own.name == block.name).map(|own| &own.tensor_type);
    let describe = |block: &Block| match type_of(block).filter(|_| block.role != Role::Scratch) {
        Some(own) => format!("`{}` {own}, {}", shortened(&block.name, MAX_NAME_LETTERS), counted(block.bytes, "byte")),
        None => format!("scratch, {}", counted(block.bytes, "byte")),
    };
    let mut sentences =
        vec![format!("RAM peaks in layer {}, with {} live", layer(manifest, peak), counted(live[peak], "byte"))];
    sentences.extend(listed("live there", blocks.iter().map(describe)));
    let shared = blocks.iter().map(|block| block.bytes).sum::<u64>().saturating_sub(live[peak]);
    if shared > 0 {
        sentences
            .push(format!("the result is written over an operand there, so they share {}", counted(shared, "byte")));
    }

    let planned = manifest.arena_bytes + manifest.pools.iter().map(|pool| pool.bytes).sum::<u64>();
    let Some(room) = planned.checked_sub(lack) else {
        sentences.push("the stack and the variables alone are too much for this board".into());
        return sentences;
    };
    let is_over = |step: &usize| live[*step] > room && manifest.steps[*step].function.is_some();
    let others = Vec::from_iter(steps[1..].iter().copied().filter(is_over));
    let start = format!("also over the {} that tensors can have", counted(room, "byte"));
    sentences.extend(listed(&start, others.iter().map(|step| with_bytes(manifest, *step, live[*step]))));

    let bytes_of =
        |test: &dyn Fn(&Block) -> bool| blocks.iter().filter(|own| test(own)).map(|own| own.bytes).sum::<u64>();
    let kept = bytes_of(&|block| manifest.keeps_inputs && block.role == Role::Input && peak > 0);
    if kept > 0 {
        remedies.push(format!("not keeping the inputs, which hold {} there", counted(kept, "byte")));
    }
    let floats = bytes_of(&|block| type_of(block).is_some_and(|own| own.dtype.is_float()));
    if floats > 0 {
        remedies.push(format!("quantizing to int8, which saves about {} there", counted(floats / 4 * 3, "byte")));
    }
    let first_input = manifest.inputs.first().map(|buffer| &manifest.buffers[*buffer].tensor_type.shape[..]);
    if let Some([batch @ (2..), _, ..]) = first_input {
        remedies
            .push(format!("one sample at a time, if the input's first axis of {} is a batch", grouped(*batch as u64)));
    }
    if live[peak] <= room {
        remedies.push(format!(
            "a tighter memory plan, as this one is {} above that peak",
            counted(planned - live[peak], "byte")
        ));
    } else {
        let share = ((live[peak] - room) * 100).div_ceil(live[peak]);
        remedies.push(format!("a smaller input or fewer channels, to make the tensors there {share}% smaller"));
    }
    sentences
}

fn largest_in_flash(module: &Module, memory: &Memory, remedies: &mut Vec<String>) -> Vec<String> {
    let manifest = module.manifest();
    let mut layers = Vec::from_iter(manifest.steps.iter().map(|step| footprint::flash_bytes(module, step)).enumerate());
    layers.retain(|(_, bytes)| *bytes > 0);
    layers.sort_by_key(|(_, bytes)| Reverse(*bytes));
    let constants = manifest.buffers.iter().filter(|buffer| matches!(buffer.storage, Storage::Constant(_)));
    let floats: usize =
        constants.filter(|own| own.tensor_type.dtype.is_float()).map(|own| own.tensor_type.bytes()).sum();
    if floats as u64 > memory.flash_bytes / 10 {
        remedies.push(format!("int8 weights, which save about {} of flash", counted(floats as u64 / 4 * 3, "byte")));
    }
    if layers.first().is_some_and(|(_, largest)| *largest < memory.board_flash_bytes) {
        let least = memory.flash_bytes.div_ceil(memory.board_flash_bytes);
        remedies.push(format!("splitting the model into stages, on {least} or more such boards"));
    } else {
        remedies.push("fewer weights in the largest layer, which alone is more than the board's flash".into());
    }
    listed("most flash", layers.iter().map(|(step, bytes)| with_bytes(manifest, *step, *bytes)))
}
