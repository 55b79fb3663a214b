//! What the bus asks of a peripheral that is code, and the parts that such models share.

/// A store to some bytes of a word.
#[derive(Clone, Copy)]
pub(super) struct Store {
    /// In its place in the word, with zeros elsewhere.
    pub value: u32,
    /// Ones in the bytes that are stored.
    pub lanes: u32,
}

impl Store {
    pub fn word(value: u32) -> Self {
        Self { value, lanes: u32::MAX }
    }

    /// What a word that held `old` holds afterwards.
    pub fn over(self, old: u32) -> u32 {
        old & !self.lanes | self.value
    }

    pub fn to(self, word: &mut u32) {
        *word = self.over(*word);
    }

    /// Stores to the half of a 64-bit register that lies at this offset.
    pub fn to_half(self, register: &mut u64, offset: u32) {
        let shift = (offset & 4) * 8;
        *register = *register & !(u64::from(self.lanes) << shift) | u64::from(self.value) << shift;
    }

    /// The bits that are stored as 0.
    pub fn zeros(self) -> u32 {
        self.lanes & !self.value
    }
}

/// The half of a 64-bit register that lies at this offset.
pub(super) fn half(register: u64, offset: u32) -> u32 {
    (register >> ((offset & 4) * 8)) as u32
}

/// These bits if the condition holds, or else none.
pub(super) fn bits_if(condition: bool, bits: u32) -> u32 {
    if condition { bits } else { 0 }
}

/// Arm's identification registers, which end a 4 KiB block. `part` is the three that differ from one kind to the next.
pub(super) fn arm_identification(offset: u32, part: [u8; 3]) -> Option<u32> {
    let bytes = [0x04, 0, 0, 0, part[0], part[1], part[2], 0, 0x0d, 0xf0, 0x05, 0xb1];
    bytes.get(offset.checked_sub(0xfd0)? as usize / 4).map(|byte| u32::from(*byte))
}

/// A peripheral's behaviour. Offsets are multiples of 4, and time is in ticks of the peripheral's own clock.
pub(super) trait Model: Snapshot + Send + Sync {
    /// The word at this offset, of which the bytes in `lanes` are wanted, or `None` if the model has no such register.
    fn read(&mut self, offset: u32, lanes: u32) -> Option<u32>;

    /// `None` if the model has no such register.
    fn write(&mut self, offset: u32, store: Store) -> Option<()>;

    /// Lets time pass, at a cost that does not depend on how much.
    fn advance(&mut self, _ticks: u128) {}

    /// The levels of its interrupt lines.
    fn lines(&self) -> [bool; 2] {
        [false; 2]
    }

    /// In how many ticks this line, which is low, will rise if the peripheral is left alone.
    fn next_event(&self, _line: usize) -> Option<u64> {
        None
    }

    /// Whether time alone changes what it reads.
    fn is_running(&self) -> bool {
        false
    }

    /// A UART's end of the console.
    fn port(&mut self) -> Option<&mut Port> {
        None
    }

    /// How a UART takes input.
    fn receiver(&self) -> Receiver {
        Receiver::Off
    }

    /// Tells a UART what the console has done.
    fn notice(&mut self, _input: Input) {}

    /// Gives an interrupt controller the levels of its sources.
    fn sense(&mut self, _sources: u128) {}

    /// The code with which the program has asked to end.
    fn take_exit_code(&mut self) -> Option<i32> {
        None
    }
}

/// A copy of a model's whole state.
pub(super) trait Snapshot {
    fn snapshot(&self) -> Box<dyn Model>;
}

impl<T: Model + Clone + 'static> Snapshot for T {
    fn snapshot(&self) -> Box<dyn Model> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Model> {
    fn clone(&self) -> Self {
        (**self).snapshot()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Receiver {
    #[default]
    Off,
    Polled,
    Interrupting,
}

impl Receiver {
    pub fn new(is_on: bool, interrupts: bool) -> Self {
        match (is_on, interrupts) {
            (false, _) => Self::Off,
            (true, false) => Self::Polled,
            (true, true) => Self::Interrupting,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Input {
    /// A byte has been put in the port.
    Arrived,
    /// The byte has been taken out again, for another UART.
    Withdrawn,
    /// The byte that was just read was the last for now.
    Ended,
}

/// The one byte in each direction that lies between a UART and the console.
#[derive(Clone, Default)]
pub(super) struct Port {
    pub sent: Option<u8>,
    /// The last byte that arrived.
    pub received: u8,
    /// Whether that is unread. If a model clears this without [`read`](Self::read), the byte arrives again.
    pub is_full: bool,
    pub was_read: bool,
}

impl Port {
    pub fn read(&mut self) -> u32 {
        self.was_read |= std::mem::take(&mut self.is_full);
        self.received.into()
    }
}
