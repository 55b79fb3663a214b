//! A C function of the user's: its parameters, and the verdict on one call of it and of its twin.

use std::str::FromStr;

use microrig_golden::report::Number;
use microrig_golden::{Bench, CallArgument, Tolerance, npy};
use microrig_runtime::{Abi, Arg, Array, DType, Error, Program, TensorType};
use serde::{Deserialize, Serialize};

use super::domain::{self, Domain};
use super::search::{Space, elements};
use crate::support::verdict::judge;
use crate::{Failure, Outcome};

const SCALARS: [(&str, DType); 4] =
    [("i32", DType::Int32), ("i64", DType::Int64), ("f32", DType::Float32), ("f64", DType::Float64)];

/// A function's parameter, with the values to try for it.
///
/// ```
/// use microrig_fuzz::Parameter;
///
/// for text in ["in:int8[37]", "inout:float32[4]:-1..1", "out:int8[1,37]", "i32:0..37", "f32:0.5"] {
///     assert!(text.parse::<Parameter>().is_ok());
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter(Role);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    In(Space),
    InOut(Space),
    Out(TensorType),
    Scalar(Space),
}

impl FromStr for Parameter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let malformed = || {
            Error::Usage(format!(
                "{text}: write in:int8[37], in:FILE, inout:float32[4]:-1..1, out:int8[1,37], i32:5 or i32:0..37 \
                 (or i64, f32 or f64)"
            ))
        };
        let narrowed = |space: Space, range: &str| {
            let dtype = space.tensor_type.dtype;
            Domain::parse(dtype, range)
                .map(|domain| Space { domain, ..space })
                .ok_or_else(|| Error::Usage(format!("{text}: `{range}` must be a finite {dtype}, or two as LOW..HIGH")))
        };
        let tensor = |text: &str| {
            let split = text.rsplit_once(':').filter(|(start, _)| {
                start.ends_with(']') || [".npy", ".npz", ".pb"].iter().any(|known| start.contains(known))
            });
            // What follows an archive's name may be a member's.
            let split = split.filter(|(start, end)| !start.ends_with(".npz") || end.contains(".."));
            let (source, range) = split.map_or((text, None), |(source, range)| (source, Some(range)));
            let space = if source.ends_with(']') {
                Space::whole(&source.parse()?, None)
            } else {
                microrig_golden::tensors::read_as_stored(source)
                    .map(|sample| Space::whole(&sample.tensor_type().clone(), Some(sample)))?
            };
            range.into_iter().try_fold(space, narrowed)
        };
        Ok(Self(match text.split_once(':').ok_or_else(malformed)? {
            ("in", rest) => Role::In(tensor(rest)?),
            ("inout", rest) => Role::InOut(tensor(rest)?),
            ("out", rest) => Role::Out(rest.parse()?),
            (kind, range) => {
                let (_, dtype) = SCALARS.into_iter().find(|(name, _)| *name == kind).ok_or_else(malformed)?;
                Role::Scalar(narrowed(Space::whole(&TensorType::new(dtype, &[]), None), range)?)
            }
        }))
    }
}

impl Parameter {
    pub(super) fn space(&self) -> Option<&Space> {
        match &self.0 {
            Role::In(space) | Role::InOut(space) | Role::Scalar(space) => Some(space),
            Role::Out(_) => None,
        }
    }

    fn is_output(&self) -> bool {
        matches!(self.0, Role::InOut(_) | Role::Out(_))
    }
}

/// How to call a function, and what to hold it to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The function's name.
    pub function: String,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// Whether it takes TVM's packed call, and not plain C arguments.
    pub is_packed: bool,
    /// A second function with the same parameters, which must give the same outputs.
    pub against: Option<String>,
    /// Whether the two must also return the same `int32_t`.
    pub compares_result: bool,
}

impl Call {
    /// A plain C call, which only must not fault.
    pub fn new(function: &str, parameters: Vec<Parameter>) -> Self {
        Self { function: function.into(), parameters, is_packed: false, against: None, compares_result: false }
    }

    pub(super) fn has_nothing_to_compare(&self) -> bool {
        self.against.is_some() && !self.compares_result && !self.parameters.iter().any(Parameter::is_output)
    }

    /// Each parameter's position from 1, and its value unless it is an output.
    fn filled<'a>(&'a self, values: &'a [Array]) -> impl Iterator<Item = (usize, &'a Role, Option<&'a Array>)> {
        let mut values = values.iter();
        (1..).zip(&self.parameters).map(move |(at, each)| (at, &each.0, each.space().and_then(|_| values.next())))
    }

    fn arguments(&self, values: &[Array]) -> Vec<CallArgument> {
        let scalar = |value: &Array| match (value.dtype(), elements(value).first().copied().unwrap_or(0)) {
            (DType::Int64, bits) => Arg::I64(bits as i64),
            (DType::Float32, bits) => Arg::F32(f32::from_bits(bits as u32)),
            (DType::Float64, bits) => Arg::F64(f64::from_bits(bits)),
            (_, bits) => Arg::I32(bits as i32),
        };
        let argument = |(_, role, value): (_, &Role, Option<&Array>)| match role {
            Role::In(_) => value.cloned().map(CallArgument::In),
            Role::InOut(_) => value.cloned().map(CallArgument::InOut),
            Role::Out(tensor_type) => Some(CallArgument::Out(tensor_type.clone())),
            Role::Scalar(_) => value.map(scalar).map(CallArgument::Scalar),
        };
        self.filled(values).filter_map(argument).collect()
    }

    /// The tensors as files, and the flags that give them and the scalars to `microrig call`.
    pub(super) fn attachments(&self, values: &[Array]) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        let mut flags = format!("--function {}", self.function);
        flags += if self.is_packed { " --abi packed" } else { "" };
        for (position, role, value) in self.filled(values) {
            let file = format!("argument_{position}.npy");
            flags += &match (role, value) {
                (Role::Out(tensor_type), _) => format!(" --arg 'out:{tensor_type}'"),
                (Role::Scalar(_), Some(value)) => format!(" --arg {}", scalar_text(value)),
                (Role::In(_), _) => format!(" --arg in:{file}"),
                _ => format!(" --arg inout:{file}"),
            };
            if let Some(value) = value
                && !matches!(role, Role::Scalar(_))
            {
                files.push((file, npy::encode(value)));
            }
        }
        files.push(("arguments.txt".into(), (flags + "\n").into_bytes()));
        files
    }

    /// What each value is called in messages.
    pub(super) fn names(&self) -> Vec<String> {
        let searched = (1..).zip(&self.parameters).filter(|(_, parameter)| parameter.space().is_some());
        searched.map(|(position, _)| format!("argument {position}")).collect()
    }

    /// `programs` holds the function's, and then perhaps its twin's.
    pub(super) fn run(&self, bench: &Bench, programs: &[Program], values: &[Array]) -> Result<Outcome, Error> {
        let abi = if self.is_packed { Abi::Packed } else { Abi::C };
        let arguments = self.arguments(values);
        let first = bench.call(&programs[0], &self.function, abi, &arguments)?;
        let mut outcome = judge(&first);
        let (Some(twin), None) = (&self.against, &outcome.failure) else { return Ok(outcome) };
        let second = bench.call(&programs[programs.len() - 1], twin, abi, &arguments)?;
        let differs = |what: String, ours: String, theirs: String| {
            let function = &self.function;
            let message = format!("mismatch: {what} is {ours} from `{function}`, and {theirs} from `{twin}`");
            Failure::new(format!("`{function}` differs from `{twin}`"), message)
        };
        let positions = (1..).zip(&self.parameters).filter(|(_, parameter)| parameter.is_output());
        let in_outputs =
            positions.zip(first.outputs.iter().zip(&second.outputs)).find_map(|((position, _), (a, b))| {
                let at = first_difference(a, b, bench.tolerance)?;
                let what = format!("element {:?} of argument {position}", a.tensor_type().index_of(at));
                Some(differs(what, Number::at(a, at).to_string(), Number::at(b, at).to_string()))
            });
        let results = first.run.returned.zip(second.run.returned).filter(|(a, b)| self.compares_result && a != b);
        let in_results = results.map(|(a, b)| differs("the result".into(), a.to_string(), b.to_string()));
        outcome.failure = judge(&second).failure.or(in_outputs).or(in_results);
        Ok(outcome)
    }
}

fn scalar_text(value: &Array) -> String {
    let kind = SCALARS.into_iter().find(|(_, dtype)| *dtype == value.dtype()).map_or("i32", |(name, _)| name);
    format!("{kind}:{}", domain::text(value.dtype(), elements(value).first().copied().unwrap_or(0)))
}

fn first_difference(actual: &Array, expected: &Array, tolerance: Option<Tolerance>) -> Option<usize> {
    let is_near = |at: usize| {
        let a = actual.value(at);
        let b = expected.value(at);
        let is_same_float = actual.dtype().is_float() && (a == b || a.is_nan() && b.is_nan());
        is_same_float
            || tolerance.is_some_and(|own| b.is_finite() && (a - b).abs() <= own.absolute + own.relative * b.abs())
    };
    elements(actual).into_iter().zip(elements(expected)).enumerate().position(|(at, (a, b))| a != b && !is_near(at))
}
