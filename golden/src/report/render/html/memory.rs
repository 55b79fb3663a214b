//! Pictures of memory: each region against the board's, and the arena over time.

use microrig_runtime::{Section, counted, grouped};

use super::note;
use crate::report::render::markup::{Length, Markup, markup};
use crate::report::render::share;
use crate::report::{Block, Layer, Memory, Role, Timeline, Verdict};

const MAX_LABEL_LETTERS: usize = 16;
const MAX_STEP_LABELS: usize = 12;
/// A block is named on its face if it has at least this part of the plot's width, and of its height.
const NAMED: (usize, u64) = (20, 14);

fn swatch(name: &str, label: &str) -> Markup {
    markup!("<span><i class=\"{}\"></i>{}</span>", name, label)
}

/// A thin bar for the share of the board's room, over a wide one for what takes it.
fn region(name: &str, needed: u64, room: u64, parts: &[(&str, u64)]) -> Markup {
    let parts = Vec::from_iter(parts.iter().filter(|(_, bytes)| *bytes > 0));
    let (fit, over) = match needed.saturating_sub(room) {
        0 => (markup!("<span>{}, with {} to spare</span>", share(needed, room), grouped(room - needed)), None),
        over => (
            markup!("<span class=\"over\">{} too many</span>", counted(over, "byte")),
            Some(markup!("<i class=\"fail\" style=\"width:{}\"></i>", Length(over, needed))),
        ),
    };
    let widths = parts.iter().map(|(part, bytes)| {
        markup!("<i class=\"{0}\" title=\"{0}\" style=\"width:{1}\"></i>", part, Length(*bytes, needed))
    });
    markup!(
        "<div class=\"region\"><p><span><b>{}</b> {} of {}</span>{}</p>\
         <div class=\"bar room\"><i style=\"width:{}\"></i>{}</div><div class=\"bar\">{}</div>\
         <div class=\"key\">{}</div></div>\n",
        name,
        grouped(needed),
        counted(room, "byte"),
        fit,
        Length(needed.min(room), needed.max(room)),
        over.unwrap_or_default(),
        Markup::from_iter(widths),
        Markup::from_iter(parts.iter().map(|(part, bytes)| swatch(part, &format!("{part} {}", grouped(*bytes))))),
    )
}

pub(super) fn map(memory: &Memory) -> Option<Markup> {
    let bytes = |(name, section)| (name, memory.sections[section]);
    let flash = [("code", Section::Text), ("constants", Section::Rodata), ("data", Section::Data)];
    let ram = [
        ("stack", Section::Stack),
        ("data", Section::Data),
        ("bss", Section::Bss),
        ("arguments", Section::Args),
        (if memory.arena_lower_bound_bytes > 0 { "arena" } else { "tensors" }, Section::Heap),
        ("workspace", Section::Workspace),
    ];
    let first = [
        region("Flash", memory.flash_bytes, memory.board_flash_bytes, &flash.map(bytes)),
        region("RAM", memory.sections.ram(), memory.board_ram_bytes, &ram.map(bytes)),
    ];
    let pools = memory.pools.iter().filter_map(|pool| {
        Some(region(pool.region.as_ref()?, pool.bytes, pool.board_region_bytes?, &[("pool", pool.bytes)]))
    });
    let stack =
        memory.no_stack_bound_because.as_ref().map(|reason| note(&format!("The stack has no bound: {reason}.")));
    let inside = Markup::from_iter(first.into_iter().chain(pools).chain(stack));
    (memory.flash_bytes > 0).then_some(inside)
}

fn role(role: Role) -> String {
    format!("{role:?}").to_lowercase()
}

fn block(block: &Block, steps: usize, height: u64, first: usize) -> Markup {
    let span = block.last_step.saturating_sub(block.first_step).saturating_add(1);
    let is_named = span >= steps.div_ceil(NAMED.0) && block.bytes >= height / NAMED.1;
    let label = match block.role {
        role if !is_named || role == Role::Scratch => String::new(),
        // Long names all start alike.
        Role::Activation if block.name.len() > MAX_LABEL_LETTERS => {
            format!("#{}", first.saturating_add(block.first_step))
        }
        _ => block.name.clone(),
    };
    markup!(
        "<div class=\"{}\" title=\"{}: {} at {}, layers {} to {}\" style=\"left:{};width:{};bottom:{};height:{}\">{}</div>\n",
        role(block.role),
        block.name,
        counted(block.bytes, "byte"),
        grouped(block.offset),
        first.saturating_add(block.first_step),
        first.saturating_add(block.last_step),
        Length(block.first_step as u64, steps as u64),
        Length(span as u64, steps as u64),
        Length(block.offset, height),
        Length(block.bytes, height),
        label,
    )
}

/// One pool, with steps across and addresses up.
fn plot(timeline: &Timeline, pool: Option<&String>, bytes: u64, first: usize, failed_step: Option<usize>) -> Markup {
    let steps = timeline.steps as u64;
    let blocks = timeline.blocks.iter().filter(|block| block.pool.as_ref() == pool);
    let mark = failed_step.map(|step| {
        let (left, width) = (Length(step as u64, steps), Length(1, steps));
        markup!("<div class=\"mark\" style=\"left:{};width:{};height:100%\"></div>", left, width)
    });
    let labels = (0..timeline.steps).step_by(timeline.steps.div_ceil(MAX_STEP_LABELS).max(1)).map(|step| {
        let middle = Length((step as u64).saturating_mul(2) | 1, steps.saturating_mul(2));
        markup!("<span style=\"left:{}\">{}</span>", middle, first.saturating_add(step))
    });
    markup!(
        "<figure class=\"chart\"><div class=\"down\"><span>{}</span><span>{}</span><span>0</span></div>\
         <div class=\"plot\">{}</div><div class=\"steps\">{}</div></figure>\n",
        grouped(bytes),
        pool.map_or("bytes", String::as_str),
        Markup::from_iter(blocks.map(|own| block(own, timeline.steps, bytes, first)).chain(mark)),
        Markup::from_iter(labels),
    )
}

/// `first` is the number that the page gives the first of the layers.
pub(super) fn timeline(memory: &Memory, layers: &[Layer], first: usize) -> Option<Markup> {
    let timeline = memory.timeline.as_ref()?;
    let pools = memory.pools.iter().map(|pool| (Some(&pool.name), pool.bytes));
    let pools = Vec::from_iter([(None, memory.arena_bytes)].into_iter().chain(pools).filter(|(_, bytes)| *bytes > 0));
    let failed_step = layers.iter().position(|layer| layer.verdict != Verdict::Pass);
    let roles = std::collections::BTreeSet::from_iter(timeline.blocks.iter().map(|block| block.role));

    let planned = pools.iter().fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes));
    let bound = match planned.saturating_sub(memory.arena_lower_bound_bytes) {
        0 => "which is its lower bound".into(),
        over => format!("{} above its lower bound", grouped(over)),
    };
    let mut words = format!("Layers run from left to right. The plan takes {}, {bound}.", counted(planned, "byte"));
    if timeline.omitted > 0 {
        words += &format!(" The picture leaves out {}.", counted(timeline.omitted as u64, "smaller block"));
    }
    let inside = markup!(
        "{}<div class=\"key\">{}</div>{}",
        Markup::from_iter(pools.iter().map(|(pool, bytes)| plot(timeline, *pool, *bytes, first, failed_step))),
        Markup::from_iter(roles.into_iter().map(|own| swatch(&role(own), &role(own)))),
        note(&words),
    );
    Some(inside)
}
