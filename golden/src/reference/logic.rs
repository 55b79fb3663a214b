//! Comparisons, and choices between two tensors.

use microrig_compiler::graph::{Relation, Tensor};
use ndarray::{ArrayD, ArrayViewD, Zip};

use super::{Computed, Operand};

fn spread<'a, T>(values: &'a ArrayD<T>, output: &Tensor) -> ArrayViewD<'a, T> {
    values.broadcast(output.shape()).expect("the graph checks the shapes")
}

pub(super) fn compare<T: PartialOrd>(a: &ArrayD<T>, b: &ArrayD<T>, relation: Relation, output: &Tensor) -> Computed {
    Computed::exact(Zip::from(spread(a, output)).and(spread(b, output)).map_collect(|a, b| {
        f64::from(match relation {
            Relation::Less => a < b,
            Relation::LessOrEqual => a <= b,
            Relation::Equal => a == b,
        })
    }))
}

pub(super) fn select(inputs: &[Operand], output: &Tensor) -> Computed {
    let [flags, a, b] = [0, 1, 2].map(|position| spread(&inputs[position].values, output));
    Computed::exact(Zip::from(flags).and(a).and(b).map_collect(|flag, a, b| if *flag != 0.0 { *a } else { *b }))
}
