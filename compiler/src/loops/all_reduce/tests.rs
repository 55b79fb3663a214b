//! All-reduce is tested by running what it is lowered to, on real machine code under the race detector.

use microrig_runtime::{Arg, Array, CallError, LoadedModule, Program, Session, TensorType};
use microrig_sim::support::Random;
use microrig_sim::{Board, FaultKind};

use super::*;
use crate::loops::violation::Violation;
use crate::loops::{Kernel, verify};
use crate::{Toolchain, ToolchainOptions, emit};

static IF_LESS: Kernel =
    Kernel { name: "mr_if_fless", parameters: &[Type::Float, Type::Float, Type::Int, Type::Int], result: Type::Int };
static WIDEN: Kernel = Kernel { name: "mr_widen", parameters: &[Type::Int], result: Type::Wide };
static NARROW: Kernel = Kernel { name: "mr_narrow", parameters: &[Type::Wide], result: Type::Int };

/// A function in which each core gives one value in each round, if its flag is set.
#[derive(Clone, Copy, Debug)]
struct Shape {
    cores: usize,
    group: usize,
    rounds: usize,
    /// Whether the sum is an all-reduce of its own, and not one more member of the tuple.
    is_apart: bool,
}

impl Shape {
    /// Each core writes what it gets in each round: the largest value, the first core that had it, and the sum.
    fn function(self) -> Function {
        let mut f = Builder::new(self.cores);
        let count = self.cores * self.rounds;
        let [values, flags] = ["values", "flags"].map(|name| f.parameter(name, DType::Int32, count, false));
        let output = f.parameter("output", DType::Float32, 3 * count, true);
        f.repeat("round", self.rounds, |f, round| {
            let at = f.value("at", round * self.cores + Expr::Core);
            let mut term =
                |name, identity: Expr, value| Term { var: f.variable(name, identity.clone()), value, identity };
            let best = term("best", f32::NEG_INFINITY.into(), values.at(&at).into_float());
            let found = term("found", (-1).into(), Expr::Core);
            let sum = term("sum", WIDEN.call([0.into()]), WIDEN.call([values.at(&at)]));
            let results =
                [best.var.into(), Expr::from(found.var).into_float(), NARROW.call([sum.var.into()]).into_float()];
            let arg_max = |a: &[Expr], b: &[Expr]| {
                vec![a[0].clone().max(&b[0]), IF_LESS.call([a[0].clone(), b[0].clone(), b[1].clone(), a[1].clone()])]
            };
            if self.is_apart {
                f.all_reduce(self.group, flags.at(&at), vec![best, found], arg_max);
                f.all_reduce(self.group, flags.at(&at), vec![sum], |a, b| vec![&a[0] + &b[0]]);
            } else {
                let all = |a: &[Expr], b: &[Expr]| [arg_max(a, b), vec![&a[2] + &b[2]]].concat();
                f.all_reduce(self.group, flags.at(&at), vec![best, found, sum], all);
            }
            for (index, result) in results.into_iter().enumerate() {
                f.store(output, &at * 3 + index, result);
            }
        });
        f.finish()
    }

    fn lowered(self) -> Function {
        let function = self.function();
        verify(&function).unwrap();
        let (lowered, _) = lower_all_reduce(function);
        verify(&lowered).unwrap();
        assert!(!lowered.has_all_reduce());
        lowered
    }

    fn expected(self, values: &[i32], flags: &[i32]) -> Vec<f64> {
        let results = |at: usize| {
            let round = at / self.cores * self.cores;
            let core = at % self.cores;
            let members =
                (0..self.cores).filter(|other| other / self.group == core / self.group && flags[round + other] != 0);
            let value = |core: &usize| values[round + core];
            let found = members.clone().rev().max_by_key(value);
            let best = found.map_or(f64::NEG_INFINITY, |found| value(&found).into());
            [best, found.map_or(-1.0, |found| found as f64), members.map(|core| f64::from(value(&core))).sum()]
        };
        (0..values.len()).flat_map(results).collect()
    }
}

fn board() -> Board {
    Board::named("rv32-cluster").unwrap()
}

/// One program, with the functions `f0`, `f1` and so on.
fn compile(functions: &[Function]) -> Program {
    let folder = tempfile::tempdir().unwrap();
    let mut text = String::new();
    for (name, header) in [emit::KERNELS_HEADER, emit::FUNCTIONS_HEADER, emit::CORES_HEADER] {
        std::fs::write(folder.path().join(name), header).unwrap();
        text += &format!("#include \"{name}\"\n");
    }
    text.extend(functions.iter().enumerate().map(|(index, function)| emit::definition(&format!("f{index}"), function)));
    let path = folder.path().join("reduce.c");
    std::fs::write(&path, text).unwrap();
    let options = ToolchainOptions { flags: vec!["-O1".into()], ..ToolchainOptions::default() };
    Toolchain::new(board().target(), options).link(&[path], &[], "f0").unwrap()
}

fn open(program: &Program, cores: usize, schedule: u64) -> (Session, LoadedModule) {
    let session = Session::builder(&board()).cores(cores as u32).schedule(schedule).open().unwrap();
    let code = session.load(program).unwrap();
    (session, code)
}

fn run(
    (session, code): &(Session, LoadedModule),
    (index, function): (usize, &Function),
    given: [&[i32]; 2],
) -> Result<Vec<f64>, CallError> {
    let tensors = function.parameters.iter().map(|&(buffer, elements)| {
        let info = &function.buffers[buffer.0];
        session.tensor(&info.name, &TensorType::new(info.dtype, &[elements])).unwrap()
    });
    let tensors: Vec<_> = tensors.collect();
    for (tensor, values) in tensors.iter().zip(given) {
        tensor.write(&Array::from_values(DType::Int32, &[values.len()], values.iter().copied()).unwrap()).unwrap();
    }
    let arguments = [Arg::input(&tensors[0]), Arg::input(&tensors[1]), Arg::output(&tensors[2])];
    let arguments: Vec<_> = arguments.into_iter().chain(tensors[3..].iter().cloned().map(Arg::Scratch)).collect();
    code.function(&format!("f{index}"))?.call(&arguments)?;
    Ok(tensors[2].read()?.values().collect())
}

/// Numbers from 0 up to a bound.
fn random(state: &mut Random, count: usize, bound: usize) -> Vec<i32> {
    (0..count).map(|_| state.below(bound) as i32).collect()
}

/// Every core's result is compared, so one that is not broadcast fails. No two groups have the same data, so one that
/// reads another's slots fails. Idle cores meet data that is all negative, so one that is read as 0 fails.
#[test]
fn every_core_gets_its_own_groups_result_on_one_to_eight_cores_and_inside_loops() {
    let shapes = (1..=8).flat_map(|cores| {
        (1..=cores).flat_map(move |group| {
            [1, 3].map(|rounds| Shape { cores, group, rounds, is_apart: (cores + group + rounds) % 3 == 0 })
        })
    });
    let shapes: Vec<_> = shapes.collect();
    let functions: Vec<_> = shapes.iter().map(|shape| shape.lowered()).collect();
    let program = compile(&functions);
    let mut state = Random::new(1);
    let rigs: Vec<_> = (1..=8).map(|cores| open(&program, cores, cores as u64)).collect();
    for (shape, function) in shapes.iter().zip(functions.iter().enumerate()) {
        let count = shape.cores * shape.rounds;
        // Of either sign, all negative, and with many ties.
        for (spread, lowest) in [(2001, -1000), (1000, -1000), (2, -3)] {
            let values: Vec<_> = random(&mut state, count, spread).iter().map(|value| value + lowest).collect();
            for flags in [vec![1; count], random(&mut state, count, 2)] {
                let results = run(&rigs[shape.cores - 1], function, [&values, &flags]).unwrap();
                assert_eq!(results, shape.expected(&values, &flags), "{shape:?} on {values:?} where {flags:?}");
            }
        }
    }
}

/// The function once for each statement of a kind, without that one.
fn without_each(function: &Function, is_of_kind: fn(&Stmt) -> bool) -> Vec<Function> {
    fn remove(body: &mut Vec<Stmt>, is_of_kind: fn(&Stmt) -> bool, countdown: &mut isize) {
        body.retain_mut(|statement| {
            match statement {
                Stmt::For { body, .. } => remove(body, is_of_kind, countdown),
                Stmt::If { bodies, .. } => {
                    for body in bodies {
                        remove(body, is_of_kind, countdown);
                    }
                }
                _ => *countdown -= isize::from(is_of_kind(statement)),
            }
            !is_of_kind(statement) || *countdown != 0
        });
    }
    let without = |mut countdown: isize| {
        let mut copy = function.clone();
        remove(&mut copy.body, is_of_kind, &mut countdown);
        (countdown <= 0).then_some(copy)
    };
    (1..).map_while(without).collect()
}

fn without_each_barrier(shape: Shape) -> Vec<Function> {
    without_each(&shape.lowered(), |statement| matches!(statement, Stmt::Barrier))
}

/// In a loop, one of them is the barrier that keeps a fast core from overwriting a slot that a slow one has yet to read.
#[test]
fn deleting_any_barrier_is_reported_as_a_race_on_the_shared_buffer_under_any_schedule() {
    let mut cases = Vec::new();
    for (cores, group) in [(2, 2), (3, 3), (5, 2), (8, 8)] {
        for (rounds, is_apart, barriers) in [(1, false, 1), (1, true, 2), (3, false, 2), (3, true, 2)] {
            let shape = Shape { cores, group, rounds, is_apart };
            let broken = without_each_barrier(shape);
            assert_eq!(broken.len(), barriers, "{shape:?}");
            cases.extend(broken.into_iter().map(|function| (shape, function)));
        }
    }
    let (shapes, functions): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let program = compile(&functions);
    for (shape, function) in shapes.iter().zip(functions.iter().enumerate()) {
        // With these, a race changes no result, so only the detector can tell.
        let ones = vec![1; shape.cores * shape.rounds];
        for schedule in 0..3 {
            let outcome = run(&open(&program, shape.cores, schedule), function, [&ones, &ones]);
            let Err(CallError::Fault(fault)) = outcome else { panic!("{shape:?} gave {outcome:?}") };
            assert_eq!(fault.kind, FaultKind::DataRace, "{shape:?}: {fault}");
            assert!(fault.buffer.as_ref().is_some_and(|buffer| buffer.starts_with("shared_")), "{fault}");
        }
    }
}

#[test]
fn the_pass_declares_all_that_it_allocates_and_deleting_a_declaration_fails_the_verifier() {
    for (rounds, is_apart) in [(1, false), (3, true)] {
        let (lowered, allocations) = lower_all_reduce(Shape { cores: 3, group: 3, rounds, is_apart }.function());
        let expected =
            [("shared_float", DType::Float32, 3), ("shared_int32", DType::Int32, 3), ("shared_int64", DType::Int64, 3)];
        assert_eq!(allocations, expected);
        let broken = without_each(&lowered, |statement| matches!(statement, Stmt::Declare { .. }));
        let refusals = ["each_best", "each_found", "each_sum"].map(|name| Err(Violation::OutOfScope(name.into())));
        assert_eq!(broken.iter().map(verify).collect::<Vec<_>>(), refusals);

        let mut short = lowered;
        short.parameters[3].1 -= 1;
        assert_eq!(
            verify(&short),
            Err(Violation::OutOfBounds { buffer: "shared_float".into(), index: 2, elements: 2 })
        );
    }
}

#[test]
fn a_group_of_one_core_is_a_plain_store_with_no_buffer_and_no_barrier() {
    for cores in [1, 4] {
        let shape = Shape { cores, group: 1, rounds: 3, is_apart: true };
        assert_eq!(lower_all_reduce(shape.function()).1, []);
        assert!(without_each_barrier(shape).is_empty());
    }
}
