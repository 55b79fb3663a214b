//! Pictures of memory: each region against the board's, and the arena over time.

use std::collections::BTreeSet;

use askama::Template;
use microrig_runtime::Section;
use microrig_sim::support::text::one_line;
use microrig_sim::support::{counted, grouped};

use super::{Length, Panel};
use crate::report::render::share;
use crate::report::{Block, Layer, Memory, Role, Run, Verdict};

const MAX_LABEL_LETTERS: usize = 16;
const MAX_STEP_LABELS: usize = 12;
/// A block is named on its face if the plot is at most so many times as wide as it, and so many times as high.
const NAMED_WIDTHS: usize = 20;
const NAMED_HEIGHTS: u64 = 14;

/// Those of the run, or of each of its stages.
pub(super) fn panels(run: &Run) -> Vec<Panel<'_>> {
    let mut panels = Vec::new();
    let Some(pipeline) = &run.pipeline else {
        panels.extend(Regions::of(&run.memory).map(|regions| Panel::new("Memory against the board", regions)));
        panels.extend(Arena::of(&run.memory, &run.layers, 0).map(|arena| Panel::new("The arena over time", arena)));
        return panels;
    };
    let mut first_layer = 0usize;
    for stage in &pipeline.stages {
        let end = first_layer.saturating_add(stage.layers);
        let layers = run.layers.get(first_layer..end).unwrap_or_default();
        if let Some(regions) = Regions::of(&stage.memory) {
            panels.push(Panel::new(format!("Memory of {} on {}", stage.name, stage.board), regions));
        }
        if let Some(arena) = Arena::of(&stage.memory, layers, first_layer) {
            panels.push(Panel::new(format!("The arena of {} over time", stage.name), arena));
        }
        first_layer = end;
    }
    panels
}

/// What takes some of a region.
struct Part {
    name: &'static str,
    bytes: String,
    width: Length,
}

struct Region<'a> {
    name: &'a str,
    use_of_room: String,
    /// What is spare, or lacking.
    fit: String,
    /// How much of the thin bar fits the board, and how much does not.
    width: Length,
    excess: Option<Length>,
    parts: Vec<Part>,
}

impl<'a> Region<'a> {
    fn new(name: &'a str, needed: u64, room: u64, parts: &[(&'static str, u64)]) -> Self {
        let fit = match room.checked_sub(needed) {
            Some(spare) => format!("{}, with {} to spare", share(needed, room), grouped(spare)),
            None => format!("{} too many", counted(needed - room, "byte")),
        };
        let used = parts.iter().filter(|(_, bytes)| *bytes > 0);
        Self {
            name,
            use_of_room: format!("{} of {}", grouped(needed), counted(room, "byte")),
            fit,
            width: Length(needed.min(room), needed.max(room)),
            excess: (needed > room).then(|| Length(needed - room, needed)),
            parts: used
                .map(|&(name, bytes)| Part { name, bytes: grouped(bytes), width: Length(bytes, needed) })
                .collect(),
        }
    }
}

#[derive(Template)]
#[template(path = "memory.html")]
struct Regions<'a> {
    regions: Vec<Region<'a>>,
    no_stack_bound_because: Option<&'a str>,
}

impl<'a> Regions<'a> {
    fn of(memory: &'a Memory) -> Option<Self> {
        if memory.flash_bytes == 0 {
            return None;
        }
        let bytes = |(name, section)| (name, memory.sections[section]);
        let flash = [("code", Section::Text), ("constants", Section::Rodata), ("data", Section::Data)];
        let ram = [
            ("stack", Section::Stack),
            ("data", Section::Data),
            ("bss", Section::Bss),
            ("arguments", Section::Args),
            (memory.heap_name(), Section::Heap),
            ("workspace", Section::Workspace),
        ];
        let mut regions = vec![
            Region::new("Flash", memory.flash_bytes, memory.board_flash_bytes, &flash.map(bytes)),
            Region::new("RAM", memory.sections.ram(), memory.board_ram_bytes, &ram.map(bytes)),
        ];
        for pool in &memory.pools {
            if let (Some(name), Some(room)) = (&pool.region, pool.board_region_bytes) {
                regions.push(Region::new(name, pool.bytes, room, &[("pool", pool.bytes)]));
            }
        }
        Some(Self { regions, no_stack_bound_because: memory.no_stack_bound_because.as_deref() })
    }
}

/// A block, where a plot has it.
struct PlacedBlock {
    role: &'static str,
    title: String,
    label: String,
    left: Length,
    width: Length,
    bottom: Length,
    height: Length,
}

impl PlacedBlock {
    fn new(block: &Block, steps: usize, pool_bytes: u64, first_layer: usize) -> Self {
        let [first, last] = [block.first_step, block.last_step].map(|step| first_layer.saturating_add(step));
        let span = block.last_step.saturating_sub(block.first_step).saturating_add(1);
        let is_named = span >= steps.div_ceil(NAMED_WIDTHS) && block.bytes >= pool_bytes / NAMED_HEIGHTS;
        let label = match block.role {
            role if !is_named || role == Role::Scratch => String::new(),
            // Long names all start alike.
            Role::Activation if block.name.len() > MAX_LABEL_LETTERS => format!("#{first}"),
            _ => one_line(&block.name),
        };
        let size = counted(block.bytes, "byte");
        let offset = grouped(block.offset);
        Self {
            role: role_name(block.role),
            title: format!("{}: {size} at {offset}, layers {first} to {last}", one_line(&block.name)),
            label,
            left: Length(block.first_step as u64, steps as u64),
            width: Length(span as u64, steps as u64),
            bottom: Length(block.offset, pool_bytes),
            height: Length(block.bytes, pool_bytes),
        }
    }
}

fn role_name(role: Role) -> &'static str {
    match role {
        Role::Activation => "activation",
        Role::Scratch => "scratch",
        Role::Input => "input",
        Role::Output => "output",
        Role::State => "state",
    }
}

/// The arena, or one pool.
struct Plot<'a> {
    name: &'a str,
    bytes: String,
    blocks: Vec<PlacedBlock>,
}

#[derive(Template)]
#[template(path = "arena.html")]
struct Arena<'a> {
    plots: Vec<Plot<'a>>,
    /// Its left edge and its width.
    failed_step: Option<(Length, Length)>,
    /// Each one's middle, and its layer's number.
    step_labels: Vec<(Length, usize)>,
    roles: Vec<&'static str>,
    caption: String,
}

impl<'a> Arena<'a> {
    /// `first_layer` is the number that the page gives the first of the layers.
    fn of(memory: &'a Memory, layers: &[Layer], first_layer: usize) -> Option<Self> {
        let timeline = memory.timeline.as_ref()?;
        let pools = memory.pools.iter().map(|pool| (Some(&*pool.name), pool.bytes));
        let pools =
            Vec::from_iter([(None, memory.arena_bytes)].into_iter().chain(pools).filter(|(_, bytes)| *bytes > 0));
        let plots = pools.iter().map(|&(pool, bytes)| {
            let blocks = timeline.blocks.iter().filter(|block| block.pool.as_deref() == pool);
            let blocks = blocks.map(|block| PlacedBlock::new(block, timeline.steps, bytes, first_layer));
            Plot { name: pool.unwrap_or("bytes"), bytes: grouped(bytes), blocks: blocks.collect() }
        });

        let steps = timeline.steps as u64;
        let failed_step = layers.iter().position(|layer| layer.verdict != Verdict::Pass);
        let labelled = (0..timeline.steps).step_by(timeline.steps.div_ceil(MAX_STEP_LABELS).max(1));
        let middle = |step: usize| Length((step as u64).saturating_mul(2) | 1, steps.saturating_mul(2));

        let planned = pools.iter().fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes));
        let bound = match planned.saturating_sub(memory.arena_lower_bound_bytes) {
            0 => "which is its lower bound".into(),
            over => format!("{} above its lower bound", grouped(over)),
        };
        let mut caption =
            format!("Layers run from left to right. The plan takes {}, {bound}.", counted(planned, "byte"));
        if timeline.omitted > 0 {
            caption += &format!(" The picture leaves out {}.", counted(timeline.omitted as u64, "smaller block"));
        }
        Some(Self {
            plots: plots.collect(),
            failed_step: failed_step.map(|step| (Length(step as u64, steps), Length(1, steps))),
            step_labels: labelled.map(|step| (middle(step), first_layer.saturating_add(step))).collect(),
            roles: BTreeSet::from_iter(timeline.blocks.iter().map(|block| block.role))
                .into_iter()
                .map(role_name)
                .collect(),
            caption,
        })
    }
}
