//! Turns an SVD device's arrays, clusters and derived elements into a list of registers, with bounded work.

use std::ops::Range;

use svd_parser::svd::{Device, MaybeArray, Peripheral, RegisterCluster, RegisterProperties};

use crate::support::text::shortened;

/// Peripherals, clusters and registers, counting each element of an array.
const MAX_INSTANCES: u32 = 1 << 19;
/// Of clusters in clusters, and of elements derived from derived elements.
const MAX_DEPTH: usize = 16;
/// Of names, in looking for what elements are derived from.
const MAX_COMPARISONS: usize = 1 << 26;
const MAX_NAME_LETTERS: usize = 80;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct NamedRegister {
    /// Such as `DMA1.CH[2].CR`.
    pub name: String,
    /// From 1 to 8 bytes.
    pub range: Range<u64>,
    pub reset: u64,
}

/// What an element takes from the one that it is derived from, or else from the one that it lies in.
#[derive(Clone, Copy)]
struct Defaults {
    bits: Option<u32>,
    reset: Option<u64>,
}

impl Defaults {
    fn of(properties: &RegisterProperties) -> Self {
        Self { bits: properties.size, reset: properties.reset_value }
    }

    fn or(self, other: Self) -> Self {
        Self { bits: self.bits.or(other.bits), reset: self.reset.or(other.reset) }
    }
}

/// A peripheral, a cluster or a register.
#[derive(Clone, Copy)]
struct Element<'a> {
    name: &'a str,
    offset: u64,
    /// For an array: how many, how far apart, and their indexes unless those count from 0.
    array: Option<(u32, u32, Option<&'a [String]>)>,
    derived_from: Option<&'a str>,
    defaults: Defaults,
    /// A register has none.
    children: Option<&'a [RegisterCluster]>,
}

fn array_of<T>(element: &MaybeArray<T>) -> Option<(u32, u32, Option<&[String]>)> {
    match element {
        MaybeArray::Single(_) => None,
        MaybeArray::Array(_, array) => Some((array.dim, array.dim_increment, array.dim_index.as_deref())),
    }
}

impl<'a> Element<'a> {
    fn of_peripheral(peripheral: &'a Peripheral) -> Self {
        Self {
            name: &peripheral.name,
            offset: peripheral.base_address,
            array: array_of(peripheral),
            derived_from: peripheral.derived_from.as_deref(),
            defaults: Defaults::of(&peripheral.default_register_properties),
            children: Some(peripheral.registers.as_deref().unwrap_or_default()),
        }
    }

    fn of_child(child: &'a RegisterCluster) -> Self {
        match child {
            RegisterCluster::Register(register) => Self {
                name: &register.name,
                offset: register.address_offset.into(),
                array: array_of(register),
                derived_from: register.derived_from.as_deref(),
                defaults: Defaults::of(&register.properties),
                children: None,
            },
            RegisterCluster::Cluster(cluster) => Self {
                name: &cluster.name,
                offset: cluster.address_offset.into(),
                array: array_of(cluster),
                derived_from: cluster.derived_from.as_deref(),
                defaults: Defaults::of(&cluster.default_register_properties),
                children: Some(&cluster.children),
            },
        }
    }
}

/// Where the elements that are being visited lie.
struct Parent {
    /// Empty, or ending with a dot.
    prefix: String,
    address: u64,
    defaults: Defaults,
    depth: usize,
}

struct Flattener<'a> {
    device: &'a Device,
    text: &'a str,
    registers: Vec<NamedRegister>,
    instances: u32,
    comparisons: usize,
}

/// The registers of a device, which was parsed from `text`.
pub(super) fn flatten(device: &Device, text: &str) -> Result<Vec<NamedRegister>, String> {
    let mut flattener = Flattener { device, text, registers: Vec::new(), instances: 0, comparisons: 0 };
    let defaults = Defaults::of(&device.default_register_properties);
    let root = Parent { prefix: String::new(), address: 0, defaults, depth: 0 };
    for peripheral in &device.peripherals {
        flattener.visit(Element::of_peripheral(peripheral), &[], &root)?;
    }
    Ok(flattener.registers)
}

impl<'a> Flattener<'a> {
    fn visit(&mut self, element: Element<'a>, siblings: &'a [RegisterCluster], parent: &Parent) -> Result<(), String> {
        let (count, stride, indexes) = element.array.unwrap_or((1, 0, None));
        self.instances = self.instances.saturating_add(count.max(1));
        if self.instances > MAX_INSTANCES {
            let problem = format!("takes the file past {MAX_INSTANCES} registers and clusters; lower a <dim>");
            return Err(self.refusal(&element, &problem));
        }
        if parent.depth > MAX_DEPTH {
            return Err(self.refusal(&element, &format!("lies over {MAX_DEPTH} clusters deep, or in itself; move it")));
        }
        let (defaults, lists) = self.inherit(element, siblings)?;
        let defaults = defaults.or(parent.defaults);
        for index in 0..count {
            let label = indexes.and_then(|indexes| indexes.get(index as usize));
            let label = label.map_or_else(|| index.to_string(), |label| label.trim().chars().take(32).collect());
            let name = shortened(&(parent.prefix.clone() + &element.name.replacen("%s", &label, 1)), MAX_NAME_LETTERS);
            let offset = element.offset.saturating_add(u64::from(index) * u64::from(stride));
            let address = parent.address.saturating_add(offset);
            if element.children.is_some() {
                let inner = Parent { prefix: name + ".", address, defaults, depth: parent.depth + 1 };
                for list in &lists {
                    list.iter().try_for_each(|child| self.visit(Element::of_child(child), list, &inner))?;
                }
            } else if address < 1 << 32 {
                let bytes = u64::from(defaults.bits.unwrap_or(32).div_ceil(8).clamp(1, 8));
                let reset = defaults.reset.unwrap_or(0);
                self.registers.push(NamedRegister { name, range: address..address + bytes, reset });
            }
        }
        Ok(())
    }

    /// An element's defaults and its lists of children: its own first, and then those that it is derived from.
    fn inherit(
        &mut self,
        element: Element<'a>,
        mut siblings: &'a [RegisterCluster],
    ) -> Result<(Defaults, Vec<&'a [RegisterCluster]>), String> {
        let (mut defaults, mut lists, mut current) = (element.defaults, Vec::new(), element);
        for _ in 0..MAX_DEPTH {
            defaults = defaults.or(current.defaults);
            lists.extend(current.children);
            let Some(path) = current.derived_from else { return Ok((defaults, lists)) };
            let found = self.find(path, siblings);
            if self.comparisons > MAX_COMPARISONS {
                return Err(self.refusal(&element, "is one derived element too many; write some of them out"));
            }
            let missing = || format!("is derived from `{}`, which the file lacks; correct that", shortened(path, 80));
            (current, siblings) = found.ok_or_else(|| self.refusal(&current, &missing()))?;
        }
        Err(self.refusal(&element, &format!("is derived from itself, or in over {MAX_DEPTH} steps; correct that")))
    }

    /// The element that a path names, with its siblings. The path starts at one of `siblings`, or at a peripheral.
    fn find(
        &mut self,
        path: &str,
        mut siblings: &'a [RegisterCluster],
    ) -> Option<(Element<'a>, &'a [RegisterCluster])> {
        let mut names = path.split('.');
        let first = names.next()?;
        let mut found = self.child_named(first, siblings).or_else(|| self.peripheral_named(first))?;
        for name in names {
            // A derived peripheral usually lists no registers of its own.
            if let (Some([]), Some(base)) = (found.children, found.derived_from) {
                found = self.peripheral_named(base)?;
            }
            siblings = found.children?;
            found = self.child_named(name, siblings)?;
        }
        Some((found, siblings))
    }

    fn child_named(&mut self, name: &str, children: &'a [RegisterCluster]) -> Option<Element<'a>> {
        self.comparisons += children.len();
        children.iter().map(Element::of_child).find(|child| child.name == name)
    }

    fn peripheral_named(&mut self, name: &str) -> Option<Element<'a>> {
        self.comparisons += self.device.peripherals.len();
        self.device.peripherals.iter().find(|peripheral| peripheral.name == name).map(Element::of_peripheral)
    }

    /// The line is known if only one element has the name.
    fn refusal(&self, element: &Element, problem: &str) -> String {
        let tag = format!("<name>{}</name>", element.name);
        let mut lines = self.text.lines().enumerate().filter(|(_, line)| line.contains(&tag));
        let place = match (lines.next(), lines.next()) {
            (Some((index, _)), None) => format!("line {}: ", index + 1),
            _ => String::new(),
        };
        format!("{place}`{}` {problem}", shortened(element.name, MAX_NAME_LETTERS))
    }
}
