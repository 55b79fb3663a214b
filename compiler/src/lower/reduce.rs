//! Reductions over some axes.

use microrig_runtime::DType;

use super::Lowering;
use super::fixed_point::{Multiplier, finish, float_rescale};
use super::kernels::{IF_FLOAT_LESS, IF_LESS, WIDEN};
use super::nests::{Nest, signed_strides};
use super::teams::{Member, Rows};
use super::tuned::Fours;
use crate::Technique;
use crate::graph::{Activation, ReduceKind, Rounding, Tensor, limits};
use crate::loops::{Builder, Expr, Part, Term, Type};

/// What no element is beyond, so that any is taken in its place but a NaN.
pub(super) fn furthest(tensor: &Tensor, is_highest: bool) -> Expr {
    if tensor.dtype().is_float() {
        [f32::NEG_INFINITY, f32::INFINITY][usize::from(is_highest)].into()
    } else {
        limits(tensor.dtype())[usize::from(is_highest)].into()
    }
}

/// Gives the body this core's rows: where each starts in the input, where its result goes, and this core's place in it.
fn each_result(
    step: &mut Lowering,
    (technique, rows): (Technique, Rows),
    results: &Nest<2>,
    mut body: impl FnMut(&mut Builder, [Expr; 2], &Member),
) {
    match step.teams(technique, rows) {
        Some(teams) => teams.each_row(&mut step.f, |f, row, member| body(f, results.nth(&row), member)),
        None => results.spread(&mut step.f, &mut |f, at| body(f, at, &Member::alone(rows.length))),
    }
}

pub(super) fn reduce(step: &mut Lowering, kind: ReduceKind, axes: &[usize]) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let only = |reduced: bool| -> Vec<usize> {
        let sizes = source.shape().iter().enumerate();
        sizes.map(|(axis, size)| if axes.contains(&axis) == reduced { *size } else { 1 }).collect()
    };
    let kept = only(false);
    let reduced = only(true);
    let strides = signed_strides(source.shape());
    let rounding = step.graph.rounding();
    let adds = matches!(kind, ReduceKind::Mean | ReduceKind::Sum);
    let count: usize = if kind == ReduceKind::Mean { reduced.iter().product() } else { 1 };
    let results = Nest::new(&kept, [&strides, &signed_strides(&kept)]);
    let terms = Nest::new(&reduced, [&strides]);
    // A team divides the longest of the loops over the terms.
    let sizes = terms.sizes();
    let cost = step.operation_cost();
    let longest = (0..sizes.len()).rev().max_by_key(|depth| sizes[*depth]).unwrap_or(0);
    let rows = Rows {
        count: result.tensor_type.elements(),
        length: sizes[longest],
        element_cost: cost * (sizes.iter().product::<usize>() / sizes[longest]) as u64,
        passes: 1,
        fold_cost: cost,
        adds_floats: adds && source.dtype().is_float(),
    };
    let join = |total: Expr, other: Expr| match kind {
        ReduceKind::Max => total.max(other),
        ReduceKind::Min => total.min(other),
        ReduceKind::Mean | ReduceKind::Sum => total + other,
    };
    // What to store for a total, which for a sum is of elements less their zero point.
    let finished = |total: Expr| {
        let value = match total {
            best if !adds => return best,
            sum if source.dtype().is_float() && count == 1 => sum,
            sum if source.dtype().is_float() => sum / count as f32,
            sum if rounding == Rounding::Float => {
                float_rescale(sum, Type::Int, (source.scale(0) / (result.scale(0) * count as f32)).into())
            }
            sum => divided(Multiplier::between(&[source.scale(0)], result), count).rounded(rounding, sum),
        };
        finish(value, Activation::NONE, result)
    };
    let mut parts: Vec<_> = sizes.iter().copied().map(Part::whole).collect();

    let summed = if adds { reduced.iter().product() } else { 0 };
    if let Some((channels, outer)) = kept.split_last()
        && kind != ReduceKind::Min
        && step.f.cores() == 1
        && Fours::suit(step, *channels, summed)
    {
        Fours::prepare(step);
        let pixels = Nest::new(outer, [&strides, &signed_strides(&kept)]);
        return pixels.spread(&mut step.f, &mut |f, [first, at]| {
            f.repeat("block", channels / 4, |f, block| {
                let fours = Fours::new(f, adds);
                terms.run(f, &parts, &mut |f, [offset]| fours.join(f, input.four_at(&first + &block * 4 + offset)));
                for (lane, total) in fours.lanes().into_iter().enumerate() {
                    f.store(output, &at + &block * 4 + lane, finished(total - summed as i32 * source.zero_point()));
                }
            })
        });
    }

    each_result(step, (Technique::SplitReduce, rows), &results, |f, [first, at], member| {
        let (name, identity, zero_point) = if adds {
            ("sum", Expr::zero(Type::of(source.dtype())), source.zero_point())
        } else {
            ("best", furthest(source, kind == ReduceKind::Min), 0)
        };
        let total = f.variable(name, identity.clone());
        parts[longest] = member.part.clone();
        terms.run(f, &parts, &mut |f, [offset]| {
            f.update(total, |total| join(total, input.at(&first + offset) - zero_point))
        });
        member.join(f, total, identity, join);
        member.once(f, |f| f.store(output, at, finished(total.into())));
    });
}

/// Folds a division into a multiplier, keeping as many of its bits as the shift allows.
fn divided(multiplier: Multiplier, count: usize) -> Multiplier {
    let extra = (count.ilog2() as i32).min(31 + multiplier.shift);
    Multiplier {
        mantissa: ((i64::from(multiplier.mantissa) << extra) / count as i64) as i32,
        shift: multiplier.shift - extra,
    }
}

pub(super) fn arg_max(step: &mut Lowering, axis: usize, smallest: bool, last: bool) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let size = source.shape()[axis];
    let strides = signed_strides(source.shape());
    let if_less = if source.dtype().is_float() { &IF_FLOAT_LESS } else { &IF_LESS };
    // The last of equal elements is the first from the other end.
    let nth = |k: Expr| if last { Expr::from(size - 1) - k } else { k };
    // The best element and its index after one more, which must be strictly better to be taken.
    let join = |[best, found]: [Expr; 2], [x, index]: [Expr; 2]| {
        let [low, high] = if smallest { [x.clone(), best.clone()] } else { [best.clone(), x.clone()] };
        [if smallest { best.min(x) } else { best.max(x) }, if_less.call([low, high, index, found])]
    };
    let count = result.tensor_type.elements();
    let cost = 2 * step.operation_cost();
    let rows = Rows { count, length: size, element_cost: cost, passes: 1, fold_cost: cost, adds_floats: false };
    let results = Nest::new(result.shape(), [&strides, &signed_strides(result.shape())]);
    each_result(step, (Technique::SplitArgMax, rows), &results, |f, [first, at], member| {
        let identity = [furthest(source, smallest), nth(0.into())];
        let best = f.variable("best", identity[0].clone());
        let found = f.variable("found", identity[1].clone());
        f.each("k", &member.part, |f, k| {
            let x = f.value("x", input.at(first + nth(k.clone()) * strides[axis] as i32));
            let [better, index] = join([best.into(), found.into()], [x, nth(k)]);
            f.update(found, |_| index);
            f.update(best, |_| better);
        });
        let terms =
            [best, found].into_iter().zip(identity).map(|(var, identity)| Term { var, value: var.into(), identity });
        let pair = |tuple: &[Expr]| [tuple[0].clone(), tuple[1].clone()];
        member.all_reduce(f, terms.collect(), |so_far, other| join(pair(so_far), pair(other)).into());
        let index = if result.dtype() == DType::Int64 { WIDEN.call([found.into()]) } else { found.into() };
        member.once(f, |f| f.store(output, at, index));
    });
}
