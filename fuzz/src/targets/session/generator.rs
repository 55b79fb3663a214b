//! Makes session scripts. Each session starts with something to call, and each script favours its own kinds of step.

use arbitrary::{Result, Unstructured};

use super::{Action, Call, Handle, Kernel, PLATFORMS, Script, SessionSettings, Setup, Watch};

/// Counting back from the end, this picks the newest handle.
const NEWEST: u8 = 0;
const MAX_SESSIONS: usize = 3;

pub fn script(settings: &SessionSettings, u: &mut Unstructured) -> Result<Script> {
    let drop_order = u.arbitrary()?;
    let left_out = u.arbitrary::<u32>()? & u.arbitrary::<u32>()?;
    let mut steps = opening(settings, u)?;
    let mut sessions = 1;
    for _ in 0..u.int_in_range(1..=48_u8)? {
        if u.is_empty() {
            break;
        }
        let kind = u.int_in_range(0..=31_u8)?;
        let pick = u.arbitrary()?;
        match kind {
            _ if left_out >> kind & 1 == 1 => {}
            0 if sessions < MAX_SESSIONS => {
                sessions += 1;
                steps.extend(opening(settings, u)?);
            }
            1 if u.arbitrary()? => steps.push(Action::Close { session: pick }),
            0..=6 => steps.push(tensor(pick, u)?),
            7 => steps.push(Action::Write { tensor: pick, contents: u.arbitrary()?, has_wrong_shape: u.ratio(1, 4)? }),
            8 | 9 => steps.extend([Action::Load { session: pick, variant: u.arbitrary()? }, look_up(NEWEST, u)?]),
            10 => steps.push(Action::Unload { module: pick }),
            11..=14 => steps.extend([look_up(pick, u)?, Action::Call(Call { function: NEWEST, ..call(u)? })]),
            15..=18 => steps.push(Action::Call(call(u)?)),
            19 | 20 => steps.extend([Action::Batch { session: pick }, Action::Push { batch: NEWEST, call: call(u)? }]),
            21..=23 => steps.push(Action::Push { batch: pick, call: call(u)? }),
            24 | 25 => steps.push(Action::Run { batch: pick }),
            26 => steps.push(Action::Clone(handle(u)?, pick)),
            _ => steps.push(Action::Drop(handle(u)?, pick)),
        }
    }
    Ok(Script { steps, drop_order })
}

fn opening(settings: &SessionSettings, u: &mut Unstructured) -> Result<Vec<Action>> {
    let board =
        if settings.boards.is_empty() { u.choose(&PLATFORMS)?.board.name() } else { u.choose(&settings.boards)? };
    let setup = Setup {
        board: board.into(),
        sanitize: if settings.sanitize { *u.choose(&[Watch::Off, Watch::Bounds, Watch::Full])? } else { Watch::Off },
        heap_bytes: 8 * u.int_in_range(4..=64)?,
        workspace_bytes: 8 * u.int_in_range(1..=16)?,
        has_room_for_packed_calls: !u.ratio(1, 8)?,
        programs: u.int_in_range(1..=3)?,
        fullest: u.int_in_range(0..=3)?,
    };
    let load = Action::Load { session: NEWEST, variant: u.arbitrary()? };
    Ok(vec![Action::Open(setup), tensor(NEWEST, u)?, load, look_up(NEWEST, u)?])
}

fn tensor(session: u8, u: &mut Unstructured) -> Result<Action> {
    let bytes = match u.int_in_range(0..=7_u8)? {
        0 => 0,
        1 => 8 * u.int_in_range(1..=32)?,
        _ => u.int_in_range(1..=64)?,
    };
    Ok(Action::Tensor { session, bytes, contents: u.arbitrary()? })
}

fn look_up(module: u8, u: &mut Unstructured) -> Result<Action> {
    let kernels: &[Kernel] = if u.ratio(1, 3)? { &Kernel::FAULTY } else { &Kernel::SOUND };
    Ok(Action::LookUp { module, kernel: *u.choose(kernels)? })
}

fn call(u: &mut Unstructured) -> Result<Call> {
    Ok(Call {
        function: u.arbitrary()?,
        tensors: u.arbitrary()?,
        number: u.arbitrary()?,
        mixes_sessions: u.ratio(1, 6)?,
    })
}

fn handle(u: &mut Unstructured) -> Result<Handle> {
    u.choose(&[Handle::Session, Handle::Tensor, Handle::Tensor, Handle::Module, Handle::Function, Handle::Batch])
        .copied()
}
