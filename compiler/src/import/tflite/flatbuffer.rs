//! Reads FlatBuffers tables, checking every offset. Any read that leaves the file is an error.

use crate::import::Read;

fn damaged() -> String {
    "the model is truncated or damaged; export or download it again".into()
}

/// A little-endian number.
pub(super) trait Scalar: Copy {
    const BYTES: usize;
    fn from_bytes(bytes: &[u8]) -> Self;
}

macro_rules! scalars {
    ($($number:ty),*) => {$(
        impl Scalar for $number {
            const BYTES: usize = size_of::<Self>();

            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("callers pass exactly BYTES"))
            }
        }
    )*};
}

scalars!(i8, u8, u16, i32, u32, i64, u64, f32);

pub(super) fn slice(file: &[u8], start: usize, bytes: usize) -> Read<&[u8]> {
    file.get(start..).and_then(|rest| rest.get(..bytes)).ok_or_else(damaged)
}

fn number<T: Scalar>(file: &[u8], at: usize) -> Read<T> {
    slice(file, at, T::BYTES).map(T::from_bytes)
}

/// Where the offset stored at a position leads.
fn follow(file: &[u8], at: usize) -> Read<usize> {
    Ok(at + number::<u32>(file, at)? as usize)
}

pub(super) type Scalars<'a, T> = std::iter::Map<std::slice::ChunksExact<'a, u8>, fn(&[u8]) -> T>;

/// A field of one of the schema's tables.
pub(super) trait Field: Copy {
    /// How many fields its table has.
    const COUNT: usize;
    fn number(self) -> usize;
}

/// A table. One that is absent reads as all defaults.
#[derive(Clone, Copy, Default)]
pub(super) struct Table<'a> {
    file: &'a [u8],
    start: usize,
    /// The offset of each field from the start, two bytes each.
    offsets: &'a [u8],
}

impl<'a> Table<'a> {
    pub fn root(file: &'a [u8]) -> Read<Self> {
        Self::at(file, follow(file, 0)?)
    }

    fn at(file: &'a [u8], start: usize) -> Read<Self> {
        let layout = start.checked_add_signed(-(number::<i32>(file, start)? as isize)).ok_or_else(damaged)?;
        let offsets = slice(file, layout, number::<u16>(file, layout)?.into())?.get(4..).ok_or_else(damaged)?;
        Ok(Self { file, start, offsets })
    }

    fn position(&self, field: usize) -> Option<usize> {
        number::<u16>(self.offsets, 2 * field)
            .ok()
            .filter(|offset| *offset != 0)
            .map(|offset| self.start + usize::from(offset))
    }

    /// Whether it has a field beyond the first so many.
    pub fn has_more_than(&self, count: usize) -> bool {
        self.offsets.iter().skip(2 * count).any(|byte| *byte != 0)
    }

    pub fn has(&self, field: impl Field) -> bool {
        self.position(field.number()).is_some()
    }

    pub fn scalar<T: Scalar>(&self, field: impl Field, default: T) -> Read<T> {
        self.position(field.number()).map_or(Ok(default), |at| number(self.file, at))
    }

    pub fn table(&self, field: impl Field) -> Read<Self> {
        self.position(field.number()).map_or(Ok(Self::default()), |at| Self::at(self.file, follow(self.file, at)?))
    }

    /// The position and bytes of a vector's elements.
    fn vector(&self, field: impl Field, element_bytes: usize) -> Read<(usize, &'a [u8])> {
        let Some(at) = self.position(field.number()) else { return Ok((0, &[])) };
        let start = follow(self.file, at)?;
        Ok((start + 4, slice(self.file, start + 4, number::<u32>(self.file, start)? as usize * element_bytes)?))
    }

    pub fn bytes(&self, field: impl Field) -> Read<&'a [u8]> {
        Ok(self.vector(field, 1)?.1)
    }

    /// A vector of numbers, decoded as it is used: many tables may share one long vector.
    pub fn scalars<T: Scalar>(&self, field: impl Field) -> Read<Scalars<'a, T>> {
        Ok(self.vector(field, T::BYTES)?.1.chunks_exact(T::BYTES).map(T::from_bytes))
    }

    pub fn tables<F: Field>(&self, field: F) -> Read<impl ExactSizeIterator<Item = Read<Self>> + use<'a, F>> {
        let file = self.file;
        let (start, offsets) = self.vector(field, 4)?;
        Ok((0..offsets.len() / 4).map(move |index| Self::at(file, follow(file, start + 4 * index)?)))
    }
}
