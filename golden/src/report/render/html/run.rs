//! One run on the page: what went wrong, what it costs, and its layers.

use microrig_runtime::text::shortened;
use microrig_runtime::{counted, grouped};

use super::{evidence, memory, note, panel, pattern, stages, tile};
use crate::report::render::markup::{Length, Markup, markup};
use crate::report::render::{COSTS, chief_layers, costs, cycles_of_layers, figure, share};
use crate::report::{Run, Verdict};

const MAX_LAYERS: usize = 200;
const MAX_NAME_LETTERS: usize = 80;
/// With a name longer than this, the table of layers takes the whole width.
const SHORT_NAME_LETTERS: usize = 20;
const MAX_WARNINGS: usize = 5;

fn tiles(run: &Run) -> Option<Markup> {
    let memory = &run.memory;
    let with_stack = if memory.stack_bytes > 0 { "bytes, with the stack" } else { "bytes" };
    let remarks = [
        if run.fault.is_some() { "before the fault" } else { "exact" }.into(),
        run.milliseconds.map_or(String::new(), |time| format!("{time:.3} ms")),
        if run.pipeline.is_some() { "bytes, in the largest stage" } else { "bytes" }.into(),
        if run.pipeline.is_some() { "bytes, in the largest stage" } else { with_stack }.into(),
    ];
    let known = COSTS.iter().zip(costs(run)).zip(remarks);
    let known = known.filter_map(|((label, cost), remark)| Some(tile(label, &grouped(cost?), &remark)));
    let proof = if memory.stack_is_bound { "bytes, for any input" } else { "bytes, in this run" };
    let stack = (memory.stack_bytes > 0).then(|| tile("Stack", &grouped(memory.stack_bytes), proof));
    let returned = run.returned.map(|value| tile("Returned", &value.to_string(), ""));
    let tiles = Vec::from_iter(known.chain(stack).chain(returned));
    (!tiles.is_empty()).then(|| markup!("<dl>{}</dl>\n", Markup::from_iter(tiles)))
}

fn layers(run: &Run) -> Option<Markup> {
    let (shown, total) = (chief_layers(run, MAX_LAYERS), cycles_of_layers(run));
    let most = shown.iter().map(|(_, layer)| layer.cycles.unwrap_or(0)).max()?;
    let rows = Markup::from_iter(shown.iter().map(|(number, layer)| {
        markup!(
            "<tr class=\"{}\"><td class=\"n faint\">{}<td class=\"name\" title=\"{}: {}\">{}<td class=\"faint\">{}\
             <td class=\"n\">{}<td class=\"n\">{}<td class=\"n\">{}<td class=\"cost\"><i style=\"width:{}\"></i>\n",
            if layer.verdict == Verdict::Pass { "" } else { "failed" },
            number,
            layer.tensor,
            layer.tensor_type,
            shortened(&layer.tensor, MAX_NAME_LETTERS),
            layer.op,
            figure(layer.instructions),
            figure(layer.cycles),
            layer.cycles.map_or("-".into(), |cycles| share(cycles, total).replace("under ", "<")),
            Length(layer.cycles.unwrap_or(0), most),
        )
    }));
    let all = counted(run.layers.len() as u64, "layer");
    let cut = (shown.len() < run.layers.len()).then(|| format!("These are the costliest of {all}."));
    let has_failed = run.layers.last().is_some_and(|layer| layer.verdict != Verdict::Pass);
    let stopped = has_failed.then(|| "The check ended at the layer that failed.".to_string());
    let table = markup!(
        "<div class=\"scroll\"><table><tr><th class=\"n\">#<th>Layer<th>Operator<th class=\"n\">Instructions\
         <th class=\"n\">Est. cycles<th class=\"n\">Share<th>\n{}</table></div>{}",
        rows,
        Markup::from_iter(cut.into_iter().chain(stopped).map(|text| note(&text))),
    );
    Some(panel("Cost by layer", table))
}

fn warnings(run: &Run) -> Option<Markup> {
    let more = run.warnings.len().saturating_sub(MAX_WARNINGS);
    let lines = run.warnings.iter().take(MAX_WARNINGS).map(|warning| warning.message.clone());
    let lines = lines.chain((more > 0).then(|| format!("The JSON report has {more} more like these.")));
    let lines = Markup::from_iter(lines.map(|line| markup!("<p class=\"warning\">{}</p>\n", line)));
    (!run.warnings.is_empty()).then(|| panel("These inputs barely exercise the model", lines))
}

fn notes(run: &Run) -> Option<Markup> {
    let lines = Markup::from_iter(run.notes.iter().map(|note| markup!("<p>{}</p>\n", note.as_str())));
    (!run.notes.is_empty()).then(|| panel("Notes", lines))
}

/// How the figures were made.
fn method(run: &Run) -> Option<Markup> {
    let sanitizer =
        if run.sanitized { "The sanitizer watched this run." } else { "The sanitizer did not watch this run." };
    let cycles = run.cycle_model.as_ref().map(|model| format!(" Cycles are an estimate from {model}."));
    let toolchain = run.toolchain.as_ref().map(|toolchain| format!(" Compiled by {toolchain}"));
    let text = format!("{sanitizer}{}{}", cycles.unwrap_or_default(), toolchain.unwrap_or_default());
    costs(run).iter().any(Option::is_some).then(|| note(&text))
}

pub(super) fn body(run: &Run) -> Markup {
    let column = |panels: Vec<Option<Markup>>| {
        let is_filled = panels.iter().any(Option::is_some);
        is_filled.then(|| markup!("<div class=\"column\">{}</div>", Markup::from_iter(panels.into_iter().flatten())))
    };
    let wrong = run.mismatch.as_ref().and_then(pattern::panel);
    let mut memory = match &run.pipeline {
        Some(pipeline) => vec![Some(stages::memories(run, pipeline))],
        None => vec![
            memory::map(&run.memory).map(|map| panel("Memory against the board", map)),
            memory::timeline(&run.memory, &run.layers, 0).map(|arena| panel("The arena over time", arena)),
        ],
    };
    let is_wide = run.layers.iter().any(|layer| layer.tensor.len() > SHORT_NAME_LETTERS);
    let (beside, below) = if is_wide { (None, layers(run)) } else { (layers(run), None) };
    let mut left = vec![wrong, run.pipeline.as_ref().map(stages::table), beside];
    if left.iter().all(Option::is_none) {
        left.push(memory.remove(0));
    }
    let columns = Markup::from_iter([column(left), column(memory)].into_iter().flatten());
    let columns = (!columns.piece().is_empty())
        .then(|| markup!("<div class=\"columns\">{}</div>\n{}", columns, below.unwrap_or_default()));
    let problems = run.evidence().into_iter().map(|text| evidence(&text));
    let rest = [tiles(run), notes(run), warnings(run), columns, method(run)].into_iter().flatten();
    markup!("<div class=\"body\">{}</div>\n", Markup::from_iter(problems.chain(rest)))
}
