//! The ends of wires, and their names.

use super::Pipeline;
use crate::manifest::Buffer;

const FORMS: &str = "write input.NAME, parameter.GROUP.NAME, output.NAME, STAGE.input.NAME or STAGE.output.NAME, or \
                     [INDEX] in place of a stage's .NAME";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum End {
    Input(usize),
    Parameter(usize),
    /// A stage, and one of its module's inputs.
    StageInput(usize, usize),
    StageOutput(usize, usize),
    Output(usize),
}

/// The position of a name, or else a message with those that there are.
pub(super) fn position<'a>(
    owner: &str,
    what: &str,
    wanted: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, String> {
    const SHOWN: usize = 12;
    names.clone().position(|name| name == wanted).ok_or_else(|| {
        let mut known: Vec<_> = names.map(|name| format!("`{name}`")).collect();
        known.dedup();
        let list = if known.is_empty() { "none".into() } else { known[..known.len().min(SHOWN)].join(", ") };
        format!("{owner} has no {what} `{wanted}`; it has {list}{}", if known.len() > SHOWN { "..." } else { "" })
    })
}

impl Pipeline {
    pub(super) fn find(&self, text: &str) -> Result<End, String> {
        let malformed = || format!("`{text}` names no end of a wire; {FORMS}");
        let (first, rest) = text.split_once('.').ok_or_else(malformed)?;
        let own = |what, names: &[String]| position("the pipeline", what, rest, names.iter().map(String::as_str));
        match first {
            "input" => own("input", &self.inputs).map(End::Input),
            "output" => own("output", &self.outputs).map(End::Output),
            "parameter" => {
                let (group, name) = rest.split_once('.').ok_or_else(malformed)?;
                let members = self.group(group)?;
                let names = self.parameters[members.clone()].iter().map(|parameter| &*parameter.name);
                Ok(End::Parameter(members.start + position(&format!("group `{group}`"), "parameter", name, names)?))
            }
            _ => {
                let stage = position("the pipeline", "stage", first, self.stages.iter().map(|stage| &*stage.name))?;
                let owner = format!("stage `{first}`");
                let manifest = self.stages[stage].module.manifest();
                let (what, tensor, buffers, end): (_, _, _, fn(_, _) -> End) =
                    match (rest.strip_prefix("input"), rest.strip_prefix("output")) {
                        (Some(tensor), _) => ("input", tensor, &manifest.inputs, End::StageInput),
                        (_, Some(tensor)) => ("output", tensor, &manifest.outputs, End::StageOutput),
                        _ => return Err(malformed()),
                    };
                if let Some(name) = tensor.strip_prefix('.') {
                    let names = buffers.iter().map(|buffer| &*manifest.buffers[*buffer].name);
                    return Ok(end(stage, position(&owner, what, name, names)?));
                }
                let digits = tensor.strip_prefix('[').and_then(|tensor| tensor.strip_suffix(']'));
                match digits.and_then(|digits| digits.parse().ok()).ok_or_else(malformed)? {
                    index if index < buffers.len() => Ok(end(stage, index)),
                    index => Err(format!("{owner} has no {what} {index}; it has {}, counted from 0", buffers.len())),
                }
            }
        }
    }

    /// The positions of a group's parameters.
    pub(super) fn group(&self, name: &str) -> Result<std::ops::Range<usize>, String> {
        let groups = self.parameters.iter().map(|parameter| &*parameter.group);
        let start = position("the pipeline", "parameter group", name, groups.clone())?;
        Ok(start..start + groups.filter(|group| *group == name).count())
    }

    /// The text that [`Self::find`] finds an end by.
    pub(super) fn spell(&self, end: End) -> String {
        let of_stage = |stage: usize, what: &str, index: usize| {
            let stage = &self.stages[stage].name;
            let tensor = self.buffer(end).map_or("", |buffer| &buffer.name);
            let named = format!("{stage}.{what}.{tensor}");
            // A module may give one tensor as two of its outputs.
            if self.find(&named) == Ok(end) { named } else { format!("{stage}.{what}[{index}]") }
        };
        match end {
            End::Input(index) => format!("input.{}", self.inputs[index]),
            End::Output(index) => format!("output.{}", self.outputs[index]),
            End::Parameter(index) => {
                format!("parameter.{}.{}", self.parameters[index].group, self.parameters[index].name)
            }
            End::StageInput(stage, index) => of_stage(stage, "input", index),
            End::StageOutput(stage, index) => of_stage(stage, "output", index),
        }
    }

    /// The tensor at a stage's end.
    pub(super) fn buffer(&self, end: End) -> Option<&Buffer> {
        let manifest = |stage: usize| self.stages[stage].module.manifest();
        match end {
            End::StageInput(stage, index) => Some(&manifest(stage).buffers[manifest(stage).inputs[index]]),
            End::StageOutput(stage, index) => Some(&manifest(stage).buffers[manifest(stage).outputs[index]]),
            _ => None,
        }
    }
}
