//! Holds a call's arguments to the prototype that a function's debug information gives.
//!
//! Arguments that the function would misread are an error. Those that it reads as they are given, though they look like
//! a mistake, get a note. Where the debug information is missing or unclear, nothing is said.

use addr2line::gimli::{self, AttributeValue, DebuggingInformationEntry, UnitRef, constants as dw};
use microrig_sim::support::counted;

use super::Image;
use super::debug::{Reader, dwarf};
use crate::{DType, Error};

/// A type with more typedefs and qualifiers than this is damaged.
const MAX_TYPE_DEPTH: usize = 64;
const CPP: [dw::DwLang; 6] = [
    dw::DW_LANG_C_plus_plus,
    dw::DW_LANG_C_plus_plus_03,
    dw::DW_LANG_C_plus_plus_11,
    dw::DW_LANG_C_plus_plus_14,
    dw::DW_LANG_C_plus_plus_17,
    dw::DW_LANG_C_plus_plus_20,
];

pub(super) type Entry<'a> = DebuggingInformationEntry<Reader<'a>>;
pub(super) type Unit<'a, 'b> = UnitRef<'b, Reader<'a>>;

/// An argument, as far as a prototype can tell.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are those of `Arg`")]
pub enum Passed {
    Tensor(DType),
    Pointer,
    I32(i32),
    I64(i64),
    F32,
    F64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Type {
    Integer {
        bytes: u64,
    },
    Float {
        bytes: u64,
    },
    Pointer(Box<Type>),
    Void,
    /// Such as a structure, which takes registers by rules of its own.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Prototype {
    /// Each one's name, if it has one, and its type.
    parameters: Vec<(Option<String>, Type)>,
    is_variadic: bool,
    result: Type,
}

pub(super) fn text<'a>(unit: Unit<'a, '_>, entry: &Entry<'a>, attribute: dw::DwAt) -> Option<&'a str> {
    str::from_utf8(unit.attr_string(entry.attr_value(attribute)?).ok()?.slice()).ok()
}

/// The type of a parameter, or that a function returns or a pointer points to.
fn type_of<'a>(unit: Unit<'a, '_>, entry: &Entry<'a>, depth: usize) -> Type {
    let found = match entry.attr_value(dw::DW_AT_type) {
        None => return Type::Void,
        Some(AttributeValue::UnitRef(offset)) if depth < MAX_TYPE_DEPTH => unit.entry(offset).ok(),
        Some(_) => None,
    };
    let Some(found) = found else { return Type::Other };
    let bytes = found.attr_value(dw::DW_AT_byte_size).and_then(|size| size.udata_value()).unwrap_or(0);
    match (found.tag(), found.attr_value(dw::DW_AT_encoding), bytes) {
        (
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type,
            ..,
        ) => type_of(unit, &found, depth + 1),
        (dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type, ..) => {
            Type::Pointer(Box::new(type_of(unit, &found, depth + 1)))
        }
        (dw::DW_TAG_base_type, Some(AttributeValue::Encoding(dw::DW_ATE_float)), 4 | 8) => Type::Float { bytes },
        (_, Some(AttributeValue::Encoding(dw::DW_ATE_float | dw::DW_ATE_complex_float)), _) => Type::Other,
        (dw::DW_TAG_base_type | dw::DW_TAG_enumeration_type, _, 1..=8) => Type::Integer { bytes },
        _ => Type::Other,
    }
}

impl Prototype {
    /// That of the global function with this symbol, if all that describe it agree.
    pub fn find(image: &Image, symbol: &str) -> Option<Self> {
        let dwarf = dwarf(image)?;
        let mut found = Vec::new();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().ok()? {
            let unit = dwarf.unit(header).ok()?;
            found.extend(Self::find_in(unit.unit_ref(&dwarf), symbol).ok()?);
        }
        let first = found.pop()?;
        let is_alike = |other: &Self| other.types().eq(first.types()) && other.is_variadic == first.is_variadic;
        if found.iter().all(is_alike) { Some(first) } else { None }
    }

    fn find_in(unit: Unit, symbol: &str) -> gimli::Result<Option<Self>> {
        let mut is_cpp = false;
        // A unit that is built with `-g1` names its functions, and gives none of them any parameters.
        let mut has_types = false;
        let mut found = None;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            if let Some(AttributeValue::Language(language)) = entry.attr_value(dw::DW_AT_language) {
                is_cpp = CPP.contains(&language);
            }
            has_types |= entry.has_attr(dw::DW_AT_type);
            let is_wanted = entry.tag() == dw::DW_TAG_subprogram
                && entry.has_attr(dw::DW_AT_external)
                // Assembly has no prototype, and old-style C has its arguments promoted.
                && (is_cpp || entry.has_attr(dw::DW_AT_prototyped))
                && match text(unit, entry, dw::DW_AT_linkage_name) {
                    Some(linkage_name) if symbol.starts_with("_Z") => linkage_name == symbol,
                    // A caller's declaration may be the very mistake.
                    _ if entry.has_attr(dw::DW_AT_declaration) => false,
                    linkage_name => linkage_name.or(text(unit, entry, dw::DW_AT_name)) == Some(symbol),
                };
            if is_wanted && found.is_none() {
                found = Some(Self::read(unit, entry)?);
            }
        }
        Ok(if has_types || !is_cpp { found } else { None })
    }

    fn read<'a>(unit: Unit<'a, '_>, function: &Entry<'a>) -> gimli::Result<Self> {
        let mut prototype = Self { parameters: Vec::new(), is_variadic: false, result: type_of(unit, function, 0) };
        let mut tree = unit.entries_tree(Some(function.offset()))?;
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            let entry = child.entry();
            match entry.tag() {
                dw::DW_TAG_formal_parameter => {
                    let name = text(unit, entry, dw::DW_AT_name).map(String::from);
                    prototype.parameters.push((name, type_of(unit, entry, 0)));
                }
                dw::DW_TAG_GNU_formal_parameter_pack => prototype.parameters.push((None, Type::Other)),
                dw::DW_TAG_unspecified_parameters => prototype.is_variadic = true,
                _ => {}
            }
        }
        Ok(prototype)
    }

    fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().map(|(_, own)| own)
    }

    /// Gives notes, or an error.
    pub fn check(&self, function: &str, arguments: &[Passed], word_bytes: u64) -> Result<Vec<String>, Error> {
        if self.result == Type::Other || self.types().any(|own| matches!(own, Type::Other | Type::Void)) {
            return Ok(vec![format!(
                "the arguments are not checked against the prototype of `{function}`, which takes or returns a structure \
                 or another type that no argument stands for"
            )]);
        }
        let wrong = |problem| Err(Error::WrongArguments { function: function.into(), problem });
        let takes = counted(self.parameters.len() as u64, "argument");
        let mut notes = Vec::new();
        for (index, (name, own)) in self.parameters.iter().enumerate() {
            let number = index + 1;
            let parameter = name.as_ref().map_or(format!("parameter {number}"), |name| format!("parameter `{name}`"));
            let Some(&argument) = arguments.get(index) else {
                let given = arguments.len();
                return wrong(format!("it takes {takes}, and is given {given}; pass {} for {parameter}", own.wanted()));
            };
            if !own.accepts(argument, word_bytes) {
                let (given, own, wanted) = (argument.describe(), own.describe(), own.wanted());
                return wrong(format!("argument {number} is {given}, but {parameter} is {own}; pass {wanted}"));
            }
            if let Some(doubt) = own.doubt(argument) {
                notes.push(format!(
                    "argument {number} of `{function}` is {doubt}, but {parameter} is {}",
                    own.describe()
                ));
            }
        }
        let extra = &arguments[self.parameters.len()..];
        if self.is_variadic && extra.iter().any(|argument| matches!(argument, Passed::F32 | Passed::F64)) {
            notes.push(format!("`{function}` is variadic, so it may not look for a float argument where it is passed"));
        } else if !self.is_variadic && !extra.is_empty() {
            notes.push(format!("`{function}` takes {takes}, and is given {}; it ignores the rest", arguments.len()));
        }
        Ok(notes)
    }
}

impl Passed {
    fn describe(self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Pointer => "a pointer",
            Self::I32(_) => "an i32",
            Self::I64(_) => "an i64",
            Self::F32 => "an f32",
            Self::F64 => "an f64",
        }
    }
}

impl Type {
    /// Whether a parameter of this type is read from where the argument is put, with the argument's value.
    fn accepts(&self, argument: Passed, word_bytes: u64) -> bool {
        match (self, argument) {
            (Self::Float { bytes }, Passed::F32) => *bytes == 4,
            (Self::Float { bytes }, Passed::F64) => *bytes == 8,
            (Self::Pointer(_), Passed::Tensor(_) | Passed::Pointer | Passed::I32(_)) => true,
            (Self::Pointer(_), Passed::I64(_)) => word_bytes == 8,
            (Self::Integer { bytes }, Passed::Tensor(_) | Passed::Pointer) => *bytes == word_bytes,
            (Self::Integer { bytes }, Passed::I32(_)) => *bytes <= word_bytes,
            (Self::Integer { bytes }, Passed::I64(value)) => {
                *bytes == 8 || (word_bytes == 8 && i32::try_from(value).is_ok())
            }
            _ => false,
        }
    }

    /// What is suspect about an argument that it accepts.
    fn doubt(&self, argument: Passed) -> Option<String> {
        match (self, argument) {
            (Self::Integer { .. }, Passed::Tensor(_)) => Some("a tensor's address".into()),
            (Self::Integer { bytes: bytes @ 1..4 }, Passed::I32(value)) => {
                let fits = (-1 << (8 * bytes - 1)..1 << (8 * bytes)).contains(&value);
                if fits { None } else { Some(value.to_string()) }
            }
            (Self::Pointer(element), Passed::Tensor(dtype)) => {
                let suits = match **element {
                    // Any data may be seen as bytes.
                    Self::Integer { bytes: 1 } => true,
                    // C has no type for a half-precision float, so its bits go in an integer.
                    Self::Integer { bytes } => bytes == dtype.bytes() as u64 && (!dtype.is_float() || bytes == 2),
                    Self::Float { bytes } => bytes == dtype.bytes() as u64 && dtype.is_float(),
                    _ => true,
                };
                if suits { None } else { Some(format!("a tensor of {dtype}")) }
            }
            _ => None,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Integer { bytes } => format!("an integer of {} bits", 8 * bytes),
            Self::Float { bytes: 4 } => "a `float`".into(),
            Self::Float { .. } => "a `double`".into(),
            Self::Pointer(element) if matches!(**element, Self::Integer { .. } | Self::Float { .. }) => {
                format!("a pointer to {}", element.describe())
            }
            _ => "a pointer".into(),
        }
    }

    fn wanted(&self) -> &'static str {
        match self {
            Self::Integer { bytes: 8 } => "an i64",
            Self::Integer { .. } => "an i32",
            Self::Float { bytes: 4 } => "an f32",
            Self::Float { .. } => "an f64",
            _ => "a tensor",
        }
    }
}
