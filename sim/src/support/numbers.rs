//! Counts and sizes, as people write and read them.

/// A number with commas between its thousands, as messages and tables print it.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A count with its unit, such as "1 byte" or "8,000 bytes".
pub fn counted(number: u64, unit: &str) -> String {
    format!("{} {unit}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A size in the largest unit that divides it.
pub fn format_size(bytes: u64) -> String {
    let unit = [(20, "MiB"), (10, "KiB")].into_iter().find(|(power, _)| bytes.trailing_zeros() >= *power);
    unit.map_or_else(|| counted(bytes, "byte"), |(power, unit)| format!("{} {unit}", bytes >> power))
}

/// Which units may follow a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Units {
    /// None: it counts something other than bytes.
    None,
    /// `KiB` and `MiB`. `K` and `M` alone are refused: they mean 1,000 to some people and 1,024 to others.
    Binary,
    /// Those, and `k`, `K` and `M` with the same meanings, as a linker script has them.
    BinaryOrShort,
}

/// Reads such as `65536`, `8_000` or `64 KiB`. There is no value if it does not fit in 64 bits.
pub fn parse_size(text: &str, units: Units) -> Option<u64> {
    let end = text.find(|letter| !matches!(letter, '0'..='9' | '_')).unwrap_or(text.len());
    let (digits, unit) = text.split_at(end);
    let factor = match (unit.trim_start(), units) {
        ("", _) => 1,
        (_, Units::None) => return None,
        ("KiB", _) | ("k" | "K", Units::BinaryOrShort) => 1 << 10,
        ("MiB", _) | ("M", Units::BinaryOrShort) => 1 << 20,
        _ => return None,
    };
    digits.replace('_', "").parse::<u64>().ok()?.checked_mul(factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_read_only_where_its_unit_is_allowed() {
        let spellings = [
            ("8_000", [Some(8000); 3]),
            ("8 KiB", [None, Some(8192), Some(8192)]),
            ("1_0MiB", [None, Some(10 << 20), Some(10 << 20)]),
            ("8k", [None, None, Some(8192)]),
            ("2M", [None, None, Some(2 << 20)]),
            ("KiB", [None; 3]),
            ("-1", [None; 3]),
            ("1.5KiB", [None; 3]),
            ("18446744073709551615KiB", [None; 3]),
        ];
        for (text, sizes) in spellings {
            let read = [Units::None, Units::Binary, Units::BinaryOrShort].map(|units| parse_size(text, units));
            assert_eq!(read, sizes, "{text}");
        }
    }
}
