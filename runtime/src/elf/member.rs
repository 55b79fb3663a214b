//! Finds a member of a structure in the debug information.

use addr2line::gimli::{AttributeValue, UnitOffset, constants as dw};

use super::Image;
use super::debug::dwarf;
use super::prototype::{Entry, Unit, text};

pub(crate) struct Member {
    pub offset: u64,
    /// Its length, if it is an array.
    pub elements: Option<u64>,
}

impl Member {
    /// The member of the first structure of this name that has one.
    pub fn find(image: &Image, structure: &str, member: &str) -> Option<Self> {
        let dwarf = dwarf(image)?;
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().ok()? {
            let Ok(unit) = dwarf.unit(header) else { continue };
            let unit = unit.unit_ref(&dwarf);
            let is_named = |entry: &_, name| text(unit, entry, dw::DW_AT_name) == Some(name);
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                if entry.tag() == dw::DW_TAG_structure_type
                    && is_named(entry, structure)
                    && let Some(found) = child(unit, entry.offset(), |child| is_named(child, member))
                {
                    return Some(Self { offset: offset(unit, &found)?, elements: elements(unit, &found) });
                }
            }
        }
        None
    }
}

fn child<'a>(unit: Unit<'a, '_>, parent: UnitOffset, is_wanted: impl Fn(&Entry<'a>) -> bool) -> Option<Entry<'a>> {
    let mut tree = unit.entries_tree(Some(parent)).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        if is_wanted(child.entry()) {
            return Some(child.entry().clone());
        }
    }
    None
}

fn offset<'a>(unit: Unit<'a, '_>, member: &Entry<'a>) -> Option<u64> {
    let location = member.attr_value(dw::DW_AT_data_member_location)?;
    // Before DWARF 3, it is an expression that adds the offset.
    location.udata_value().or_else(|| match location.exprloc_value()?.operations(unit.encoding()).next() {
        Ok(Some(addr2line::gimli::Operation::PlusConstant { value })) => Some(value),
        _ => None,
    })
}

fn elements<'a>(unit: Unit<'a, '_>, member: &Entry<'a>) -> Option<u64> {
    let AttributeValue::UnitRef(array) = member.attr_value(dw::DW_AT_type)? else { return None };
    let range = child(unit, array, |child| child.tag() == dw::DW_TAG_subrange_type)?;
    let number = |attribute| range.attr_value(attribute)?.udata_value();
    number(dw::DW_AT_count).or_else(|| number(dw::DW_AT_upper_bound)?.checked_add(1))
}
