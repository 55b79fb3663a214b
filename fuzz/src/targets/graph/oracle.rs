//! Compiles graphs together, and checks each against the reference.

use microrig_compiler::graph::{Graph, GraphBuilder};
use microrig_compiler::{Error as CompileError, Sources};
use microrig_runtime::{Array, DType, Error as RuntimeError, Module, TensorType};
use microrig_sim::FaultKind;

use super::GraphCase;
use super::configuration::{CLANG, Configuration};
use crate::support::simulators;
use crate::support::verdict::judge;
use crate::{Error, Failure, Obstacle, Outcome};

/// Generated code must draw none of these.
const WARNINGS: &[&str] = &[
    "-Werror",
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wshadow",
    "-Wconversion",
    "-Wdouble-promotion",
    "-Wcast-qual",
    "-Wcast-align",
    "-Wmissing-prototypes",
    "-Wundef",
];
/// The name of a graph that is built alone, as in a finding's C.
pub(super) const NAME: &str = "graph";

#[derive(Default)]
struct Checked {
    outcome: Outcome,
    has_faulted: bool,
}

/// Runs some cases that share a configuration.
pub(super) fn run(cases: &[GraphCase]) -> Result<Vec<Outcome>, Error> {
    if let [case] = cases {
        return Ok(vec![alone(case)?]);
    }
    let outcomes = match build_and_check(cases) {
        Ok(outcomes) => outcomes,
        // One graph that is refused takes the others with it.
        Err(error) if refusal(&error).is_some() => {
            let (front, back) = cases.split_at(cases.len() / 2);
            return Ok([run(front)?, run(back)?].concat());
        }
        Err(error) => return Err(setback(error)),
    };
    // A fault's addresses and lines must be those of the case alone, which is how it will be replayed.
    let confirm = |(case, Checked { outcome, has_faulted }): (&GraphCase, Checked)| {
        if has_faulted && outcome.failure.is_some() {
            alone(case).map(|again| if again.failure.is_some() { again } else { outcome })
        } else if outcome.failure.is_none() && !outcome.reached_oracle {
            alone(case)
        } else {
            Ok(outcome)
        }
    };
    cases.iter().zip(outcomes).map(confirm).collect()
}

fn alone(case: &GraphCase) -> Result<Outcome, Error> {
    let error = match build_and_check(std::slice::from_ref(case)) {
        Ok(mut outcomes) => return Ok(outcomes.remove(0).outcome),
        Err(error) => error,
    };
    let Some(signature) = refusal(&error) else { return Err(setback(error)) };
    if matches!(error, CompileError::Compilation { .. }) {
        check_toolchain(&case.configuration)?;
    }
    Ok(Outcome {
        digest: signature.clone(),
        coverage: case.configuration.coverage().collect(),
        failure: Some(Failure::new(signature, error.to_string())),
        ..Outcome::default()
    })
}

/// Fails if the compiler refuses even a model with no layers: then its flags are at fault, and not a graph.
fn check_toolchain(configuration: &Configuration) -> Result<(), CompileError> {
    let mut builder = GraphBuilder::new("empty");
    let input = builder.input("x", TensorType::new(DType::Float32, &[1]), None)?;
    let sources = configuration.generate(&builder.finish(&[input])?)?;
    configuration.toolchain(&[]).build_together(&[sources]).map(drop)
}

fn build_and_check(cases: &[GraphCase]) -> Result<Vec<Checked>, CompileError> {
    let configuration = &cases[0].configuration;
    let is_alone = cases.len() == 1;
    let name = |index: usize| if is_alone { NAME.into() } else { format!("{NAME}{index}") };
    let graphs = cases.iter().enumerate().map(|(index, case)| case.model.build(&name(index)));
    let graphs: Vec<_> = graphs.collect::<Result<_, _>>()?;
    let sources = graphs.iter().map(|(graph, _)| configuration.generate(graph).map_err(as_bug));
    let sources: Vec<Sources> = sources.collect::<Result<_, _>>()?;
    // Debug information changes no code, and only a fault needs it.
    let flags = [WARNINGS, if is_alone { &[] } else { &["-g0"] }].concat();
    let modules = configuration.toolchain(&flags).build_together(&sources).map_err(as_bug)?;
    let check = |(((graph, inputs), module), sources): ((&(Graph, Vec<Array>), _), &Sources)| {
        let mut checked = check(configuration, graph, module, inputs)?;
        if checked.outcome.reached_oracle {
            let techniques = sources.techniques.iter().map(|technique| format!("technique:{}", technique.name()));
            checked.outcome.coverage.extend(techniques);
        }
        Ok(checked)
    };
    graphs.iter().zip(&modules).zip(&sources).map(check).collect()
}

/// A graph that is valid must pass every later stage, and its code must link.
fn as_bug(error: CompileError) -> CompileError {
    match error {
        CompileError::InvalidGraph(problem) => CompileError::Bug(problem),
        CompileError::Runtime(error @ (RuntimeError::Undefined(_) | RuntimeError::Usage(_))) => {
            CompileError::Bug(error.to_string())
        }
        other => other,
    }
}

/// An error that no graph is to blame for.
fn setback(error: CompileError) -> Error {
    match &error {
        // To use another compiler in silence would make a seed mean different things on different machines.
        CompileError::MissingTool { program, .. } if program == CLANG => {
            Error::Obstacle(Obstacle::NoClang, error.to_string())
        }
        _ => error.into(),
    }
}

/// The signature of an error that a graph is to blame for.
fn refusal(error: &CompileError) -> Option<String> {
    match error {
        CompileError::Bug(problem) => {
            // Names and numbers differ from one graph to the next.
            let unquoted = problem.split('`').step_by(2).collect::<Vec<_>>().join(" _ ");
            let words = unquoted.split([' ', ',', ';', ':', '\n']).filter(|word| !word.is_empty());
            let mut words: Vec<_> =
                words.map(|word| if word.chars().all(char::is_alphabetic) { word } else { "..." }).collect();
            words.dedup();
            Some(format!("compiler bug: {}", words[..words.len().min(12)].join(" ")))
        }
        CompileError::Compilation { output, .. } => {
            let warning = output.split_once("[-Werror").and_then(|(_, rest)| rest.split_once(']'));
            Some(warning.map_or("the C does not compile".into(), |(name, _)| {
                format!("the C draws -W{}", name.trim_start_matches(['=', ',']).trim_start_matches("-W"))
            }))
        }
        _ => None,
    }
}

fn check(
    configuration: &Configuration,
    graph: &Graph,
    module: &Module,
    inputs: &[Array],
) -> Result<Checked, CompileError> {
    let mut bench = simulators::bench(&configuration.board);
    (bench.sanitize, bench.schedule) = (configuration.sanitize, configuration.schedule);
    let checked = match bench.check(graph, module, inputs, &[]).inspect_err(simulators::watch) {
        Ok(checked) => checked,
        // The module was built from this very graph, so it must suit it.
        Err(RuntimeError::Usage(problem)) => return Err(CompileError::Bug(problem)),
        Err(error) => return Err(error.into()),
    };
    // A real part may be too small for a graph, or for a batch of them, and that is no bug.
    let is_too_large = checked.run.fault.as_ref().is_some_and(|fault| fault.kind == FaultKind::DoesNotFit);
    if is_too_large && !configuration.board.is_generic() {
        return Ok(Checked::default());
    }
    // A peak above the bound is a fault, which is judged like any other.
    let mut outcome = judge(&checked);
    if let Err(reason) = module.stack_bound() {
        outcome.failure.get_or_insert_with(|| Failure::new("the stack has no bound", reason));
    }
    outcome.coverage.extend(configuration.coverage().chain([format!("layers:{:02}", checked.run.layers.len())]));
    Ok(Checked { outcome, has_faulted: checked.run.fault.is_some() })
}
