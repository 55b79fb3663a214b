//! A pipeline on the page: each stage's load, and its memory against its own board.

use microrig_runtime::grouped;

use super::{memory, note, panel};
use crate::report::render::markup::{Length, Markup, markup};
use crate::report::render::{figure, milliseconds, timing};
use crate::report::{Pipeline, Run, Verdict};

pub(super) fn table(pipeline: &Pipeline) -> Markup {
    let rows = Markup::from_iter(pipeline.stages.iter().map(|stage| {
        markup!(
            "<tr class=\"{}\"><td class=\"name\">{}<td class=\"faint\">{}<td class=\"n\">{}<td class=\"n\">{}\
             <td class=\"n\">{}<td class=\"n\">{}<td class=\"cost\"><i style=\"width:{}\"></i>\n",
            if stage.verdict == Verdict::Pass { "" } else { "failed" },
            stage.name,
            stage.board,
            grouped(stage.input_bytes),
            figure(stage.instructions),
            milliseconds(stage.milliseconds),
            stage.load.map_or("-".into(), |load| format!("{:.0}%", load * 100.0)),
            Length((stage.load.unwrap_or(0.0) * 1e4) as u64, 10_000),
        )
    }));
    let table = markup!(
        "<div class=\"scroll\"><table><tr><th>Stage<th>Board<th class=\"n\">Bytes in<th class=\"n\">Instructions\
         <th class=\"n\">Est. time<th class=\"n\">Load<th>\n{}</table></div>{}",
        rows,
        Markup::from_iter(timing(pipeline).map(|words| note(&words))),
    );
    panel("Stages", table)
}

pub(super) fn memories(run: &Run, pipeline: &Pipeline) -> Markup {
    let mut start = 0usize;
    Markup::from_iter(pipeline.stages.iter().flat_map(|stage| {
        let layers = run.layers.get(start..start.saturating_add(stage.layers)).unwrap_or_default();
        let whose = format!("{} on {}", stage.name, stage.board);
        let map = memory::map(&stage.memory).map(|map| panel(&format!("Memory of {whose}"), map));
        let arena = memory::timeline(&stage.memory, layers, start);
        start = start.saturating_add(stage.layers);
        map.into_iter().chain(arena.map(|arena| panel(&format!("The arena of {} over time", stage.name), arena)))
    }))
}
