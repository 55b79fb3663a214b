//! Judges linking and relocation. A predictor resolves each name; then each probe runs, and must reach that definition.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use microrig_runtime::{Arg, Error, Linker, LoadedModule, Program, Sanitize, Section, Session};
use microrig_sim::{Arch, Board};

use super::assemble::{self, CONDITIONAL, probe_name, symbol_name};
use super::{Definition, FUNCTIONS, Probe, Unit};
use crate::Failure;
use crate::support::elf::{Binding, Kind};
use crate::support::simulators;
use crate::support::trace::{Trace, require};

/// How far a RISC-V conditional branch goes.
const BRANCH_REACH: u64 = 4096;

impl Unit {
    fn defines(&self, name: u8) -> Option<&Definition> {
        self.definitions.iter().find(|definition| definition.name == name)
    }

    pub fn exports(&self, name: u8) -> Option<&Definition> {
        self.defines(name).filter(|definition| definition.binding != Binding::Local)
    }
}

/// The units that are linked, each with its number: those given, then the members that they need.
struct Predictor<'a>(Vec<(usize, &'a Unit)>);

impl<'a> Predictor<'a> {
    fn new(units: &'a [Unit]) -> Self {
        let mut predictor = Self(units.iter().enumerate().filter(|(_, unit)| !unit.is_member).collect());
        loop {
            let missing = predictor.missing();
            let helps = |(_, unit): &(_, &Unit)| missing.iter().any(|name| unit.exports(*name).is_some());
            let Some(member) = units.iter().enumerate().find(helps) else { return predictor };
            predictor.0.push(member);
        }
    }

    fn probes(&self) -> impl Iterator<Item = (String, &'a Unit, &'a Probe)> {
        self.0.iter().flat_map(|&(number, unit)| {
            unit.probes.iter().enumerate().map(move |(index, probe)| (probe_name(number, index), unit, probe))
        })
    }

    /// A unit's own local definition; or else the strongest, then the largest common one, then the first.
    fn resolve(&self, unit: &'a Unit, name: u8) -> Option<&'a Definition> {
        let rank =
            |found: &&Definition| (found.binding, if found.binding == Binding::Common { found.bytes } else { 0 });
        let local = unit.defines(name).filter(|definition| definition.binding == Binding::Local);
        local.or_else(|| self.0.iter().rev().filter_map(|(_, unit)| unit.exports(name)).max_by_key(rank))
    }

    fn missing(&self) -> BTreeSet<u8> {
        let needed = self.probes().filter(|(_, unit, probe)| !unit.has_weak_references || probe.name < FUNCTIONS);
        needed
            .filter(|(_, unit, probe)| self.resolve(unit, probe.name).is_none())
            .map(|(.., probe)| probe.name)
            .collect()
    }

    fn has_duplicates(&self) -> bool {
        let all = self.0.iter().flat_map(|(_, unit)| &unit.definitions);
        let mut seen = BTreeSet::new();
        all.filter(|definition| definition.binding == Binding::Global).any(|definition| !seen.insert(definition.name))
    }
}

fn failing<E: Display>(signature: &str) -> impl Fn(E) -> Failure {
    move |error| Failure::new(signature, error.to_string())
}

pub fn check(board: &Board, units: &[Unit], archive_after: u8, trace: &mut Trace) -> Result<(), Failure> {
    let predictor = Predictor::new(units);
    let mut linker = Linker::new(board.target());
    let mut files = assemble::files(board.target(), units, archive_after).into_iter();
    let linked = files.try_for_each(|(name, bytes)| linker.add(&name, bytes).map(drop)).and_then(|()| linker.finish());
    let missing: BTreeSet<_> = predictor.missing().into_iter().map(symbol_name).collect();
    match linked {
        Err(Error::File { problem, .. }) if predictor.has_duplicates() && problem.contains("also defined") => {
            trace.cover("generated objects", "a duplicate symbol");
        }
        Err(Error::Undefined(found)) if !missing.is_empty() => {
            let is_complete = found.iter().map(|(symbol, _)| symbol).eq(&missing);
            require!(is_complete, "the wrong symbols are undefined", "it lists {found:?}, and not {missing:?}");
            trace.cover("generated objects", "an undefined symbol");
        }
        Err(error) => return Err(Failure::new("sound objects do not link", error.to_string())),
        Ok(program) => {
            require!(
                !predictor.has_duplicates(),
                "a duplicate symbol is accepted",
                "two objects define one global name"
            );
            require!(missing.is_empty(), "an undefined symbol is accepted", "nothing defines {missing:?}");
            run(board, &predictor, &program, trace)?;
        }
    }
    Ok(())
}

fn run(board: &Board, predictor: &Predictor, program: &Program, trace: &mut Trace) -> Result<(), Failure> {
    let builder = Session::builder(board).sanitize(Sanitize::Off).max_instructions(100).fit(program);
    let session = builder.and_then(simulators::open).map_err(failing("a session does not open"))?;
    let may_not_reach = board.target().arch() == Arch::RiscV
        && program.sizes()[Section::Text] >= BRANCH_REACH
        && predictor.probes().any(|(.., probe)| probe.name < FUNCTIONS && probe.route >= CONDITIONAL);
    // The second load gets the memory that the first has scribbled on.
    for _ in 0..2 {
        match session.load(program) {
            Err(error) if may_not_reach && error.to_string().contains("does not reach") => {
                trace.cover("generated objects", "a branch out of range");
                return Ok(());
            }
            code => probe_all(predictor, &code.map_err(failing("a sound program does not load"))?, trace)?,
        }
    }
    trace.cover("generated objects", "run");
    Ok(())
}

fn probe_all(predictor: &Predictor, code: &LoadedModule, trace: &mut Trace) -> Result<(), Failure> {
    let call = |name: &str, arguments: &[Arg]| {
        let function = code.function(name).map_err(failing("a global function is missing"))?;
        function.call(arguments).map(|result| result.as_i32).map_err(failing("relocated code faults"))
    };
    let mut variables = BTreeMap::new();
    for (name, unit, probe) in predictor.probes() {
        let result = call(&name, &[])?;
        let definition = predictor.resolve(unit, probe.name);
        let address = u64::from(result.wrapping_sub(probe.addend.into()) as u32);
        trace.number(result as u64);
        let Some(definition) = definition else {
            require!(address == 0, "an absent weak symbol is not null", "{name} finds it at {address:#x}");
            trace.cover("binding", "absent");
            continue;
        };
        trace.cover("binding", ["local", "weak", "common", "global"][definition.binding as usize]);
        if definition.kind == Kind::Text {
            require!(
                result == i32::from(definition.tag),
                "a call reaches the wrong code",
                "{name} gives {result}, not {definition:?}"
            );
            continue;
        }
        let place = || format!("{name} finds {definition:?} at {address:#x}");
        let (earlier, _) = *variables.entry(definition.tag).or_insert((address, definition));
        require!(earlier == address, "a variable has two addresses", "{}, and another at {earlier:#x}", place());
        require!(address.is_multiple_of(definition.alignment.into()), "a variable is misaligned", "{}", place());
    }
    // Each variable is checked and then overwritten, so two that share a byte show up as wrong contents.
    for (address, definition) in variables.into_values() {
        let expected = if definition.kind == Kind::Bss { 0 } else { definition.tag.into() };
        for at in BTreeSet::from([address, address + u64::from(definition.bytes.saturating_sub(1))]) {
            let found = call("peek", &[Arg::Pointer(at)])?;
            require!(found == expected, "a variable holds the wrong bytes", "{definition:?} has {found} at {at:#x}");
            if definition.kind != Kind::Rodata {
                call("poke", &[Arg::Pointer(at), Arg::I32(0xee)])?;
            }
        }
    }
    Ok(())
}
