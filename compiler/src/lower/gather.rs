//! Picks parts of a tensor by their indices.

use microrig_runtime::DType;

use super::Lowering;
use super::kernels::{IF_LESS, NARROW};
use crate::loops::Axis;

pub(super) fn gather(step: &mut Lowering, axis: usize) {
    let (source, input) = step.input(0, "input");
    let (list, indices) = step.input(1, "indices");
    let (_, output) = step.output();
    let size = source.shape()[axis];
    let count = list.tensor_type.elements();
    let [outer, run] =
        [&source.shape()[..axis], &source.shape()[axis + 1..]].map(|sizes| sizes.iter().product::<usize>());
    let axes = [("outer", Axis::new(outer, 4)), ("k", Axis::new(count, 16)), ("i", Axis::new(run, 6))];
    let [outers, picks, elements] = step.f.divide_each(axes);
    step.f.each("outer", &outers, |f, outer| {
        f.each("k", &picks, |f, k| {
            let given = if list.dtype() == DType::Int64 { NARROW.call([indices.at(&k)]) } else { indices.at(&k) };
            let given = f.value("given", given.min(size - 1));
            let index = f.value("index", IF_LESS.call([given.clone(), 0.into(), (&given + size).max(0), given]));
            let from = f.view("in", input, (&outer * size + index) * run);
            let to = f.view("out", output, (&outer * count + k) * run);
            f.each("i", &elements, |f, i| f.store(to, i.clone(), from.at(i)));
        });
    });
}
