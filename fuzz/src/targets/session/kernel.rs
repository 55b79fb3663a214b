//! The functions of seeds/kernels.c: how each is called, and what it must do.

use microrig_runtime::{Abi, Arg, Section, Tensor};
use microrig_sim::FaultKind;

use super::predictor::{ALIGNMENT, Call, Refusal};
use super::{Kernel, Watch};

/// The arguments of `scalars`. Their order makes each ABI pad registers and the stack.
fn scalars(number: i32) -> ([i32; 4], [i64; 3]) {
    (
        [number / 8, -7, number % 1000, 11],
        [0x1234_5679, -0x0765_4321, 0x0f0f_0f0f].map(|factor| i64::from(number) * factor),
    )
}

impl Kernel {
    pub const SOUND: [Self; 6] = [Self::Count, Self::Add, Self::Bump, Self::Reverse, Self::PackedSum, Self::Scalars];
    pub const FAULTY: [Self; 8] = [
        Self::Overrun,
        Self::WriteInput,
        Self::WriteConstant,
        Self::Leak,
        Self::DoubleFree,
        Self::UseAfterFree,
        Self::Spin,
        Self::Recurse,
    ];

    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(String::from)).expect("it is a plain name")
    }

    /// Whether it would damage memory in ways that the predictor cannot know, unless it is stopped.
    pub fn needs_sanitizer(self) -> bool {
        matches!(self, Self::Overrun | Self::WriteInput | Self::UseAfterFree)
    }

    pub fn tensors(self) -> usize {
        match self {
            Self::Add => 3,
            Self::Bump | Self::Reverse | Self::PackedSum | Self::Overrun | Self::WriteInput => 1,
            _ => 0,
        }
    }

    pub fn arguments(self, tensors: &[&Tensor], number: i32) -> (Abi, Vec<Arg>) {
        let sized = |role: fn(&Tensor) -> Arg, index: usize| {
            [role(tensors[index]), Arg::I32(tensors[index].tensor_type().bytes() as i32)]
        };
        match self {
            Self::Add => (Abi::C, [sized(Arg::input, 0), sized(Arg::input, 1), sized(Arg::output, 2)].concat()),
            Self::Bump | Self::Overrun => (Abi::C, sized(Arg::in_out, 0).into()),
            Self::Reverse => (Abi::CWithStatus, sized(Arg::in_out, 0).into()),
            Self::PackedSum => (Abi::Packed, vec![Arg::input(tensors[0]), Arg::I32(number)]),
            Self::Scalars => {
                let (short, long) = scalars(number);
                let [a, c, e, g] = short.map(Arg::I32);
                let [b, d, f] = long.map(Arg::I64);
                (Abi::C, vec![a, b, c, d, e, f, g])
            }
            Self::WriteInput => (Abi::C, vec![Arg::input(tensors[0])]),
            Self::Recurse => (Abi::C, vec![Arg::Pointer(0)]),
            _ => (Abi::C, Vec::new()),
        }
    }
}

impl Call {
    /// Makes the call in the predictor.
    pub fn run(&self) -> Result<i32, Refusal> {
        let module = &self.function.module;
        self.check(&module.device)?;
        let setup = &module.device.setup;
        let fault = |kind| Err(Refusal::Fault(kind, None));
        let bytes = |index: usize| self.tensors[index].bytes.borrow_mut();
        let count = || {
            let calls = module.calls.get() + 1;
            module.calls.set(calls);
            (100 + calls / 2 * 8 + calls % 2 * 3) << 8 | i32::from(module.variant)
        };
        match self.function.kernel {
            Kernel::Count => Ok(count()),
            Kernel::Add => {
                let [a, b] = [0, 1].map(|index| bytes(index).clone());
                let mut sum = bytes(2);
                for (index, sum) in sum.iter_mut().enumerate() {
                    *sum = [&a, &b]
                        .iter()
                        .filter_map(|terms| terms.get(index))
                        .fold(1, |sum, term| term.wrapping_add(sum));
                }
                Ok(sum.len() as i32)
            }
            Kernel::Bump => {
                for byte in bytes(0).iter_mut() {
                    *byte = byte.wrapping_add(1);
                }
                Ok(count())
            }
            Kernel::Reverse => {
                if (bytes(0).len().max(1) as u64).next_multiple_of(ALIGNMENT) + 16 > setup.workspace_bytes.into() {
                    return fault(FaultKind::KernelError);
                }
                bytes(0).reverse();
                Ok(0)
            }
            Kernel::PackedSum if !setup.has_room_for_packed_calls => Err(Refusal::NoRoom(Section::Args)),
            Kernel::PackedSum if self.number < 0 => fault(FaultKind::KernelError),
            Kernel::PackedSum => Ok(bytes(0).iter().fold(self.number, |sum, byte| sum.wrapping_add((*byte).into()))),
            Kernel::Scalars => {
                let (short, [b, d, f]) = scalars(self.number);
                let [a, c, e, g] = short.map(i64::from);
                let sum = a + b - c + (d >> 1) + e - (f >> 2) + g;
                Ok((sum ^ sum >> 32) as i32)
            }
            Kernel::Overrun => fault(FaultKind::OutOfBoundsWrite),
            Kernel::WriteInput if bytes(0).is_empty() => fault(FaultKind::OutOfBoundsWrite),
            Kernel::WriteInput | Kernel::WriteConstant => fault(FaultKind::ReadOnlyWrite),
            Kernel::Leak if setup.sanitize == Watch::Off => Ok(0),
            Kernel::Leak => fault(FaultKind::WorkspaceLeak),
            Kernel::DoubleFree => fault(FaultKind::DoubleFree),
            Kernel::UseAfterFree => fault(FaultKind::UseAfterFree),
            Kernel::Spin => fault(FaultKind::InstructionLimit),
            Kernel::Recurse => fault(FaultKind::StackOverflow),
        }
    }
}
