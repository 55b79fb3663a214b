//! Makes scripts whose accesses crowd together, so that most come within a byte of a race.

use arbitrary::Unstructured;

use super::{Access, Action, Area, Kind, PLATFORMS, Script};
use crate::support::dice::Dice;

/// Where the tensor is used: its start, the ends of Arm's and RISC-V's pages, mid-page, and its last page.
const CROWDS: [usize; 6] = [0, 1024 - 8, 4096 - 8, 4096 + 2500, 8192 - 8, 3 * 4096 - 4];

pub fn script(bytes: &mut Unstructured) -> Script {
    let mut dice = Dice(bytes);
    let platform = &PLATFORMS[dice.within(0..=PLATFORMS.len() - 1)];
    let cores = if dice.one_in(20) { 1 } else { dice.within(2..=platform.board.cores() as usize) };
    let mut stream = dice.stream();
    let areas: Vec<_> = Area::ALL.into_iter().filter(|_| dice.one_in(3)).collect();
    let areas = if areas.is_empty() { vec![Area::Tensor] } else { areas };
    let crowds = [(); 2].map(|()| dice.pick(&CROWDS));
    let kinds = dice.pick(&[
        [Kind::Load, Kind::Store, Kind::Load, Kind::AtomicAdd],
        [Kind::Load, Kind::Store, Kind::Load, Kind::Load],
        [Kind::Load, Kind::Store, Kind::Store, Kind::Store],
        [Kind::Load, Kind::AtomicAdd, Kind::AtomicAdd, Kind::AtomicAdd],
    ]);
    // One race among many accesses is the hardest to find.
    let mut races_left = dice.within(0..=1);
    let may_leave = dice.one_in(4);
    let mut steps = Vec::new();
    let mut phase = Vec::<Access>::new();
    for _ in 0..dice.within(1..=60) {
        let core = dice.within(0..=cores - 1) as u8;
        match dice.within(0..=19) {
            19 if may_leave && dice.one_in(2) => steps.push(Action::Leave { core }),
            17 | 18 => steps.push(Action::Delay { core, passes: 1 << dice.within(0..=11) }),
            16 => {
                steps.push(Action::Barrier);
                phase.clear();
            }
            _ => {
                let area = dice.pick(&areas);
                let offset = dice.within(0..=15) + if area == Area::Tensor { dice.pick(&crowds) } else { 8 };
                let access =
                    Access { core, kind: dice.pick(&kinds), area, offset: offset as u16, bytes: dice.pick(&[1, 2, 4]) };
                let access = access.nearest_valid(platform, cores as u8);
                if phase.iter().any(|earlier| earlier.races_with(&access)) {
                    match dice.within(0..=3) {
                        3 if races_left > 0 => races_left -= 1,
                        2 => {
                            steps.push(Action::Barrier);
                            phase.clear();
                        }
                        _ => continue,
                    }
                }
                steps.push(Action::Access(access));
                phase.push(access);
            }
        }
    }
    Script { board: platform.board.name().into(), cores: cores as u8, schedules: [stream.bits(), stream.bits()], steps }
}
