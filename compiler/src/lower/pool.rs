//! Average and max pooling.

use super::Lowering;
use super::fixed_point::clamp;
use super::kernels::{DIVIDE_ROUNDING, ROUND_EVEN};
use super::nests::Geometry;
use super::reduce::furthest;
use super::teams::Rows;
use super::tuned::{Fours, VectorPool};
use crate::Technique;
use crate::graph::{Activation, PoolKind, Rounding, Window};
use crate::loops::{Axis, Expr, Type};

pub(super) fn pool(step: &mut Lowering, kind: PoolKind, size: [usize; 2], window: &Window, activation: Activation) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let geometry = Geometry::new(source.shape(), result.shape(), size, *window);
    let value_type = Type::of(result.dtype());
    let [batch, height, width, channels] = geometry.input;
    let keeps_scale = step.graph.rounding() != Rounding::Float && source.is_stored_like(result);
    let join = |so_far: Expr, cell: Expr| if kind == PoolKind::Max { so_far.max(cell) } else { so_far + cell };
    let finished = |so_far: Expr, cells: Expr| {
        let value = match (kind, value_type) {
            (PoolKind::Max, _) => so_far,
            (PoolKind::Average, Type::Float) => so_far / cells.into_float(),
            _ if keeps_scale => DIVIDE_ROUNDING.call([so_far, cells]),
            _ => {
                let sum = (so_far - &cells * source.zero_point()).into_float();
                ROUND_EVEN.call([sum * (source.scale(0) / result.scale(0)) / cells.into_float()]) + result.zero_point()
            }
        };
        clamp(value, activation, result)
    };

    let cost = step.operation_cost();
    let adds_floats = kind == PoolKind::Average && value_type == Type::Float;
    let rows = Rows {
        count: batch * channels,
        length: height * width,
        element_cost: cost,
        passes: 1,
        fold_cost: cost,
        adds_floats,
    };
    let is_global = size == [height, width] && window.padding == [[0; 2]; 2];
    if is_global && let Some(teams) = step.teams(Technique::SplitPool, rows) {
        let identity = if kind == PoolKind::Max { furthest(source, false) } else { Expr::zero(value_type) };
        return teams.each_row(&mut step.f, |f, row, member| {
            let cells = f.view("cells", input, &row / channels * (rows.length * channels) + &row % channels);
            let so_far = f.variable(if kind == PoolKind::Max { "largest" } else { "sum" }, identity.clone());
            f.each("cell", &member.part, |f, cell| f.update(so_far, |so_far| join(so_far, cells.at(cell * channels))));
            member.join(f, so_far, identity, join);
            member.once(f, |f| f.store(output, row, finished(so_far.into(), rows.length.into())));
        });
    }

    if let Some(pool) = VectorPool::new(step, &geometry, kind, activation) {
        return pool.lower(step, [input, output], finished);
    }

    let most_cells = size[0].min(height) * size[1].min(width);
    let adds = kind == PoolKind::Average;
    if Fours::suit(step, channels, if adds { most_cells } else { 0 }) {
        Fours::prepare(step);
        let inner = [("block", Axis::new(channels / 4, cost * (most_cells + 8) as u64))];
        return geometry.each_pixel(&mut step.f, &inner, |f, n, pixel, taps, parts| {
            let [down, across] = &taps;
            f.each("block", &parts[0], |f, block| {
                let fours = Fours::new(f, adds);
                f.range("row", down.first.clone(), down.end.clone(), |f, row| {
                    f.range("column", across.first.clone(), across.end.clone(), |f, column| {
                        fours.join(f, input.four_at(geometry.position(&n, &taps, &row, &column) + &block * 4));
                    });
                });
                let cells = (&down.end - &down.first) * (&across.end - &across.first);
                for (lane, so_far) in fours.lanes().into_iter().enumerate() {
                    f.store(output, &pixel + &block * 4 + lane, finished(so_far, cells.clone()));
                }
            });
        });
    }

    let inner = [("channel", Axis::new(channels, cost * (most_cells + 2) as u64))];
    geometry.each_pixel(&mut step.f, &inner, |f, n, pixel, taps, parts| {
        let [down, across] = &taps;
        f.each("channel", &parts[0], |f, channel| {
            let cell = |row: &Expr, column: &Expr| input.at(geometry.position(&n, &taps, row, column) + &channel);
            let so_far = match kind {
                PoolKind::Average => f.variable("sum", Expr::zero(value_type)),
                // No cell is larger than a NaN, so to start from one would keep it.
                PoolKind::Max if value_type == Type::Float => f.variable("largest", f32::NEG_INFINITY.into()),
                PoolKind::Max => f.variable("largest", cell(&down.first, &across.first)),
            };
            f.range("row", down.first.clone(), down.end.clone(), |f, row| {
                f.range("column", across.first.clone(), across.end.clone(), |f, column| {
                    f.update(so_far, |so_far| join(so_far, cell(&row, &column)));
                });
            });
            let cells = (&down.end - &down.first) * (&across.end - &across.first);
            f.store(output, pixel + channel, finished(so_far.into(), cells));
        });
    });
}
