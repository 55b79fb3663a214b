/* SPDX-License-Identifier: MIT-0
 * What tuned steps call to move bytes, to work on four int8 at once, and to rescale. Each function that uses a core's
 * own instructions has plain C beside it, which gives the same results. Define MR_PORTABLE to use only that. */
#ifndef MICRORIG_TUNED_H
#define MICRORIG_TUNED_H

#include "microrig_kernels.h"

#if defined(__GNUC__) && !defined(MR_PORTABLE)
#define MR_GNU
/* Every step calls one copy of such a function. */
#define MR_SHARED static __attribute__((noinline, unused))
#define MR_INLINE static inline __attribute__((always_inline))
#define MR_RARELY(condition) __builtin_expect(condition, 0)
#else
#define MR_SHARED static inline
#define MR_INLINE static inline
#define MR_RARELY(condition) (condition)
#endif

/* The count must not pass that of a loop over a local array. For RV64 at -Og, GCC keeps the copies that can never
 * run, and their stores past the array's end leave the stack with no bound. */
#define MR_PRAGMA(text) _Pragma(#text)
#if defined(MR_GNU) && defined(__clang__)
#define MR_UNROLLED(count) MR_PRAGMA(unroll count)
#elif defined(MR_GNU) && __GNUC__ >= 8
#define MR_UNROLLED(count) MR_PRAGMA(GCC unroll count)
#else
#define MR_UNROLLED(count)
#endif

#if defined(MR_GNU) && defined(__thumb__) && !defined(__ARMEB__)
#if defined(__ARM_FEATURE_UNALIGNED) && !defined(MR_ALIGNED_ONLY)
#define MR_UNALIGNED
#endif
#if defined(__thumb2__) && defined(__ARM_FEATURE_SIMD32)
#define MR_DSP
#endif
#if defined(__thumb2__) && defined(__ARM_FP)
#define MR_FPU
#endif
#ifdef __ARM_ARCH_6M__
#define MR_ARMV6M
#endif
#endif

#ifdef MR_UNALIGNED
typedef uint32_t mr_word __attribute__((may_alias, aligned(1)));
#define MR_HAS_WORDS(address) 1
#elif defined(MR_GNU)
typedef uint32_t mr_word __attribute__((may_alias));
#define MR_HAS_WORDS(address) ((address) % 4 == 0)
#else
typedef uint32_t mr_word;
#define MR_HAS_WORDS(address) 0
#endif

MR_SHARED void mr_copy(void *destination, const void *source, int32_t bytes) {
    unsigned char *to = (unsigned char *)destination;
    const unsigned char *from = (const unsigned char *)source;
    unsigned char *const end = to + bytes;
    if (MR_HAS_WORDS((uintptr_t)to | (uintptr_t)from)) {
        unsigned char *const end_of_lines = end - (bytes & 15);
        unsigned char *const end_of_words = end - (bytes & 3);
        for (; to != end_of_lines; to += 16, from += 16) {
            mr_word *const line = (mr_word *)(void *)to;
            const mr_word *const words = (const mr_word *)(const void *)from;
            line[0] = words[0];
            line[1] = words[1];
            line[2] = words[2];
            line[3] = words[3];
        }
        for (; to != end_of_words; to += 4, from += 4) {
            *(mr_word *)(void *)to = *(const mr_word *)(const void *)from;
        }
    }
    while (to != end) {
        *to++ = *from++;
    }
}

/* The same for a few bytes, whose number the compiler knows. */
MR_INLINE void mr_copy_short(void *destination, const void *source, int32_t bytes) {
    int32_t done = 0;
#ifdef MR_UNALIGNED
    MR_UNROLLED(16) for (; done + 4 <= bytes; done += 4) {
        ((mr_word *)destination)[done / 4] = ((const mr_word *)source)[done / 4];
    }
#endif
    MR_UNROLLED(16) for (; done < bytes; done++) {
        ((unsigned char *)destination)[done] = ((const unsigned char *)source)[done];
    }
}

MR_SHARED void mr_fill(void *destination, int32_t byte, int32_t bytes) {
    unsigned char *to = (unsigned char *)destination;
    unsigned char *const end = to + bytes;
    if (MR_HAS_WORDS((uintptr_t)to)) {
        unsigned char *const end_of_lines = end - (bytes & 15);
        const uint32_t word = (uint8_t)byte * UINT32_C(0x01010101);
        for (; to != end_of_lines; to += 16) {
            mr_word *const line = (mr_word *)(void *)to;
            line[0] = line[1] = line[2] = line[3] = word;
        }
    }
    while (to != end) {
        *to++ = (unsigned char)byte;
    }
}

/* A word holds four int8 or two int16, the first lowest. The comments name its parts from the lowest up. */
#ifdef MR_DSP

/* Being volatile keeps these in the order written, which needs the fewest registers. */
#define MR_INSTRUCTION(text, ...)                            \
    int32_t result;                                          \
    __asm__ __volatile__(text : "=r"(result) : __VA_ARGS__); \
    return result

MR_INLINE int32_t mr_four(const int8_t *bytes) {
    if (MR_RARELY(!MR_HAS_WORDS((uintptr_t)bytes))) {
        /* Being volatile keeps these from becoming one load again. */
        const volatile uint8_t *const each = (const volatile uint8_t *)bytes;
        return (int32_t)(each[0] | (uint32_t)each[1] << 8 | (uint32_t)each[2] << 16 | (uint32_t)each[3] << 24);
    }
    return (int32_t)*(const mr_word *)(const void *)bytes;
}
MR_INLINE int32_t mr_even(int32_t a) { MR_INSTRUCTION("sxtb16 %0, %1", "r"(a)); }
MR_INLINE int32_t mr_odd(int32_t a) { MR_INSTRUCTION("sxtb16 %0, %1, ror #8", "r"(a)); }
MR_INLINE int32_t mr_lows(int32_t a, int32_t b) { MR_INSTRUCTION("pkhbt %0, %1, %2, lsl #16", "r"(a), "r"(b)); }
MR_INLINE int32_t mr_highs(int32_t a, int32_t b) { MR_INSTRUCTION("pkhtb %0, %2, %1, asr #16", "r"(a), "r"(b)); }
MR_INLINE int32_t mr_dot(int32_t a, int32_t b) { MR_INSTRUCTION("smuad %0, %1, %2", "r"(a), "r"(b)); }
MR_INLINE int32_t mr_add_dot(int32_t sum, int32_t a, int32_t b) {
    MR_INSTRUCTION("smlad %0, %1, %2, %3", "r"(a), "r"(b), "r"(sum));
}
MR_INLINE int32_t mr_add_by_low(int32_t sum, int32_t a, int32_t b) {
    MR_INSTRUCTION("smlabb %0, %1, %2, %3", "r"(a), "r"(b), "r"(sum));
}
MR_INLINE int32_t mr_add_by_high(int32_t sum, int32_t a, int32_t b) {
    MR_INSTRUCTION("smlabt %0, %1, %2, %3", "r"(a), "r"(b), "r"(sum));
}
MR_INLINE int32_t mr_add_even(int32_t pair, int32_t a) { MR_INSTRUCTION("sxtab16 %0, %1, %2", "r"(pair), "r"(a)); }
MR_INLINE int32_t mr_add_odd(int32_t pair, int32_t a) {
    MR_INSTRUCTION("sxtab16 %0, %1, %2, ror #8", "r"(pair), "r"(a));
}
MR_INLINE int32_t mr_larger_four(int32_t a, int32_t b) {
    int32_t result;
    __asm__("ssub8 %0, %1, %2\n sel %0, %1, %2" : "=&r"(result) : "r"(a), "r"(b) : "cc");
    return result;
}
MR_INLINE int32_t mr_add_top(int32_t sum, int32_t a, int32_t b) {
    MR_INSTRUCTION("smmla %0, %1, %2, %3", "r"(a), "r"(b), "r"(sum));
}
MR_INLINE int32_t mr_add_rounded_top(int32_t sum, int32_t a, int32_t b) {
    MR_INSTRUCTION("smmlar %0, %1, %2, %3", "r"(a), "r"(b), "r"(sum));
}

#else

MR_INLINE int32_t mr_pair(int32_t low, int32_t high) { return (int32_t)((uint16_t)low | (uint32_t)high << 16); }
MR_INLINE int32_t mr_four(const int8_t *bytes) {
    return mr_pair((uint8_t)bytes[0] + bytes[1] * 256, (uint8_t)bytes[2] + bytes[3] * 256);
}
/* From a0 a1 a2 a3, the int16 a0 a2; and a1 a3. */
MR_INLINE int32_t mr_even(int32_t a) { return mr_pair((int8_t)a, (int8_t)(a >> 16)); }
MR_INLINE int32_t mr_odd(int32_t a) { return mr_even(a >> 8); }
/* From a0 a1 a2 a3 and b0 b1 b2 b3, a0 a1 b0 b1; and a2 a3 b2 b3. */
MR_INLINE int32_t mr_lows(int32_t a, int32_t b) { return mr_pair(a, b); }
MR_INLINE int32_t mr_highs(int32_t a, int32_t b) { return mr_pair(a >> 16, b >> 16); }
/* From the int16 a0 a1 and b0 b1, a0 * b0 + a1 * b1. */
MR_INLINE int32_t mr_dot(int32_t a, int32_t b) { return (int16_t)a * (int16_t)b + (a >> 16) * (b >> 16); }
MR_INLINE int32_t mr_add_dot(int32_t sum, int32_t a, int32_t b) { return sum + mr_dot(a, b); }
/* The sum plus a0 * b0; and plus a0 * b1. */
MR_INLINE int32_t mr_add_by_low(int32_t sum, int32_t a, int32_t b) { return sum + (int16_t)a * (int16_t)b; }
MR_INLINE int32_t mr_add_by_high(int32_t sum, int32_t a, int32_t b) { return sum + (int16_t)a * (b >> 16); }
/* Two int16 plus a0 and a2; and plus a1 and a3. */
MR_INLINE int32_t mr_add_even(int32_t pair, int32_t a) {
    return mr_pair((int16_t)pair + (int8_t)a, (pair >> 16) + (int8_t)(a >> 16));
}
MR_INLINE int32_t mr_add_odd(int32_t pair, int32_t a) { return mr_add_even(pair, a >> 8); }
/* The larger in each of the four places. */
MR_INLINE int32_t mr_larger_four(int32_t a, int32_t b) {
    uint32_t result = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        result |= (uint32_t)(uint8_t)mr_max((int8_t)(a >> shift), (int8_t)(b >> shift)) << shift;
    }
    return (int32_t)result;
}
/* The sum plus a * b / 2^32, rounded down; and with halves rounded up. */
MR_INLINE int32_t mr_add_top(int32_t sum, int32_t a, int32_t b) { return sum + (int32_t)((int64_t)a * b >> 32); }
MR_INLINE int32_t mr_add_rounded_top(int32_t sum, int32_t a, int32_t b) {
    return sum + (int32_t)(((int64_t)a * b + (INT64_C(1) << 31)) >> 32);
}

#endif

/* One of a word's four int8, or of its two int16. */
MR_INLINE int32_t mr_byte(int32_t four, int32_t index) { return (int8_t)(four >> 8 * index); }
MR_INLINE int32_t mr_half(int32_t pair, int32_t index) { return (int16_t)(pair >> 16 * index); }

/* A result is first estimated in fixed point, with a known bound on the error. Unless the estimate is that near to a
 * tie, its whole part is what exact arithmetic would round to. If it is, the step does the exact arithmetic. */

/* offset + value * multiplier / 2^32, too low by less than 3. The multiplier is not negative. */
MR_INLINE int32_t mr_estimate(int32_t value, int32_t multiplier, int32_t offset) {
#ifdef MR_ARMV6M
    /* This core multiplies only to 32 bits. */
    const int32_t high = value >> 16, low = value & 0xffff;
    const int32_t middle = (high * (multiplier & 0xffff) >> 16) + (low * (multiplier >> 16) >> 16);
    return offset + (high * (multiplier >> 16) + middle);
#else
    return mr_add_top(offset, value, multiplier);
#endif
}

/* The mask has the estimate's fractional bits, but for those that its error may reach. */
MR_INLINE int32_t mr_is_near_tie(int32_t estimate, int32_t mask) { return MR_RARELY((estimate & mask) == 0) != 0; }

MR_INLINE int32_t mr_whole_part(int32_t estimate, int32_t fractional_bits) { return estimate >> fractional_bits; }

/* The nearest int8. */
MR_INLINE int32_t mr_saturate(int32_t value) {
#if defined(MR_GNU) && defined(__thumb2__) && (defined(__clang__) || __GNUC__ >= 10)
    return (int32_t)__builtin_arm_ssat(value, 8);
#else
    return value < -128 ? -128 : value > 127 ? 127 : value;
#endif
}

/* A filter's exact result, in each rounding. A bias with a zero point folded in may have wrapped, and wraps back. */
MR_INLINE int32_t mr_biased(int32_t sum, int32_t bias) { return (int32_t)((uint32_t)sum + (uint32_t)bias); }
MR_SHARED int32_t mr_exact_double(int32_t sum, int32_t bias, int32_t multiplier, int32_t shift) {
    return mr_rescale(mr_biased(sum, bias), multiplier, shift);
}
MR_SHARED int32_t mr_exact_single(int32_t sum, int32_t bias, int32_t multiplier, int32_t shift) {
    return mr_rescale_once(mr_biased(sum, bias), multiplier, shift);
}
MR_SHARED int32_t mr_exact_float(int32_t sum, int32_t bias, int32_t multiplier_bits) {
    return mr_round_even((float)mr_biased(sum, bias) * mr_float_from_bits((uint32_t)multiplier_bits));
}

#endif
