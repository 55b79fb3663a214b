//! Division of each row by its length.

use super::Lowering;
use super::fixed_point::{finish, rescaler};
use super::kernels::{INVERSE_ROOT, INVERSE_ROOT_SHIFT, SQRT};
use super::nests::{each_row, last_axis};
use crate::Technique;
use crate::graph::Activation;
use crate::loops::{Expr, Type};

/// An integer result is in 128ths.
const RESULT_BITS: i32 = 7;
/// An integer sum of squares stops here, so that it never overflows.
const MAX_SUM: i32 = i32::MAX - (1 << 16);

pub(super) fn l2_normalize(step: &mut Lowering) {
    let (source, input) = step.input(0, "input");
    let (result, output) = step.output();
    let is_float = source.dtype().is_float();
    let rescale = rescaler(step.graph.rounding(), Type::Int);
    let rows = (Technique::SplitNormalize, last_axis(step, 5, 1));
    each_row(step, rows, [input, output], |f, input, output, member| {
        let centred = |i: &Expr| input.at(i) - source.zero_point();
        let sum = f.variable("sum", Expr::zero(Type::of(source.dtype())));
        f.each("i", &member.part, |f, i| {
            let x = f.value("x", centred(&i));
            f.update(sum, |sum| if is_float { sum + &x * &x } else { (sum + &x * &x).min(MAX_SUM) });
        });
        if is_float {
            member.add_up(f, sum);
            let length = f.value("length", SQRT.call([sum.into()]).max(1e-6));
            return f.each("i", &member.part, |f, i| f.store(output, i.clone(), centred(&i) / length));
        }
        member.add_up_to(f, sum, MAX_SUM);
        let multiplier = f.value("multiplier", INVERSE_ROOT.call([sum.into()]));
        let shift = f.value("shift", INVERSE_ROOT_SHIFT.call([sum.into()]) + RESULT_BITS);
        f.each("i", &member.part, |f, i| {
            f.store(output, i.clone(), finish(rescale.call([centred(&i), multiplier, shift]), Activation::NONE, result))
        });
    });
}
