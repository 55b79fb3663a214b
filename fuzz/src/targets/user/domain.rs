//! The numbers that an element may be. Each is handled as its little-endian bits, so that every `int64` and NaN is exact.

use microrig_runtime::DType;
use microrig_sim::support::Random;
use serde::{Deserialize, Serialize};

/// The largest input of a model that is held to the reference. Sums of far larger ones overflow in some orders only.
pub(super) const MODERATE_FLOATS: Domain = Domain::Floats(-65536.0, 65536.0);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Domain {
    /// From the first to the second, both included.
    Integers(i64, i64),
    Floats(f64, f64),
    /// Infinities and NaN too.
    AllFloats,
}

fn float_bits(dtype: DType, number: f64) -> u64 {
    if dtype == DType::Float32 { (number as f32).to_bits().into() } else { number.to_bits() }
}

fn float(dtype: DType, bits: u64) -> f64 {
    if dtype == DType::Float32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn integer(dtype: DType, bits: u64) -> i64 {
    let spare = 64 - 8 * dtype.bytes();
    if dtype.is_unsigned() { bits as i64 } else { (bits << spare) as i64 >> spare }
}

fn integer_bits(dtype: DType, number: i64) -> u64 {
    number as u64 & u64::MAX >> (64 - 8 * dtype.bytes())
}

/// An element as `--arg` takes it.
pub(super) fn text(dtype: DType, bits: u64) -> String {
    match dtype {
        DType::Float32 => format!("{:?}", f32::from_bits(bits as u32)),
        DType::Float64 => format!("{:?}", f64::from_bits(bits)),
        _ => integer(dtype, bits).to_string(),
    }
}

impl Domain {
    pub fn whole(dtype: DType) -> Self {
        let spare = 64 - 8 * dtype.bytes();
        match (dtype.is_float(), dtype.is_unsigned()) {
            (true, _) => Self::AllFloats,
            (_, true) => Self::Integers(0, (u64::MAX >> spare) as i64),
            (_, false) => Self::Integers(i64::MIN >> spare, i64::MAX >> spare),
        }
    }

    /// Reads `LOW..HIGH` or one number, which must be finite and fit the type.
    pub fn parse(dtype: DType, text: &str) -> Option<Self> {
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        if let Self::Integers(least, most) = Self::whole(dtype) {
            let low = low.parse().ok()?;
            let high = high.parse().ok()?;
            return [least, low, high, most].is_sorted().then_some(Self::Integers(low, high));
        }
        let stored =
            |text: &str| Some(float(dtype, float_bits(dtype, text.parse().ok()?))).filter(|end| end.is_finite());
        let low = stored(low)?;
        let high = stored(high)?;
        (low <= high).then_some(Self::Floats(low, high))
    }

    /// Whether it could have come from [`Self::parse`] or [`Self::whole`].
    pub fn suits(self, dtype: DType) -> bool {
        match (self, Self::whole(dtype)) {
            (Self::Integers(low, high), Self::Integers(least, most)) => [least, low, high, most].is_sorted(),
            (Self::Floats(low, high), Self::AllFloats) => low <= high,
            (own, whole) => own == whole,
        }
    }

    /// The nearest of its elements.
    pub fn nearest(self, dtype: DType, bits: u64) -> u64 {
        match self {
            Self::Integers(low, high) => integer_bits(dtype, integer(dtype, bits).clamp(low, high)),
            Self::Floats(low, high) => match float(dtype, bits) {
                number if (low..=high).contains(&number) => bits,
                number => float_bits(dtype, if number > high { high } else { low }),
            },
            Self::AllFloats => bits,
        }
    }

    /// Zero, or the nearest to it.
    pub fn plainest(self, dtype: DType) -> u64 {
        self.nearest(dtype, 0)
    }

    /// An end, a neighbour of one, or a number at which arithmetic changes its ways.
    pub fn extreme(self, dtype: DType, stream: &mut Random) -> u64 {
        if let Self::Integers(low, high) = self {
            let power = (1i64 << stream.below(8 * dtype.bytes() - 1)) * stream.pick(&[1, -1]);
            let ends = [low, high, low, high, low.saturating_add(1), high.saturating_sub(1)];
            let others = [0, 1, -1, power, power - 1, power + 1];
            let choices = stream.pick(&[ends, others]);
            return integer_bits(dtype, stream.pick(&choices).clamp(low, high));
        }
        // The largest float, the least normal one and the least of all, by their bits.
        let infinity = float_bits(dtype, f64::INFINITY);
        let [largest, normal, least] = [infinity - 1, 1 << infinity.trailing_zeros(), 1].map(|bits| float(dtype, bits));
        let magnitudes = [f64::INFINITY, largest, normal, least, 0.0, 1.0, 0.5, 127.5, 16777216.0, 2147483648.0];
        let number = stream.pick(&magnitudes) * stream.pick(&[1.0, -1.0]);
        self.nearest(dtype, float_bits(dtype, if stream.below(12) == 0 { f64::NAN } else { number }))
    }

    /// Any element. `size`, from 0 to 7, is how far from zero it may be; from 4 up an integer may be anywhere.
    pub fn random(self, dtype: DType, size: usize, stream: &mut Random) -> u64 {
        if let Self::Integers(low, high) = self {
            let centre = 0.clamp(low, high);
            let reach = [2, 16, 256, 65536].get(size).copied();
            let (low, high) = reach.map_or((low, high), |reach| {
                (centre.saturating_sub(reach).max(low), centre.saturating_add(reach).min(high))
            });
            let offset = u128::from(stream.bits()) % (u128::from(high.abs_diff(low)) + 1);
            return integer_bits(dtype, low.wrapping_add_unsigned(offset as u64));
        }
        let unit = stream.signed_unit();
        let number = unit * [1.0, 1.0, 1.0, 1e-3, 4.0, 256.0, 1e4, 1e12][size];
        match self {
            Self::Floats(low, high) if size == 7 || !(low..=high).contains(&number) => {
                let anywhere = low * ((1.0 - unit) / 2.0) + high * ((1.0 + unit) / 2.0);
                self.nearest(dtype, float_bits(dtype, anywhere))
            }
            _ => float_bits(dtype, number),
        }
    }

    /// Elements that lie between the plainest and this one, the boldest first.
    pub fn simpler(self, dtype: DType, bits: u64) -> Vec<u64> {
        let plainest = self.plainest(dtype);
        let mut simpler: Vec<_> = if dtype.is_float() {
            let number = float(dtype, bits);
            // A float's bits grow with its size, and NaN's are past infinity's.
            let size = |bits: u64| float_bits(dtype, float(dtype, bits).abs());
            let wholes = [1f64.copysign(number), (number / 65536.0).trunc(), (number / 2.0).trunc(), number.trunc()];
            let wholes = wholes.into_iter().map(|whole| self.nearest(dtype, float_bits(dtype, whole)));
            wholes.filter(|whole| size(*whole) < size(bits)).collect()
        } else {
            let number = i128::from(integer(dtype, bits));
            let goal = i128::from(integer(dtype, plainest));
            let steps = (1..64).map(|halvings| (number - goal) / (1 << halvings)).take_while(|step| *step != 0);
            steps.map(|step| integer_bits(dtype, (number - step) as i64)).collect()
        };
        simpler.dedup();
        simpler.retain(|simpler| *simpler != plainest);
        simpler
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn domains() -> impl Iterator<Item = (DType, Domain)> {
        DType::ALL.iter().flat_map(|&dtype| {
            let ranges = ["7", "3..100", "-100..-3", "-5..5", "-3e38..3e38"].map(|text| Domain::parse(dtype, text));
            ranges.into_iter().flatten().chain([Domain::whole(dtype)]).map(move |domain| (dtype, domain))
        })
    }

    #[test]
    fn every_element_is_in_its_range_and_lowering_one_ends() {
        let mut stream = Random::new(0);
        for ((dtype, domain), round) in domains().flat_map(|each| (0..200).map(move |round| (each, round))) {
            for first in [domain.extreme(dtype, &mut stream), domain.random(dtype, round % 8, &mut stream)] {
                let chain = std::iter::successors(Some(first), |bits| domain.simpler(dtype, *bits).first().copied());
                let chain: Vec<_> = chain.take(2000).collect();
                assert!(chain.len() < 2000, "{dtype} {domain:?} {first:#x}");
                assert!(
                    chain.iter().all(|bits| domain.nearest(dtype, *bits) == *bits),
                    "{dtype} {domain:?} {chain:x?}"
                );
            }
        }
    }

    #[test]
    fn the_extremes_of_int64_are_exact() {
        let domain = Domain::whole(DType::Int64);
        let mut stream = Random::new(0);
        let seen: Vec<_> = (0..200).map(|_| domain.extreme(DType::Int64, &mut stream) as i64).collect();
        assert!([i64::MIN, i64::MIN + 1, i64::MAX - 1, i64::MAX].iter().all(|end| seen.contains(end)));
    }
}
