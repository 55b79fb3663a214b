//! Functions that the verifier must refuse, each beside one that it must accept.

use microrig_runtime::DType;

use super::*;
use crate::loops::{Builder, Kernel, Term};

/// Verifies a function of 12 `int8` inputs and 12 `float32` outputs.
fn verified(body: impl FnOnce(&mut Builder, Buffer, Buffer)) -> Result<(), Violation> {
    let mut f = Builder::new(1);
    let input = f.parameter("input", DType::Int8, 12, false);
    let output = f.parameter("output", DType::Float32, 12, true);
    body(&mut f, input, output);
    verify(&f.finish())
}

#[test]
fn an_index_through_a_view_may_reach_each_end_but_not_pass_it() {
    let copy = |shift: i32| {
        verified(|f, input, output| {
            f.repeat("row", 3, |f, row| {
                let line = f.view("line", input, &row * 4);
                f.repeat("i", 4, |f, i| f.store(output, row * 4 + &i, line.at(Expr::Int(3) - i + shift).into_float()));
            });
        })
    };
    assert_eq!(copy(0), Ok(()));
    for (shift, index) in [(1, 12), (-1, -1)] {
        assert_eq!(copy(shift), Err(Violation::OutOfBounds { buffer: "input".into(), index, elements: 12 }));
    }
}

#[test]
fn a_view_or_counter_cannot_be_used_after_its_loop() {
    let view = verified(|f, _, output| {
        let mut escaped = output;
        f.repeat("i", 2, |f, i| escaped = f.view("part", output, i));
        f.store(escaped, 0.into(), 1.0.into());
    });
    assert_eq!(view, Err(Violation::OutOfScope("part".into())));
    let counter = verified(|f, _, output| {
        let mut escaped = Expr::Int(0);
        f.repeat("i", 2, |_, i| escaped = i);
        f.store(output, escaped, 1.0.into());
    });
    assert_eq!(counter, Err(Violation::OutOfScope("i".into())));
}

#[test]
fn a_span_that_a_call_gets_must_lie_in_its_buffer_and_be_writable_if_it_is_written() {
    let read = |count: i32| verified(|f, input, _| f.repeat("i", 3, |f, i| f.call("g", [input.read(i * 4, count)])));
    assert_eq!(read(4), Ok(()));
    assert_eq!(read(5), Err(Violation::OutOfBounds { buffer: "input".into(), index: 12, elements: 12 }));
    let write = verified(|f, input, _| f.when(input.at(0), |f| f.call("g", [input.written(0, 1)])));
    assert_eq!(write, Err(Violation::ReadOnly("input".into())));
}

#[test]
fn inputs_cannot_be_written() {
    assert_eq!(verified(|f, input, _| f.store(input, 0.into(), 1.into())), Err(Violation::ReadOnly("input".into())));
}

#[test]
fn types_must_agree() {
    static HALVE: Kernel = Kernel { name: "halve", parameters: &[Type::Float], result: Type::Float };
    let values: [fn(Buffer) -> Expr; 3] = [|x| x.at(0), |x| Expr::Float(1.0) + x.at(0), |x| HALVE.call([x.at(0)])];
    for value in values {
        assert!(matches!(
            verified(|f, input, output| f.store(output, 0.into(), value(input))),
            Err(Violation::WrongType { .. })
        ));
    }
    let no_arguments = verified(|f, _, output| f.store(output, 0.into(), HALVE.call([])));
    assert_eq!(no_arguments, Err(Violation::WrongArgumentCount { kernel: "halve", given: 0 }));
}

/// Verifies a function for three cores, with 12 outputs.
fn verified_on_cores(body: impl FnOnce(&mut Builder, Buffer)) -> Result<(), Violation> {
    let mut f = Builder::new(3);
    let output = f.parameter("output", DType::Int32, 12, true);
    body(&mut f, output);
    verify(&f.finish())
}

#[test]
fn a_divided_loop_and_a_cores_own_scratch_keep_their_bounds() {
    let past = |buffer: &str, index: usize| {
        Err(Violation::OutOfBounds { buffer: buffer.into(), index: index as i64, elements: index })
    };
    let fill = |count| verified_on_cores(|f, output| f.spread("i", count, |f, i| f.store(output, i, 0.into())));
    assert_eq!((fill(12), fill(13)), (Ok(()), past("output", 12)));
    let by_core = |step: i32| verified_on_cores(|f, output| f.store(output, Expr::Core * step, 0.into()));
    assert_eq!((by_core(5), by_core(6)), (Ok(()), past("output", 12)));
    // The next element is still in the parameter, but is another core's.
    let own = |index: i32| {
        verified_on_cores(|f, _| {
            let (.., own) = f.per_core("own", DType::Int32, 4);
            f.store(own, index.into(), 0.into());
        })
    };
    assert_eq!((own(3), own(4)), (Ok(()), past("own", 4)));
}

#[test]
fn storage_can_be_used_only_through_a_declaration() {
    let direct = verified_on_cores(|f, _| {
        let (storage, ..) = f.per_core("own", DType::Int32, 4);
        f.store(storage, 0.into(), 0.into());
    });
    assert_eq!(direct, Err(Violation::OutOfScope("all_own".into())));
}

#[test]
fn every_core_must_reach_a_barrier_or_an_all_reduce_equally_often() {
    let sum = |f: &mut Builder, group| {
        let var = f.variable("sum", 1.into());
        let terms = vec![Term { var, value: var.into(), identity: 0.into() }];
        f.all_reduce(group, 1.into(), terms, |a, b| vec![&a[0] + &b[0]]);
    };
    let [barrier, all_reduce] = ["a barrier", "an all-reduce"].map(|what| Err(Violation::NotByAllCores(what)));
    assert_eq!(verified_on_cores(|f, _| f.repeat("i", 4, |f, i| f.when(i, Builder::barrier))), Ok(()));
    assert_eq!(verified_on_cores(|f, _| f.spread("i", 4, |f, _| f.barrier())), barrier);
    assert_eq!(verified_on_cores(|f, output| f.when(output.at(0), Builder::barrier)), barrier);
    let on_some = |group| {
        verified_on_cores(|f, _| {
            let is_odd = f.value("is_odd", Expr::Core % 2);
            f.when(is_odd, |f| sum(f, group))
        })
    };
    assert_eq!((on_some(1), on_some(2)), (Ok(()), all_reduce));
    assert!(matches!(verified_on_cores(|f, _| sum(f, 4)), Err(Violation::MalformedAllReduce { .. })));
}
