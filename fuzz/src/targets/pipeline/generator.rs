//! Makes pipeline scripts. Most wires run from an end that gives to one that receives, so that many are accepted.

use arbitrary::Unstructured;

use super::{Action, End, Kind, Script, Stage};
use crate::support::dice::Dice;

const MAX_STAGES: usize = 5;
const MAX_ENDS: usize = 2;
const LAST_FAILING_ITEM: usize = 9;

/// Whether a case from a file is within what is made here.
pub fn is_possible(script: &Script) -> bool {
    let is_built = |stage: &Stage| {
        stage.inputs.len() <= MAX_ENDS
            && (1..=MAX_ENDS).contains(&stage.outputs.len())
            && usize::from(stage.fails_on.unwrap_or(0)) <= LAST_FAILING_ITEM
    };
    (1..=MAX_STAGES).contains(&script.stages.len())
        && script.stages.iter().all(is_built)
        && usize::from(script.inputs.max(script.outputs).max(script.groups)) <= MAX_ENDS
        && script.capacity > 0
}

fn small(dice: &mut Dice, low: usize, high: usize) -> u8 {
    dice.within(low..=high) as u8
}

pub fn script(u: &mut Unstructured) -> Script {
    let dice = &mut Dice(u);
    let has_kinds = dice.one_in(3);
    let has_faults = dice.one_in(2);
    let stages = (0..dice.within(1..=MAX_STAGES)).map(|_| stage(dice, has_kinds, has_faults)).collect();
    let mut script = Script {
        stages,
        inputs: small(dice, 0, MAX_ENDS),
        outputs: small(dice, 0, MAX_ENDS),
        groups: dice.pick(&[0, 0, 0, 0, 1, 1, 2]),
        capacity: dice.pick(&[1, 2, 3, 4, 8, 12]),
        wires: Vec::new(),
        is_saved: dice.one_in(8),
        steps: Vec::new(),
    };
    for _ in 0..dice.within(0..=20) {
        let gives = !dice.one_in(12);
        let receives = !dice.one_in(12);
        script.wires.push((end(&script, gives, dice), end(&script, !receives, dice)));
    }
    if !dice.one_in(8) {
        script.steps.extend((0..script.groups).map(|group| Action::Set { group, value: group }));
    }
    script.steps.extend((0..dice.within(0..=30)).map(|_| step(dice)));
    script
}

fn stage(dice: &mut Dice, has_kinds: bool, has_faults: bool) -> Stage {
    let kinds =
        [Kind::Unscaled, Kind::Unscaled, Kind::Halves, Kind::Halves, Kind::Quarters, Kind::Unsigned, Kind::Square];
    let counts = [dice.pick(&[1, 1, 1, 2, 2, 2, 2, 0]), dice.within(1..=MAX_ENDS)];
    let [inputs, outputs] =
        counts.map(|count| (0..count).map(|_| if has_kinds { dice.pick(&kinds) } else { Kind::Unscaled }).collect());
    // Stages often fail on the same item or on neighbours, where the order of the failures is in doubt.
    let fails_on =
        (has_faults && dice.one_in(2)).then(|| dice.pick(&[0, 1, 2, 2, 2, 3, 3, 5, LAST_FAILING_ITEM as u8]));
    Stage { is_riscv: dice.one_in(2), inputs, outputs, fails_on, spins: dice.one_in(3) }
}

fn end(script: &Script, gives: bool, dice: &mut Dice) -> End {
    let among = |count: usize, dice: &mut Dice| {
        if dice.one_in(24) { count as u8 } else { small(dice, 0, count.saturating_sub(1)) }
    };
    let stage = among(script.stages.len(), dice);
    let (inputs, outputs) =
        script.stages.get(usize::from(stage)).map_or((1, 1), |stage| (stage.inputs.len(), stage.outputs.len()));
    match (gives, dice.within(0..=5)) {
        (true, 0) => End::Input(among(script.inputs.into(), dice)),
        (true, 1) if script.groups > 0 => End::Parameter(among(script.groups.into(), dice), among(2, dice)),
        (true, _) => End::StageOutput(stage, among(outputs, dice)),
        (false, 0) => End::Output(among(script.outputs.into(), dice)),
        (false, _) => End::StageInput(stage, among(inputs, dice)),
    }
}

fn step(dice: &mut Dice) -> Action {
    match dice.within(0..=31) {
        0..=14 => Action::Push(small(dice, 0, 255)),
        15..=18 => Action::Read,
        19..=21 => Action::Poll,
        22 | 23 => Action::Drain,
        24 | 25 => Action::Pause,
        26 | 27 => Action::Set { group: small(dice, 0, MAX_ENDS), value: small(dice, 0, 255) },
        28 | 29 => Action::Both { pushes: small(dice, 0, 20), reads: small(dice, 0, 20) },
        30 => Action::PushWrong,
        _ => Action::Restart,
    }
}
