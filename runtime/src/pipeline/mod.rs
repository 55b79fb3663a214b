//! Pipelines: separately compiled stages, each on a board of its own, wired into an acyclic graph.

mod connect;
mod end;
mod failure;
mod queues;
mod store;
mod stream;
mod wiring;
mod worker;

use std::collections::BTreeMap;

use microrig_sim::Board;

use self::end::End;
pub use self::failure::StageFailure;
pub use self::stream::{Item, Reader, Stream, StreamError, Writer};
pub use self::wiring::{Source, Wiring};
use crate::{Error, Module};

/// The words that begin the name of one of the pipeline's own ends.
const RESERVED: [&str; 3] = ["input", "output", "parameter"];
const MAX_NAME_BYTES: usize = 64;

/// A module, and the board that runs it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stage {
    /// Its name in wires, faults and reports.
    pub name: String,
    /// Its code.
    pub module: Module,
    /// Its device.
    pub board: Board,
}

#[derive(Clone, Debug)]
struct Parameter {
    group: String,
    name: String,
}

/// Stages and the wires between them. Whatever a method refuses, it leaves the pipeline as it was.
///
/// It holds no device: [`Self::start`] opens those, as often as it is called.
#[derive(Clone, Debug)]
pub struct Pipeline {
    name: String,
    stages: Vec<Stage>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    parameters: Vec<Parameter>,
    /// For each end that receives, the one that feeds it.
    wires: BTreeMap<End, End>,
    capacity: Option<usize>,
}

/// A stage's name is also a folder's, and like a group's it ends at the first dot of a wire's end.
fn check_plain(what: &str, name: &str) -> Result<(), Error> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) && !RESERVED.contains(&name) {
        Ok(())
    } else {
        Err(Error::Usage(format!(
            "`{name}` cannot name a {what}; use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, but not `input`, \
             `output` or `parameter`"
        )))
    }
}

fn check_new(what: &str, name: &str, is_taken: bool) -> Result<(), Error> {
    match (name, is_taken) {
        ("", _) => Err(Error::Usage(format!("each {what} needs a name"))),
        (_, true) => Err(Error::Usage(format!("{what} `{name}` is declared twice; rename one"))),
        _ => Ok(()),
    }
}

impl Pipeline {
    /// The most stages. Each takes a thread and a device.
    pub const MAX_STAGES: usize = 64;
    /// The most inputs, the most outputs, and the most parameters.
    pub const MAX_ENDS: usize = 4096;
    /// The largest [capacity](Self::set_capacity).
    pub const MAX_CAPACITY: usize = 65_536;

    /// A pipeline with nothing in it.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            stages: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            parameters: Vec::new(),
            wires: BTreeMap::new(),
            capacity: None,
        }
    }

    /// Its name in reports.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its stages, in the order that they were added.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Adds a stage. One module may serve several.
    pub fn add_stage(&mut self, name: &str, module: &Module, board: &Board) -> Result<&mut Self, Error> {
        check_plain("stage", name)?;
        // Some file systems would give both the same folder.
        check_new("stage", name, self.stages.iter().any(|stage| stage.name.eq_ignore_ascii_case(name)))?;
        check_room("stages", self.stages.len() + 1, Self::MAX_STAGES)?;
        check_board(name, module, board)?;
        self.stages.push(Stage { name: name.into(), module: module.clone(), board: board.clone() });
        Ok(self)
    }

    /// Moves every stage to a board of this kind.
    pub fn set_board(&mut self, board: &Board) -> Result<&mut Self, Error> {
        self.stages.iter().try_for_each(|stage| check_board(&stage.name, &stage.module, board))?;
        for stage in &mut self.stages {
            stage.board = board.clone();
        }
        Ok(self)
    }

    /// Adds an input, which each item gives a value. Its type is that of the stages that it is wired to.
    pub fn add_input(&mut self, name: &str) -> Result<&mut Self, Error> {
        check_new("input", name, self.inputs.iter().any(|known| known == name))?;
        check_room("inputs", self.inputs.len() + 1, Self::MAX_ENDS)?;
        self.inputs.push(name.into());
        Ok(self)
    }

    /// Adds an output.
    pub fn add_output(&mut self, name: &str) -> Result<&mut Self, Error> {
        check_new("output", name, self.outputs.iter().any(|known| known == name))?;
        check_room("outputs", self.outputs.len() + 1, Self::MAX_ENDS)?;
        self.outputs.push(name.into());
        Ok(self)
    }

    /// Adds a group of parameters: inputs that are [set together](Stream::set_parameters), and keep their values from
    /// item to item.
    pub fn add_parameters(&mut self, group: &str, names: &[&str]) -> Result<&mut Self, Error> {
        check_plain("parameter group", group)?;
        check_new("parameter group", group, self.parameters.iter().any(|known| known.group == group))?;
        check_room("parameters", self.parameters.len() + names.len(), Self::MAX_ENDS)?;
        if names.is_empty() {
            return Err(Error::Usage(format!("parameter group `{group}` is empty; name its parameters")));
        }
        (0..names.len()).try_for_each(|at| check_new("parameter", names[at], names[..at].contains(&names[at])))?;
        self.parameters.extend(names.iter().map(|name| Parameter { group: group.into(), name: name.to_string() }));
        Ok(self)
    }

    /// The most items that are pushed and not yet read, and so the most that any wire's queue holds. By default there
    /// are two for each stage, and two more.
    pub fn capacity(&self) -> usize {
        self.capacity.unwrap_or(2 * self.stages.len() + 2)
    }

    /// Sets the [capacity](Self::capacity). With fewer items than stages, some stage is always idle.
    pub fn set_capacity(&mut self, items: usize) -> Result<&mut Self, Error> {
        if !(1..=Self::MAX_CAPACITY).contains(&items) {
            return Err(Error::Usage(format!("the capacity is {items}; give 1 to {} items", Self::MAX_CAPACITY)));
        }
        self.capacity = Some(items);
        Ok(self)
    }
}

fn check_room(what: &str, count: usize, limit: usize) -> Result<(), Error> {
    if count <= limit { Ok(()) } else { Err(Error::Usage(format!("a pipeline has at most {limit} {what}"))) }
}

fn check_board(stage: &str, module: &Module, board: &Board) -> Result<(), Error> {
    module.check_board(board).map_err(|error| Error::Usage(format!("stage `{stage}`: {error}")))
}
