//! The tables of a run's layers and tasks, and of a pipeline's stages.

use askama::Template;
use microrig_sim::support::text::{one_line, shortened};
use microrig_sim::support::{counted, grouped};

use super::{Length, Panel};
use crate::report::render::{chief_layers, cycles_of_layers, figure, milliseconds, share, timing};
use crate::report::{Pipeline, Run, Verdict};

const MAX_LAYERS: usize = 200;
const MAX_NAME_LETTERS: usize = 80;

struct LayerRow<'a> {
    has_failed: bool,
    number: usize,
    name: String,
    title: String,
    op: &'a str,
    instructions: String,
    cycles: String,
    share: String,
    width: Length,
}

#[derive(Template)]
#[template(path = "layers.html")]
struct Layers<'a> {
    rows: Vec<LayerRow<'a>>,
    /// How many layers there are, if not all are shown.
    cut_from: Option<String>,
    has_failed: bool,
}

pub(super) fn layers(run: &Run) -> Option<Panel<'_>> {
    let shown = chief_layers(run, MAX_LAYERS);
    let total = cycles_of_layers(run);
    let most = shown.iter().map(|(_, layer)| layer.cycles.unwrap_or(0)).max()?;
    let rows = shown.iter().map(|&(number, layer)| LayerRow {
        has_failed: layer.verdict != Verdict::Pass,
        number,
        name: shortened(&layer.tensor, MAX_NAME_LETTERS),
        title: one_line(&format!("{}: {}", layer.tensor, layer.tensor_type)),
        op: &layer.op,
        instructions: figure(layer.instructions),
        cycles: figure(layer.cycles),
        share: layer.cycles.map_or("-".into(), |cycles| share(cycles, total).replace("under ", "<")),
        width: Length(layer.cycles.unwrap_or(0), most),
    });
    let table = Layers {
        rows: rows.collect(),
        cut_from: (shown.len() < run.layers.len()).then(|| counted(run.layers.len() as u64, "layer")),
        has_failed: run.layers.last().is_some_and(|layer| layer.verdict != Verdict::Pass),
    };
    Some(Panel::new("Cost by layer", table))
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<div class="scroll"><table><tr><th>Task<th class="n">Peak stack, in bytes<th>
{%- for (name, bytes, width) in rows %}
<tr><td class="name">{{ name }}<td class="n">{{ bytes }}<td class="cost"><i style="width:{{ width }}"></i>
{%- endfor %}
</table></div>"#
)]
struct Tasks {
    rows: Vec<(String, String, Length)>,
}

pub(super) fn tasks(run: &Run) -> Option<Panel<'_>> {
    let most = run.tasks.iter().map(|task| task.stack_peak_bytes).max()?;
    let rows = run.tasks.iter().map(|task| {
        (shortened(&task.name, MAX_NAME_LETTERS), grouped(task.stack_peak_bytes), Length(task.stack_peak_bytes, most))
    });
    Some(Panel::new("Tasks", Tasks { rows: rows.collect() }))
}

struct StageRow<'a> {
    has_failed: bool,
    name: &'a str,
    board: &'a str,
    /// Its bytes in, instructions, time and load.
    figures: [String; 4],
    width: Length,
}

#[derive(Template)]
#[template(path = "stages.html")]
struct Stages<'a> {
    rows: Vec<StageRow<'a>>,
    timing: Option<String>,
}

pub(super) fn stages(pipeline: &Pipeline) -> Panel<'_> {
    let rows = pipeline.stages.iter().map(|stage| StageRow {
        has_failed: stage.verdict != Verdict::Pass,
        name: &stage.name,
        board: &stage.board,
        figures: [
            grouped(stage.input_bytes),
            figure(stage.instructions),
            milliseconds(stage.milliseconds),
            stage.load.map_or("-".into(), |load| format!("{:.0}%", load * 100.0)),
        ],
        width: Length((stage.load.unwrap_or(0.0) * 1e4) as u64, 10_000),
    });
    Panel::new("Stages", Stages { rows: rows.collect(), timing: timing(pipeline) })
}
