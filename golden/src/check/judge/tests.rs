//! Every judge sees one wrong element in any tensor that it is given, and the earliest judge speaks.

use microrig_runtime::{Array, DType, TensorType};

use super::*;
use crate::reference::Expected;
use crate::report::ToleranceSource;

const NAMES: [&str; 3] = ["a", "b", "c"];
const ELEMENTS: usize = 4;

/// A tensor, and an element of it.
type Place = (usize, usize);

fn floats(values: impl IntoIterator<Item = f64>) -> Array {
    let values = Vec::from_iter(values);
    Array::from_values(DType::Float32, &[values.len()], values).unwrap()
}

/// Three tensors of ones, with a 2 in one place if it is given.
fn tensors(odd: Option<Place>) -> Vec<Array> {
    let value = |place: Place| if Some(place) == odd { 2.0 } else { 1.0 };
    (0..NAMES.len()).map(|tensor| floats((0..ELEMENTS).map(|element| value((tensor, element))))).collect()
}

fn pairs<T>(expected: impl IntoIterator<Item = T>) -> Vec<Pair<T>> {
    let pair = |((name, expected), actual): ((&str, T), Array)| Pair { name: name.into(), expected, actual };
    NAMES.into_iter().zip(expected).zip(tensors(None)).map(pair).collect()
}

fn yardsticks(values: &[Array]) -> Vec<Yardstick<'_>> {
    let yardstick = |(output, values)| Yardstick {
        output,
        name: NAMES[output],
        values,
        tolerance: Some(vec![0.5; ELEMENTS]),
        source: ToleranceSource::Rounding,
        retraced: None,
    };
    values.iter().enumerate().map(yardstick).collect()
}

/// The finding when the evidence for each of these comparisons is wrong in one place, and all the rest is right.
fn finding(failing: &[Comparison], place: Place, has_state: bool) -> Option<Mismatch> {
    let right = |comparison| tensors(Some(place).filter(|_| failing.contains(&comparison)));
    let written = right(Comparison::Overwritten);
    let output = |(index, actual): (usize, Array)| StepOutput {
        name: NAMES[index].into(),
        actual,
        reference: Some(Expected {
            value: right(Comparison::Step).remove(index),
            tolerance: Some(vec![0.5; ELEMENTS]),
        }),
        guarded: Some(right(Comparison::Placement).remove(index)),
    };
    let step =
        StepEvidence { needed: pairs(&written), outputs: tensors(None).into_iter().enumerate().map(output).collect() };
    let again = pairs(right(Comparison::SecondRun));
    let on_device = DeviceEvidence {
        resets: pairs(right(Comparison::Reset)),
        wrong_step: one_step(&step),
        second_run: if has_state { SecondRun::Stateful(again) } else { SecondRun::Stateless(again) },
        ..DeviceEvidence::default()
    };
    let stepped = Stepped {
        outputs: NAMES.map(String::from).into_iter().zip(right(Comparison::Entry)).collect(),
        floats: Default::default(),
    };
    let reference = right(Comparison::Whole);
    let expected = right(Comparison::Expect);
    device(&on_device).or(outputs(&OutputEvidence {
        actual: &tensors(None),
        whole: yardsticks(&reference),
        stepped: Some(&stepped),
        expect: yardsticks(&expected),
    }))
}

/// The comparisons, as the manual's table lists them.
fn in_the_manuals_order() -> Vec<Comparison> {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/checking.md")).unwrap();
    let names = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let comparisons = Vec::from_iter(names.filter_map(|name| serde_json::from_value(name.into()).ok()));
    assert_eq!(comparisons.len(), 8);
    comparisons
}

#[test]
fn each_judge_finds_one_wrong_element_anywhere() {
    for has_state in [false, true] {
        assert_eq!(finding(&[], (0, 0), has_state), None);
        for comparison in in_the_manuals_order() {
            for (tensor, element) in ndarray::indices((NAMES.len(), ELEMENTS)) {
                let found = finding(&[comparison], (tensor, element), has_state).expect("it is missed");
                assert_eq!(
                    (found.comparison, &*found.tensor, found.index, found.differing),
                    (comparison, NAMES[tensor], vec![element], 1)
                );
            }
        }
    }
}

#[test]
fn of_several_findings_the_first_in_the_manual_is_given() {
    let order = in_the_manuals_order();
    for first in 0..order.len() {
        assert_eq!(finding(&order[first..], (1, 1), true).unwrap().comparison, order[first]);
    }
}

#[test]
fn each_element_has_its_own_bound_and_an_endless_one_allows_nothing() {
    let passes = |expected: f64, actual: f64, bound: f64| {
        is_within(&floats([0.0, expected]), &floats([0.0, actual]), Some(&[1e9, bound]))
    };
    assert!(passes(1.0, 1.25, 0.25) && passes(1.0, 0.75, 0.25));
    assert!(!passes(1.0, 1.25, 0.249) && !passes(1.0, 0.75, 0.249));
    assert!(!passes(1.0, 1.25, f64::INFINITY) && !passes(1.0, 1.25, f64::NAN));
    assert!(passes(f64::NAN, -f64::NAN, 0.0) && passes(0.0, -0.0, 0.0));
    for odd in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(passes(odd, odd, 0.0) && !passes(odd, 1.0, 1e30) && !passes(1.0, odd, 1e30));
    }
    assert!(!passes(f64::INFINITY, f64::NEG_INFINITY, 1e30) && !passes(f64::INFINITY, f64::NAN, 1e30));
}

#[test]
fn integers_too_large_for_a_float_are_still_told_apart() {
    let wide = |value: i64| Array::from_bytes(TensorType::new(DType::Int64, &[1]), value.to_le_bytes().into()).unwrap();
    assert!(!is_within(&wide(1 << 60), &wide((1 << 60) + 1), None));
}

#[test]
fn a_retraced_output_excuses_only_itself() {
    let right = tensors(None);
    let retraced = tensors(Some((0, 0)));
    let judged = |actual: &[Array]| {
        let mut yardsticks = yardsticks(&right);
        yardsticks[0].retraced = Some(retraced[0].clone());
        outputs(&OutputEvidence { actual, whole: yardsticks, stepped: None, expect: Vec::new() })
    };
    assert_eq!(judged(&retraced), None);
    assert_eq!(judged(&tensors(Some((0, 1)))).unwrap().index, [1]);
}
