//! The signatures of the micro-kernels in `kernels/microrig_tuned.h` that work on four `int8` or two `int16` in a word.

use crate::loops::Kernel;
use crate::loops::Type::Int;
use crate::lower::kernels::kernels;

kernels! {
    EVEN = mr_even(Int) -> Int;
    ODD = mr_odd(Int) -> Int;
    LOWS = mr_lows(Int, Int) -> Int;
    HIGHS = mr_highs(Int, Int) -> Int;
    BYTE = mr_byte(Int, Int) -> Int;
    HALF = mr_half(Int, Int) -> Int;
    DOT = mr_dot(Int, Int) -> Int;
    ADD_DOT = mr_add_dot(Int, Int, Int) -> Int;
    ADD_BY_LOW = mr_add_by_low(Int, Int, Int) -> Int;
    ADD_BY_HIGH = mr_add_by_high(Int, Int, Int) -> Int;
    ADD_EVEN = mr_add_even(Int, Int) -> Int;
    ADD_ODD = mr_add_odd(Int, Int) -> Int;
    LARGER_FOUR = mr_larger_four(Int, Int) -> Int;
}

/// Two `int16` as a word, the first lowest.
pub(super) fn pair(low: i32, high: i32) -> i32 {
    low & 0xffff | high << 16
}
