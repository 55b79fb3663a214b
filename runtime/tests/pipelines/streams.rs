//! Items come out complete and in order, and nobody waits for ever.

use std::panic::{AssertUnwindSafe, catch_unwind};

use microrig_runtime::pipeline::{Pipeline, Stream, StreamError};
use microrig_runtime::{Array, DType};
use microrig_sim::Board;

use crate::stages::{SPINS, board, module, module_on, number, three_stages, wired, y};
use crate::support::assert_refused;

fn drained(stream: &mut Stream) -> Vec<i32> {
    stream.drain().map(|item| y(&item.unwrap())).collect()
}

#[test]
fn an_input_that_fans_out_reaches_every_stage_and_each_item_keeps_its_own_outputs() {
    let mut pipeline = wired(&["divide", "accumulate"], &[("input.x", "divide.input.x")]);
    let other = Board::named("rv32imc").unwrap();
    pipeline.add_stage("twice", &module_on("rv32imc", "twice", |_| {}), &other).unwrap();
    pipeline.add_output("ones").unwrap().add_output("total").unwrap().add_output("again").unwrap();
    for (from, to) in [
        ("input.x", "twice.input.x"),
        ("twice.output.y", "output.y"),
        ("divide.output.ones", "output.ones"),
        ("divide.output.ones", "output.again"),
        ("divide.output.tens", "accumulate.input.x"),
        ("accumulate.output.y", "output.total"),
    ] {
        pipeline.connect(from, to).unwrap();
    }
    // Each stream starts its stages afresh.
    for _ in 0..2 {
        let mut stream = pipeline.start().unwrap();
        assert_eq!([12, 34, 56].map(|x| stream.push(&[("x", &number(x))]).unwrap()), [0, 1, 2]);
        let items: Vec<_> = stream.drain().map(Result::unwrap).collect();
        let values =
            items.iter().map(|item| Vec::from_iter(item.outputs.iter().map(|(_, value)| value.value(0) as i32)));
        assert_eq!(Vec::from_iter(values), [[24, 2, 1, 2], [68, 4, 4, 4], [112, 6, 9, 6]]);
        assert_eq!(Vec::from_iter(items.iter().map(|item| item.number)), [0, 1, 2]);
        assert!(items[0].counts.len() == 3 && items[0].counts.iter().all(|counts| counts.unwrap().instructions > 0));
    }
}

#[test]
fn one_thread_that_pushes_more_than_fits_is_told_so_and_loses_nothing() {
    for capacity in [1, 2, 8] {
        let (mut stream, mut results) = (three_stages().set_capacity(capacity).unwrap().start().unwrap(), Vec::new());
        for x in 0..30 {
            if x >= capacity as i32 {
                assert!(matches!(stream.push(&[("x", &number(x))]), Err(StreamError::Full)));
                results.push(y(&stream.read().unwrap().unwrap()));
            }
            assert_eq!(stream.push(&[("x", &number(x))]).unwrap(), x as u64);
        }
        results.extend(drained(&mut stream));
        assert_eq!(results, Vec::from_iter(2..32));
        assert!(stream.read().unwrap().is_none() && stream.try_read().unwrap().is_none());
    }
}

#[test]
fn a_read_that_does_not_block_gives_an_item_only_when_it_is_finished() {
    let mut stream = three_stages().start().unwrap();
    for x in [5, SPINS] {
        stream.push(&[("x", &number(x))]).unwrap();
    }
    let first = std::iter::repeat_with(|| stream.try_read().unwrap()).flatten().next().unwrap();
    assert_eq!((y(&first), stream.try_read().unwrap()), (7, None));
}

#[test]
fn parameters_change_between_one_item_and_the_next() {
    let mut pipeline = wired(&["dawdle", "subtract"], &[("input.x", "dawdle.input.x")]);
    pipeline.add_stage("last", &module("subtract"), &board()).unwrap().add_parameters("cut", &["p", "q"]).unwrap();
    for (from, to) in [
        ("dawdle.output.y", "subtract.input.a"),
        ("parameter.cut.p", "subtract.input.b"),
        ("subtract.output.y", "last.input.a"),
        ("parameter.cut.q", "last.input.b"),
        ("last.output.y", "output.y"),
    ] {
        pipeline.connect(from, to).unwrap();
    }
    let (mut stream, [one, ten, x]) = (pipeline.start().unwrap(), [1, 10, 100].map(number));
    assert_refused(stream.push(&[("x", &x)]), &["set parameter group `cut`"]);
    stream.set_parameters("cut", &[("q", &one), ("p", &one)]).unwrap();
    stream.push(&[("x", &x)]).unwrap();
    assert_refused(stream.set_parameters("cat", &[("p", &ten)]), &["no parameter group `cat`; it has `cut`"]);
    assert_refused(stream.set_parameters("cut", &[("p", &ten)]), &["parameter `q` has no value"]);
    stream.push(&[("x", &x)]).unwrap();
    stream.set_parameters("cut", &[("p", &ten), ("q", &ten)]).unwrap();
    assert_refused(stream.push_in_order(std::slice::from_ref(&x)), &["takes `x` as int32[1], `p` as"]);
    stream.push_in_order(&[x.clone(), one, ten]).unwrap();
    stream.push(&[("x", &x)]).unwrap();
    assert_eq!(drained(&mut stream), [98, 98, 89, 80]);
}

#[test]
fn a_wrong_item_is_refused_and_takes_no_number() {
    let (mut stream, x) = (three_stages().start().unwrap(), number(1));
    let float = Array::from_values(DType::Float32, &[1], [1]).unwrap();
    assert_refused(stream.push(&[("z", &x)]), &["no input `z`; it has `x`"]);
    assert_refused(stream.push(&[]), &["input `x` has no value"]);
    assert_refused(stream.push(&[("x", &x), ("x", &x)]), &["given twice"]);
    assert_refused(stream.push(&[("x", &float)]), &["is int32[1], but its value is float32[1]"]);
    assert_eq!((stream.push(&[("x", &x)]).unwrap(), drained(&mut stream)), (0, vec![3]));
}

fn narrow() -> Stream {
    Pipeline::set_capacity(&mut three_stages(), 2).unwrap().start().unwrap()
}

#[test]
fn a_writer_stops_waiting_when_its_reader_returns() {
    let mut stream = narrow();
    let (refusal, read) = stream.write_and_read(
        |writer| (0..).find_map(|x| writer.push(&[("x", &number(x))]).err()),
        |reader| [(); 3].map(|()| y(&reader.read().unwrap().unwrap())),
    );
    assert!(matches!(refusal, Some(StreamError::Full)));
    assert_eq!((read, drained(&mut stream)), ([2, 3, 4], vec![5, 6]));
}

#[test]
fn a_panic_on_either_side_frees_the_other() {
    let mut stream = narrow();
    let lost_writer = AssertUnwindSafe(|| stream.write_and_read(|_| panic!("gone"), |reader| reader.read().is_ok()));
    assert!(catch_unwind::<_, ((), bool)>(lost_writer).is_err());
    let lost_reader = AssertUnwindSafe(|| {
        stream.write_and_read(|writer| while writer.push(&[("x", &number(1))]).is_ok() {}, |_| panic!("gone"))
    });
    assert!(catch_unwind::<_, ((), ())>(lost_reader).is_err());
    assert_eq!(drained(&mut stream), [3, 3]);
}
