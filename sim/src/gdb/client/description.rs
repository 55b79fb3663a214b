//! The server's target description: which core it has, and the number and size of each register.

use std::collections::BTreeMap;
use std::time::Instant;

use xmlparser::{ElementEnd, Token, Tokenizer};

use super::connection::Connection;
use crate::{Arch, DeviceError};

const MAX_INCLUDE_DEPTH: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub number: u32,
    pub bytes: usize,
    /// Its first byte in a `g` or `G` packet, which holds the registers end to end in the order of their numbers.
    pub offset: usize,
}

#[derive(Default)]
pub(super) struct Description {
    /// Nothing if the core is of a family that microrig does not know.
    pub arch: Option<Arch>,
    /// By name in lower case. Those wider than 64 bits are left out.
    numbers: BTreeMap<String, u32>,
    /// The size of every register, by number.
    sizes: BTreeMap<u32, usize>,
    next_number: u32,
}

impl Description {
    pub fn read(connection: &mut Connection) -> Result<Self, DeviceError> {
        let (mut description, deadline) = (Self::default(), connection.deadline());
        description.include(connection, "target.xml", 0, deadline)?;
        Ok(description)
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        let number = *self.numbers.get(name)?;
        let offset = self.sizes.range(..number).map(|(_, bytes)| bytes).sum();
        Some(Slot { number, bytes: self.sizes[&number], offset })
    }

    fn include(
        &mut self,
        connection: &mut Connection,
        file: &str,
        depth: usize,
        deadline: Instant,
    ) -> Result<(), DeviceError> {
        let broken = |connection: &Connection, why: &str| {
            connection.error(format!("has a broken target description ({why}); upgrade it"))
        };
        if depth > MAX_INCLUDE_DEPTH || file.contains(|c: char| !c.is_ascii_graphic() || "$#*}:".contains(c)) {
            return Err(broken(connection, &format!("{file:?} cannot be included")));
        }
        let text = connection.document(file, deadline)?;
        let (mut element, mut attributes) = ("", BTreeMap::new());
        for token in Tokenizer::from(text.trim()) {
            match token.map_err(|error| broken(connection, &format!("{file}: {error}")))? {
                Token::ElementStart { local, .. } => (element, attributes) = (local.as_str(), BTreeMap::new()),
                Token::Attribute { local, value, .. } => drop(attributes.insert(local.as_str(), value.as_str())),
                Token::ElementEnd { end: ElementEnd::Open | ElementEnd::Empty, .. } => {
                    let attribute = |name| attributes.get(name).copied();
                    match (element, attribute("name").or(attribute("href"))) {
                        ("include", Some(file)) => self.include(connection, file, depth + 1, deadline)?,
                        ("feature", Some("org.gnu.gdb.arm.m-profile")) => self.arch = Some(Arch::Arm),
                        ("feature", Some("org.gnu.gdb.riscv.cpu")) => self.arch = Some(Arch::RiscV),
                        ("reg", Some(name)) => self
                            .add(name, attribute("regnum"), attribute("bitsize"))
                            .ok_or_else(|| broken(connection, &format!("register {name:?} has no number or size")))?,
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, number: Option<&str>, bits: Option<&str>) -> Option<()> {
        let number = number.map_or(Some(self.next_number), |number| number.parse().ok())?;
        let bytes = bits?.parse::<u16>().ok()?.div_ceil(8).into();
        self.next_number = number.checked_add(1)?;
        if (1..=8).contains(self.sizes.entry(number).or_insert(bytes)) {
            self.numbers.entry(name.to_ascii_lowercase()).or_insert(number);
        }
        Some(())
    }
}
