//! `check` can fail: each planted fault is caught, at the right layer.

use microrig_compiler::Sources;
use microrig_compiler::graph::{Activation, Function, GraphBuilder, Op, Quantization};
use microrig_golden::report::{Comparison, Number, Run, Verdict};
use microrig_golden::{Bench, reference, seeded_inputs};
use microrig_runtime::manifest::{Buffer, Storage};
use microrig_runtime::{Array, Module, TensorType};
use microrig_sim::FaultKind;

use crate::support::{append, board, build_changed, build_with, case, edit, layer, sources};

// The steps of `residual-int8` with no fusion: three convolutions, then the sum of the first and the third.
const FIRST_CONV: usize = 0;
const SECOND_CONV: usize = 1;
const THIRD_CONV: usize = 2;
const ADD: usize = 3;

fn check(board_name: &str, sanitize: bool, change: impl FnOnce(&mut Sources)) -> (Module, Run) {
    let (case, board) = (case("residual-int8"), board(board_name));
    let module = build_with(&case.graph, &board, true, change);
    let mut bench = Bench::new(&board);
    bench.sanitize = sanitize;
    let run = bench.check(&case.graph, &module, &case.inputs, &[]).unwrap().run;
    assert_eq!(run.verdict, Verdict::Fail, "nothing was caught");
    (module, run)
}

/// Every layer before this one passed, and it is the last in the table.
#[track_caller]
fn assert_stopped_at(run: &Run, step: usize) {
    let verdicts: Vec<_> = run.layers.iter().map(|layer| layer.verdict).collect();
    assert_eq!(verdicts, [vec![Verdict::Pass; step], vec![Verdict::Fail]].concat());
}

#[test]
fn one_wrong_weight_is_caught_at_its_layer_with_the_element_and_both_values() {
    let (module, run) = check("cortex-m4", true, |sources| {
        let weights = &sources.manifest.buffers[sources.manifest.steps[SECOND_CONV].inputs[1]];
        let (_, value) = sources
            .constants
            .iter_mut()
            .find(|(symbol, _)| weights.storage == Storage::Constant(symbol.clone()))
            .unwrap();
        let mut bytes = value.bytes().to_vec();
        *bytes.last_mut().unwrap() ^= 0x40;
        *value = Array::from_bytes(value.tensor_type().clone(), bytes).unwrap().into();
    });
    assert_stopped_at(&run, SECOND_CONV);
    let mismatch = run.mismatch.unwrap();
    assert_eq!((mismatch.comparison, &mismatch.tensor), (Comparison::Step, &layer(&module, SECOND_CONV)));

    let (case, mut right) = (case("residual-int8"), None);
    reference::run_with(&case.graph, &case.inputs, |node, result| {
        right = right.take().or((case.graph[node.output].name == mismatch.tensor).then(|| result.value.clone()));
    })
    .unwrap();
    let right = right.unwrap();
    let position = mismatch.index.iter().zip(right.shape()).fold(0, |position, (index, size)| position * size + index);
    assert_eq!(mismatch.expected, Number::at(&right, position));
    assert_ne!(mismatch.expected, mismatch.actual);
    // The last weight belongs to the last channel.
    assert_eq!(mismatch.index[3], right.shape()[3] - 1);
}

#[test]
fn a_wrong_rounding_is_caught_though_it_is_one_step() {
    let (module, run) = check("rv32imc", true, |sources| {
        edit(
            sources,
            "tuned.h",
            "return estimate >> fractional_bits;",
            "return (estimate - (1 << (fractional_bits - 1))) >> fractional_bits;",
        );
    });
    assert_stopped_at(&run, FIRST_CONV);
    let mismatch = run.mismatch.unwrap();
    let (Number::Integer(expected), Number::Integer(actual)) = (mismatch.expected, mismatch.actual) else { panic!() };
    assert_eq!((mismatch.tensor, expected - actual), (layer(&module, FIRST_CONV), 1));
}

/// Moves one step's output onto another's, in the entry function and, if `admitted`, in the manifest.
fn overlap(sources: &mut Sources, moved: usize, onto: usize, admitted: bool) {
    let [moved, onto] = [moved, onto].map(|step| sources.manifest.steps[step].outputs[0]);
    let [Storage::Arena(from), Storage::Arena(to)] =
        [moved, onto].map(|buffer| sources.manifest.buffers[buffer].storage.clone())
    else {
        panic!()
    };
    let function = sources.manifest.steps[THIRD_CONV].function.clone().unwrap();
    let entry = sources.files.get_mut("model.c").unwrap();
    let (before, after) = entry.split_once(&function).unwrap();
    *entry = format!("{before}{function}{}", after.replacen(&format!("bytes + {from})"), &format!("bytes + {to})"), 2));
    if admitted {
        sources.manifest.buffers[moved].storage = Storage::Arena(to);
    }
}

#[test]
fn a_plan_that_overwrites_a_live_skip_tensor_names_the_tensor_and_the_layer() {
    for sanitize in [true, false] {
        let (module, run) = check("cortex-m4", sanitize, |sources| overlap(sources, THIRD_CONV, FIRST_CONV, true));
        assert_stopped_at(&run, THIRD_CONV);
        let mismatch = run.mismatch.unwrap();
        assert_eq!((mismatch.comparison, mismatch.tensor), (Comparison::Overwritten, layer(&module, FIRST_CONV)));
        assert_eq!(mismatch.layer, Some(layer(&module, THIRD_CONV)));
    }
}

#[test]
fn an_entry_function_that_strays_from_its_manifest_is_caught_though_every_step_is_right() {
    let (_, run) = check("cortex-m4", true, |sources| overlap(sources, THIRD_CONV, FIRST_CONV, false));
    assert!(run.layers.iter().all(|layer| layer.verdict == Verdict::Pass));
    assert_eq!(run.mismatch.unwrap().comparison, Comparison::Whole);
}

#[test]
fn a_store_into_rodata_is_a_fault_at_its_layer_and_line() {
    for (board, sanitize) in [("cortex-m4", true), ("cortex-m4", false), ("rv32imc", false)] {
        let mut line = 0;
        let (module, run) =
            check(board, sanitize, |sources| line = append(sources, THIRD_CONV, "*(volatile int8_t *)weights = 0;"));
        assert_stopped_at(&run, THIRD_CONV);
        let (fault, manifest) = (run.fault.unwrap(), module.manifest());
        assert_eq!((fault.kind, fault.layer), (FaultKind::ReadOnlyWrite, Some(layer(&module, THIRD_CONV))));
        assert_eq!(fault.buffer.as_ref(), Some(&manifest.buffers[manifest.steps[THIRD_CONV].inputs[1]].name));
        assert_eq!(fault.source, Some(format!("model_steps.c:{line}")));
        assert_eq!(fault.source_text.as_deref(), Some("*(volatile int8_t *)weights = 0;"));
    }
}

#[test]
fn one_byte_past_either_end_of_any_buffer_of_any_step_is_caught_with_its_layer_and_buffer() {
    let case = case("residual-int8");
    let builds = ["cortex-m4", "rv32imc"].map(|name| (name, sources(&case.graph, &board(name), true)));
    let mut planted = 0;
    for index in 0..builds[0].1.manifest.steps.len() {
        let (board, clean) = &builds[index % 2];
        let step = &clean.manifest.steps[index];
        let Some(function) = &step.function else { continue };
        let prototype = clean.files["model_steps.h"].lines().find(|line| line.contains(function.as_str())).unwrap();
        let parameters: Vec<_> =
            prototype.split('*').skip(1).map(|rest| rest.split([',', ')']).next().unwrap()).collect();
        let buffers: Vec<_> =
            step.inputs.iter().chain(&step.outputs).map(|buffer| &clean.manifest.buffers[*buffer]).collect();
        // The first input, the last (often a table), and the output; each end in turn.
        for position in [0, buffers.len() - 2, buffers.len() - 1] {
            planted += 1;
            let (buffer, is_output) = (buffers[position], position == buffers.len() - 1);
            let (offset, words) = if planted % 2 == 0 {
                (-1, "1 byte before the start")
            } else {
                (buffer.tensor_type.bytes() as i64, "1 byte past the end")
            };
            let place = format!("((volatile int8_t *){})[{offset}]", parameters[position]);
            let statement = if is_output { format!("{place} = 0;") } else { format!("(void){place};") };
            let (module, run) = check(board, true, |sources| _ = append(sources, index, &statement));
            let fault = run.fault.unwrap();
            assert_eq!(
                fault.kind,
                if is_output { FaultKind::OutOfBoundsWrite } else { FaultKind::OutOfBoundsRead },
                "{statement}"
            );
            assert_eq!(
                (fault.layer, fault.buffer),
                (Some(layer(&module, index)), Some(buffer.name.clone())),
                "{statement}"
            );
            assert!(fault.message.contains(words), "{}", fault.message);
        }
    }
    assert!(planted >= 21);
}

#[test]
fn a_step_may_not_write_to_its_input_even_the_same_value() {
    let (module, run) =
        check("cortex-m4", true, |sources| _ = append(sources, ADD, "((volatile int8_t *)a)[3] = a[3];"));
    let fault = run.fault.unwrap();
    assert_eq!((fault.kind, fault.layer), (FaultKind::ReadOnlyWrite, Some(layer(&module, ADD))));
}

#[test]
fn an_output_that_is_left_unwritten_or_built_on_unwritten_memory_is_a_fault() {
    let changes: [fn(&mut Sources); 2] = [
        |sources| edit(sources, "_steps.c", "int32_t tile = 0;", "int32_t tile = 1;"),
        |sources| {
            _ = append(sources, FIRST_CONV, "{ volatile int8_t local[8]; output[5] = (int8_t)(output[5] ^ local[2]); }")
        },
    ];
    for change in changes {
        let (module, run) = check("cortex-m4", true, change);
        let (fault, name) = (run.fault.unwrap(), Some(layer(&module, FIRST_CONV)));
        assert_eq!((fault.kind, &fault.layer, &fault.buffer), (FaultKind::UninitializedOutput, &name, &name));
    }
}

#[test]
fn a_step_that_never_ends_meets_a_limit_scaled_to_the_model() {
    let (module, run) =
        check("cortex-m4", false, |sources| _ = append(sources, ADD, "for (;;) { __asm__ volatile(\"\"); }"));
    let fault = run.fault.unwrap();
    assert_eq!((fault.kind, fault.layer), (FaultKind::InstructionLimit, Some(layer(&module, ADD))));
    assert!(module.manifest().max_instructions() < 1_000_000_000);
}

#[test]
fn a_fault_in_a_plain_run_names_its_layer_from_the_backtrace() {
    let (case, board) = (case("residual-int8"), board("rv32imc"));
    let module =
        build_with(&case.graph, &board, true, |sources| _ = append(sources, ADD, "*(volatile int8_t *)16 = 0;"));
    let fault = Bench::new(&board).run(&module, &case.inputs).unwrap().run.fault.unwrap();
    assert_eq!((fault.kind, fault.layer), (FaultKind::UnmappedAccess, Some(layer(&module, ADD))));
}

/// One `int8` rectifier of 37 elements, whose step has this body and a scratch buffer of 37 bytes.
fn check_rectifier(is_in_place: bool, body: &str) -> Run {
    let (mut graph, scale) = (GraphBuilder::new("model"), || Some(Quantization::per_tensor(1.0, 0)));
    let tensor_type: TensorType = "int8[37]".parse().unwrap();
    let x = graph.input("x", tensor_type.clone(), scale()).unwrap();
    let y = graph.node("y", Op::Map(Function::Clamp(Activation::RELU)), &[x], scale()).unwrap();
    let (graph, board, output) = (graph.finish(&[y]).unwrap(), board("cortex-m4"), if is_in_place { 0 } else { 74 });
    let module = build_changed(&graph, &board, |sources| {
        let manifest = &mut sources.manifest;
        manifest.buffers[0].storage = Storage::Arena(0);
        (manifest.buffers[1].storage, manifest.buffers[1].alias_of) =
            (Storage::Arena(output), is_in_place.then_some(0));
        manifest.buffers.push(Buffer::new("scratch", tensor_type.clone(), Storage::Arena(37)));
        (manifest.steps[0].scratch, manifest.arena_bytes) = (vec![2], 111);
        let step = "void model_step0_relu(const signed char *x, signed char *y, volatile signed char *scratch)";
        sources.files.insert("model_steps.c".into(), format!("{step} {{ for (int i = 0; i < 37; i++) {{ {body} }} }}"));
        sources.files.insert(
            "model.c".into(),
            format!("{step}; void model_run(signed char *a) {{ model_step0_relu(a, a + {output}, a + 37); }}"),
        );
    });
    Bench::new(&board).check(&graph, &module, &seeded_inputs(&[tensor_type], 0), &[]).unwrap().run
}

#[test]
fn a_step_that_the_plan_runs_in_place_may_write_its_input() {
    let body = "if (x[i] < 0) ((signed char *)x)[i] = 0; y[i] = x[i];";
    assert_eq!(check_rectifier(true, body).verdict, Verdict::Pass);
    assert_eq!(check_rectifier(false, body).fault.unwrap().kind, FaultKind::ReadOnlyWrite);
}

#[test]
fn scratch_that_is_packed_between_tensors_has_bounds_of_its_own_and_starts_unwritten() {
    let through =
        |at: &str| check_rectifier(false, &format!("scratch[{at}] = x[i]; y[i] = scratch[{at}] < 0 ? 0 : x[i];"));
    assert_eq!(through("i").verdict, Verdict::Pass);
    for at in ["i + 1", "i - 1"] {
        let fault = through(at).fault.unwrap();
        assert_eq!((fault.kind, fault.buffer.as_deref()), (FaultKind::OutOfBoundsWrite, Some("scratch")));
    }
    let stale = check_rectifier(false, "y[i] = scratch[i] < 0 || x[i] < 0 ? 0 : x[i];");
    assert_eq!(stale.fault.unwrap().kind, FaultKind::UninitializedOutput);
}

#[test]
fn a_step_whose_use_of_unwritten_memory_would_cancel_in_a_uniform_fill_is_caught() {
    let statement = "{ volatile int8_t unwritten[2]; output[0] += unwritten[0] - unwritten[1]; }";
    let (_, run) = check("cortex-m4", true, |sources| _ = append(sources, THIRD_CONV, statement));
    assert_stopped_at(&run, THIRD_CONV);
    assert_eq!(run.fault.unwrap().kind, FaultKind::UninitializedOutput);
}

#[test]
fn an_entry_function_that_works_only_once_is_caught() {
    for sanitize in [true, false] {
        let (_, run) = check("cortex-m4", sanitize, |sources| {
            let first = sources.manifest.steps[FIRST_CONV].function.clone().unwrap() + "(";
            edit(sources, "model.c", &first, &format!("static int runs; if (runs++) return; {first}"));
        });
        assert_eq!(run.mismatch.unwrap().comparison, Comparison::SecondRun);
    }
}
