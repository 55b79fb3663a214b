/* SPDX-License-Identifier: MIT-0
 * The inner loops of convolutions and dense layers. mr_tile_KIND_PxB multiplies P patches of `depth` elements, which
 * lie end to end, by `blocks` blocks of B filters, and keeps the P * B sums of a block in registers.
 *
 * Weights are [blocks][depth][B] unless a function says otherwise. Sums are [blocks][B][P].
 * Where a compiler's code falls short there is assembly, with plain C beside it that gives the same bits. */
#ifndef MICRORIG_TILES_H
#define MICRORIG_TILES_H

#include "microrig_tuned.h"

#define MR_TILE_IN_C(name, sum_t, element_t, weight_t, P, B)                                                        \
    MR_SHARED void name(sum_t *sums, const element_t *patches, const weight_t *weights, int32_t depth,              \
                        int32_t blocks) {                                                                           \
        for (; blocks > 0; blocks--, sums += B * P) {                                                               \
            const element_t *x = patches;                                                                           \
            sum_t tile[B * P];                                                                                      \
            MR_UNROLLED(B * P) for (int i = 0; i < B * P; i++) { tile[i] = 0; }                                     \
            do {                                                                                                    \
                MR_UNROLLED(B * P) for (int i = 0; i < B * P; i++) { tile[i] += x[i % P * depth] * weights[i / P]; } \
                weights += B;                                                                                       \
            } while (++x != patches + depth);                                                                       \
            MR_UNROLLED(B * P) for (int i = 0; i < B * P; i++) { sums[i] = tile[i]; }                               \
        }                                                                                                           \
    }

/* Hardening and tracing flags make GCC put a prologue even in a naked function, where it overwrites the arguments. */
#ifdef __has_attribute
#define MR_HAS_ATTRIBUTE(name) __has_attribute(name)
#else
#define MR_HAS_ATTRIBUTE(name) 0
#endif
#if MR_HAS_ATTRIBUTE(no_stack_protector)
#define MR_NO_PROTECTOR __attribute__((no_stack_protector))
#elif defined __SSP_ALL__ && !defined __clang__
#define MR_NO_PROTECTOR __attribute__((optimize("no-stack-protector")))
#else
#define MR_NO_PROTECTOR
#endif
#if MR_HAS_ATTRIBUTE(no_profile_instrument_function)
#define MR_NO_COUNTERS __attribute__((no_profile_instrument_function))
#else
#define MR_NO_COUNTERS
#endif
#if MR_HAS_ATTRIBUTE(no_sanitize_coverage)
#define MR_NO_COVERAGE __attribute__((no_sanitize_coverage))
#else
#define MR_NO_COVERAGE
#endif
#define MR_NAKED __attribute__((naked, no_instrument_function)) MR_NO_PROTECTOR MR_NO_COUNTERS MR_NO_COVERAGE

/* A whole function in assembly has every register, at any optimisation level and with or without a frame pointer.
 * It finds `blocks` on the stack, and the other arguments in r0 to r3. */
#define MR_UNUSED __attribute__((unused))
#define MR_TILE_IN_ASSEMBLY(name, sum_t, patch_t, weight_t, text)                                                   \
    static MR_NAKED MR_UNUSED void name(MR_UNUSED sum_t *sums, MR_UNUSED const patch_t *patches,                    \
                                        MR_UNUSED const weight_t *weights, MR_UNUSED int32_t depth,                 \
                                        MR_UNUSED int32_t blocks) {                                                 \
        __asm__(".syntax unified\n" text);                                                                          \
    }

/* Tells a debugger the size of the frame, at whose top is the return address. */
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
#define MR_FRAME(bytes) ".cfi_def_cfa_offset " #bytes "\n .cfi_offset lr, -4\n"
#else
#define MR_FRAME(bytes) ""
#endif

/* ---- int8 and int16 on any core ---- */

MR_TILE_IN_C(mr_tile_int8_3x2, int32_t, int8_t, int8_t, 3, 2)
MR_TILE_IN_C(mr_tile_int8_3x4, int32_t, int8_t, int8_t, 3, 4)
MR_TILE_IN_C(mr_tile_int8_1x8, int32_t, int8_t, int8_t, 1, 8)
MR_TILE_IN_C(mr_tile_int8_1x4, int32_t, int8_t, int8_t, 1, 4)
MR_TILE_IN_C(mr_tile_int16_3x2, int32_t, int16_t, int8_t, 3, 2)
MR_TILE_IN_C(mr_tile_int16_1x4, int32_t, int16_t, int8_t, 1, 4)

/* ---- int8 on Armv6-M. The depth is a multiple of 4. ---- */

#ifdef MR_ARMV6M
/* A signed load takes its offset only from a register, so r4 to r7 hold 0 to 3. The sums are in r8 to r11. */
#define MR_PRODUCT(sum, offset) "ldrsb r3, [r2, " offset "]\n muls r3, r0, r3\n add " sum ", r3\n"
#define MR_ELEMENT(offset)                                                                                          \
    "ldrsb r0, [r1, " offset "]\n"                                                                                  \
    MR_PRODUCT("r8", "r4") MR_PRODUCT("r9", "r5") MR_PRODUCT("r10", "r6") MR_PRODUCT("r11", "r7")                   \
    "adds r2, #4\n"
#define MR_STORE(sum) "mov r3, " sum "\n stm r0!, {r3}\n mov " sum ", r4\n"
MR_TILE_IN_ASSEMBLY(mr_tile_armv6m_1x4, int32_t, int8_t, int8_t,
    "push {r4-r7, lr}\n mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n push {r1, r4-r7}\n" MR_FRAME(40)
    "mov lr, r0\n adds r3, r1, r3\n mov r12, r3\n"
    "movs r4, #0\n movs r5, #1\n movs r6, #2\n movs r7, #3\n"
    "mov r8, r4\n mov r9, r4\n mov r10, r4\n mov r11, r4\n"
    "1:\n" MR_ELEMENT("r4") MR_ELEMENT("r5") MR_ELEMENT("r6") MR_ELEMENT("r7")
    "adds r1, #4\n cmp r1, r12\n bne 1b\n"
    "mov r0, lr\n" MR_STORE("r8") MR_STORE("r9") MR_STORE("r10") MR_STORE("r11") "mov lr, r0\n"
    "ldr r1, [sp]\n ldr r3, [sp, #40]\n subs r3, #1\n str r3, [sp, #40]\n bne 1b\n"
    "pop {r1, r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n pop {r4-r7, pc}\n")
#else
#define mr_tile_armv6m_1x4 mr_tile_int8_1x4
#endif

/* ---- int8 with the DSP extension. The depth is a multiple of 4, and of 16 for a `deep` function. ----
 *
 * 1x4: the weights are [blocks][depth / 4][4 filters][4].
 * 3x2: the patches are widened, and each four rows of the weights are in the order 0, 2, 1, 3.
 *
 * A `stacked` function takes the rows in that order too, and each int16 of its weights is a + 256 * b, for the weights
 * a and b of two filters. Multiplied as it is, that gives the first filter's sum plus 256 times the second's, so only a
 * need be unpacked. The second's sum must fit in 24 bits. A word holds two rows, and the 1x4 has two such side by side.
 */

/* Widened patches are pairs of int16: [depth / 4][elements 0 and 2, then 1 and 3][3 patches]. This widens all three. */
MR_SHARED void mr_widen_patches(int32_t *pairs, const int8_t *patches, int32_t depth) {
    const int8_t *const end = patches + depth;
    do {
        const int32_t a = mr_four(patches), b = mr_four(patches + depth), c = mr_four(patches + 2 * depth);
        pairs[0] = mr_even(a);
        pairs[1] = mr_even(b);
        pairs[2] = mr_even(c);
        pairs[3] = mr_odd(a);
        pairs[4] = mr_odd(b);
        pairs[5] = mr_odd(c);
        pairs += 6;
        patches += 4;
    } while (patches != end);
}

/* Puts three patches of int16 in that order. */
MR_SHARED void mr_pair_patches(int32_t *pairs, const int16_t *patches, int32_t depth) {
    for (const int16_t *const end = patches + depth; patches != end; patches += 4, pairs += 6) {
        MR_UNROLLED(6) for (int i = 0; i < 6; i++) {
            pairs[i] = mr_lows(patches[i % 3 * depth + i / 3], patches[i % 3 * depth + i / 3 + 2]);
        }
    }
}

/* Widens a run of one patch, whose length is a multiple of 4. */
MR_SHARED void mr_widen_run(int32_t *pairs, const int8_t *run, int32_t length) {
    const int8_t *const end = run + length, *const end_of_lines = end - (length & 15);
    int32_t at = 0;
    for (; run != end_of_lines; run += 16, at += 24) {
        const int32_t line[4] = {mr_four(run), mr_four(run + 4), mr_four(run + 8), mr_four(run + 12)};
        MR_UNROLLED(4) for (int i = 0; i < 4; i++) {
            pairs[at + 6 * i] = mr_even(line[i]);
            pairs[at + 6 * i + 3] = mr_odd(line[i]);
        }
    }
    for (; run != end; run += 4, at += 6) {
        const int32_t four = mr_four(run);
        pairs[at] = mr_even(four);
        pairs[at + 3] = mr_odd(four);
    }
}

/* Gives every element of such a run one value. */
MR_SHARED void mr_fill_run(int32_t *pairs, int32_t value, int32_t length) {
    const int32_t pair = mr_lows(value, value);
    for (int32_t at = 0; at < length / 4 * 6; at += 6) {
        pairs[at] = pairs[at + 3] = pair;
    }
}

#ifdef MR_DSP
#define MR_FIRST(sum, x, w) "smuad " sum ", " x ", " w "\n"
#define MR_NEXT(sum, x, w) "smlad " sum ", " x ", " w ", " sum "\n"
/* A block's first step sets its sums, and joins the unrolled loop at the second. The patches end at r0. The stack has
 * their start, the end of the sums, and the place of the next. */
#define MR_BLOCKS(STEP, steps, patch_bytes, finish, sum_bytes, sum_registers)                                       \
    "push {r4-r11, lr}\n ldr r4, [sp, #36]\n movs r5, #" #sum_bytes "\n mla r4, r4, r5, r0\n"                       \
    "mov r5, r0\n push {r1, r4, r5}\n" MR_FRAME(48)                                                                 \
    "movs r0, #" #patch_bytes "\n mla r0, r0, r3, r1\n"                                                             \
    "1:\n" STEP(MR_FIRST) "b 3f\n"                                                                                  \
    "2:\n" STEP(MR_NEXT)                                                                                            \
    "3:\n .rept " #steps " - 1\n" STEP(MR_NEXT) ".endr\n"                                                           \
    "cmp r1, r0\n bne 2b\n"                                                                                         \
    "ldm sp, {r1, r3, r4}\n" finish "stm r4!, {" sum_registers "}\n str r4, [sp, #8]\n cmp r4, r3\n bne 1b\n"       \
    "add sp, #12\n pop {r4-r11, pc}\n"

/* 12 products in 10 instructions. */
#define MR_STEP_3X2(DOT)                                                                                            \
    "ldr lr, [r2], #4\n ldm r1!, {r3-r5}\n sxtb16 r12, lr\n sxtb16 lr, lr, ror #8\n"                                \
    DOT("r6", "r3", "r12") DOT("r7", "r4", "r12") DOT("r8", "r5", "r12")                                            \
    DOT("r9", "r3", "lr") DOT("r10", "r4", "lr") DOT("r11", "r5", "lr")
#define MR_3X2(steps) MR_BLOCKS(MR_STEP_3X2, steps, 6, "", 24, "r6-r11")
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_3x2, int32_t, int32_t, int32_t, MR_3X2(2))
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_3x2_deep, int32_t, int32_t, int32_t, MR_3X2(8))

/* 24 products in 17 instructions. */
#define MR_ROWS_3X2(DOT, w)                                                                                         \
    "ldm r1!, {r3-r5}\n" DOT("r11", "r3", w) DOT("r12", "r4", w) DOT("lr", "r5", w)                                 \
    "sxtb16 " w ", " w "\n" DOT("r8", "r3", w) DOT("r9", "r4", w) DOT("r10", "r5", w)
#define MR_STEP_3X2_STACKED(DOT) "ldm r2!, {r6, r7}\n" MR_ROWS_3X2(DOT, "r6") MR_ROWS_3X2(MR_NEXT, "r7")
#define MR_UNSTACK(both, first) "sub " both ", " first "\n asr " both ", #8\n"
#define MR_UNSTACK_3X2 MR_UNSTACK("r11", "r8") MR_UNSTACK("r12", "r9") MR_UNSTACK("lr", "r10")
#define MR_3X2_STACKED(steps) MR_BLOCKS(MR_STEP_3X2_STACKED, steps, 6, MR_UNSTACK_3X2, 24, "r8-r12, lr")
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_3x2_stacked, int32_t, int32_t, int32_t, MR_3X2_STACKED(1))
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_3x2_stacked_deep, int32_t, int32_t, int32_t, MR_3X2_STACKED(4))

/* A patch may lie at any address. */
#ifdef MR_UNALIGNED
#define MR_FOUR_OF_PATCH "ldr r4, [r1], #4\n"
#else
#define MR_FOUR_OF_PATCH                                                                                            \
    "ldrb r3, [r1, #1]\n ldrb r5, [r1, #2]\n ldrb r6, [r1, #3]\n ldrb r4, [r1], #4\n"                               \
    "orr r4, r4, r3, lsl #8\n orr r4, r4, r5, lsl #16\n orr r4, r4, r6, lsl #24\n"
#endif
#define MR_OPERANDS_1X4 MR_FOUR_OF_PATCH "ldm r2!, {r5-r8}\n sxtb16 r3, r4\n sxtb16 r4, r4, ror #8\n"

/* 16 products in 20 instructions. */
#define MR_FILTER(DOT, sum, w)                                                                                      \
    "sxtb16 lr, " w "\n" DOT(sum, "r3", "lr") "sxtb16 lr, " w ", ror #8\n" MR_NEXT(sum, "r4", "lr")
#define MR_STEP_1X4(DOT)                                                                                            \
    MR_OPERANDS_1X4                                                                                                 \
    MR_FILTER(DOT, "r9", "r5") MR_FILTER(DOT, "r10", "r6") MR_FILTER(DOT, "r11", "r7") MR_FILTER(DOT, "r12", "r8")
#define MR_1X4(steps) MR_BLOCKS(MR_STEP_1X4, steps, 1, "", 16, "r9-r12")
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_1x4, int32_t, int8_t, int32_t, MR_1X4(1))
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_1x4_deep, int32_t, int8_t, int32_t, MR_1X4(4))

/* 16 products in 16 instructions. */
#define MR_TWO_FILTERS(DOT, first, both, x, w) DOT(both, x, w) "sxtb16 " w ", " w "\n" DOT(first, x, w)
#define MR_STEP_1X4_STACKED(DOT)                                                                                    \
    MR_OPERANDS_1X4                                                                                                 \
    MR_TWO_FILTERS(DOT, "r9", "r10", "r3", "r5") MR_TWO_FILTERS(DOT, "r11", "r12", "r3", "r6")                      \
    MR_TWO_FILTERS(MR_NEXT, "r9", "r10", "r4", "r7") MR_TWO_FILTERS(MR_NEXT, "r11", "r12", "r4", "r8")
#define MR_UNSTACK_1X4 MR_UNSTACK("r10", "r9") MR_UNSTACK("r12", "r11")
#define MR_1X4_STACKED(steps) MR_BLOCKS(MR_STEP_1X4_STACKED, steps, 1, MR_UNSTACK_1X4, 16, "r9-r12")
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_1x4_stacked, int32_t, int8_t, int32_t, MR_1X4_STACKED(1))
MR_TILE_IN_ASSEMBLY(mr_tile_dsp_1x4_stacked_deep, int32_t, int8_t, int32_t, MR_1X4_STACKED(4))
#else
/* The first or the second filter's weights in a word, as two int16. */
MR_INLINE int32_t mr_unpack(int32_t both, int32_t filter) { return filter == 0 ? mr_even(both) : mr_odd(both); }
MR_INLINE int32_t mr_unstack(int32_t both, int32_t filter) {
    return filter == 0 ? mr_even(both) : mr_pair((mr_half(both, 0) + 128) >> 8, (mr_half(both, 1) + 128) >> 8);
}

#define MR_3X2_IN_C(name, unpack)                                                                                   \
    MR_SHARED void name(int32_t *sums, const int32_t *pairs, const int32_t *weights, int32_t depth,                 \
                        int32_t blocks) {                                                                           \
        for (int32_t i = 0; i < blocks * 6; i++) {                                                                  \
            sums[i] = 0;                                                                                            \
            for (int32_t k = 0; k < depth / 2; k++) {                                                               \
                sums[i] += mr_dot(pairs[k * 3 + i % 3], unpack(weights[i / 6 * (depth / 2) + k], i / 3 % 2));       \
            }                                                                                                       \
        }                                                                                                           \
    }
MR_3X2_IN_C(mr_tile_dsp_3x2, mr_unpack)
MR_3X2_IN_C(mr_tile_dsp_3x2_stacked, mr_unstack)

MR_SHARED void mr_tile_dsp_1x4(int32_t *sums, const int8_t *patch, const int32_t *weights, int32_t depth,
                               int32_t blocks) {
    for (int32_t i = 0; i < blocks * 4; i++) {
        sums[i] = 0;
        for (int32_t k = 0; k < depth; k += 4) {
            const int32_t x = mr_four(patch + k), w = weights[i / 4 * depth + k + i % 4];
            sums[i] += mr_dot(mr_even(x), mr_even(w)) + mr_dot(mr_odd(x), mr_odd(w));
        }
    }
}

MR_SHARED void mr_tile_dsp_1x4_stacked(int32_t *sums, const int8_t *patch, const int32_t *weights, int32_t depth,
                                       int32_t blocks) {
    for (int32_t i = 0; i < blocks * 4; i++) {
        sums[i] = 0;
        for (int32_t k = 0; k < depth; k += 4) {
            const int32_t x = mr_four(patch + k), *const w = &weights[i / 4 * depth + k + i / 2 % 2];
            sums[i] += mr_dot(mr_even(x), mr_unstack(w[0], i % 2)) + mr_dot(mr_odd(x), mr_unstack(w[2], i % 2));
        }
    }
}
#define mr_tile_dsp_3x2_deep mr_tile_dsp_3x2
#define mr_tile_dsp_1x4_deep mr_tile_dsp_1x4
#define mr_tile_dsp_3x2_stacked_deep mr_tile_dsp_3x2_stacked
#define mr_tile_dsp_1x4_stacked_deep mr_tile_dsp_1x4_stacked
#endif

/* ---- float32. The depth is even. Each sum takes its products in order, and no product is fused with its sum. ---- */

#ifdef MR_FPU
/* Adds four products to the sums a to d. A multiply-accumulate takes three cycles on a Cortex-M4; a multiply and an
 * add take two, if the add does not come straight after. */
#define MR_FOUR(a, b, c, d, xa, xb, xc, xd, wa, wb, wc, wd)                                                         \
    "vmul.f32 s12, s" #xa ", s" #wa "\n vmul.f32 s13, s" #xb ", s" #wb "\n"                                         \
    "vmul.f32 s14, s" #xc ", s" #wc "\n vmul.f32 s15, s" #xd ", s" #wd "\n"                                         \
    "vadd.f32 s" #a ", s" #a ", s12\n vadd.f32 s" #b ", s" #b ", s13\n"                                             \
    "vadd.f32 s" #c ", s" #c ", s14\n vadd.f32 s" #d ", s" #d ", s15\n"
#define MR_ZERO(pair) "vmov " pair ", r7, r7\n"

#define MR_STEP_4X4(a, b, c, d)                                                                                     \
    "vldm r2!, {s8-s11}\n"                                                                                          \
    MR_FOUR(16, 17, 18, 19, a, b, c, d, 8, 8, 8, 8) MR_FOUR(20, 21, 22, 23, a, b, c, d, 9, 9, 9, 9)                 \
    MR_FOUR(24, 25, 26, 27, a, b, c, d, 10, 10, 10, 10) MR_FOUR(28, 29, 30, 31, a, b, c, d, 11, 11, 11, 11)
MR_TILE_IN_ASSEMBLY(mr_tile_float_4x4, float, float, float,
    "push {r4-r7, lr}\n ldr lr, [sp, #20]\n vpush {s16-s31}\n" MR_FRAME(84)
    "lsls r3, #2\n add r12, r1, r3\n movs r7, #0\n"
    "1:\n sub r1, r12, r3\n mov r4, r12\n adds r5, r4, r3\n adds r6, r5, r3\n"
    MR_ZERO("d8") MR_ZERO("d9") MR_ZERO("d10") MR_ZERO("d11") MR_ZERO("d12") MR_ZERO("d13") MR_ZERO("d14") MR_ZERO("d15")
    "2:\n vldm r1!, {s0-s1}\n vldm r4!, {s2-s3}\n vldm r5!, {s4-s5}\n vldm r6!, {s6-s7}\n"
    MR_STEP_4X4(0, 2, 4, 6) MR_STEP_4X4(1, 3, 5, 7)
    "cmp r1, r12\n bne 2b\n"
    "vstm r0!, {s16-s31}\n subs lr, #1\n bne 1b\n"
    "vpop {s16-s31}\n pop {r4-r7, pc}\n")

#define MR_STEP_1X8(x)                                                                                              \
    "vldm r2!, {s4-s11}\n"                                                                                          \
    MR_FOUR(16, 17, 18, 19, x, x, x, x, 4, 5, 6, 7) MR_FOUR(20, 21, 22, 23, x, x, x, x, 8, 9, 10, 11)
#define MR_STEP_1X4_FLOATS(x) "vldm r2!, {s4-s7}\n" MR_FOUR(16, 17, 18, 19, x, x, x, x, 4, 5, 6, 7)
#define MR_ONE_PATCH(STEP, zeros, sum_registers)                                                                    \
    "push {r7, lr}\n ldr lr, [sp, #8]\n vpush {s16-s23}\n" MR_FRAME(40)                                             \
    "lsls r3, #2\n add r12, r1, r3\n movs r7, #0\n"                                                                 \
    "1:\n sub r1, r12, r3\n" MR_ZERO("d8") MR_ZERO("d9") zeros                                                      \
    "2:\n vldm r1!, {s0-s1}\n" STEP(0) STEP(1)                                                                      \
    "cmp r1, r12\n bne 2b\n"                                                                                        \
    "vstm r0!, {" sum_registers "}\n subs lr, #1\n bne 1b\n"                                                        \
    "vpop {s16-s23}\n pop {r7, pc}\n"
MR_TILE_IN_ASSEMBLY(mr_tile_float_1x8, float, float, float,
    MR_ONE_PATCH(MR_STEP_1X8, MR_ZERO("d10") MR_ZERO("d11"), "s16-s23"))
MR_TILE_IN_ASSEMBLY(mr_tile_float_1x4, float, float, float, MR_ONE_PATCH(MR_STEP_1X4_FLOATS, "", "s16-s19"))
#else
MR_TILE_IN_C(mr_tile_float_4x4, float, float, float, 4, 4)
MR_TILE_IN_C(mr_tile_float_1x8, float, float, float, 1, 8)
MR_TILE_IN_C(mr_tile_float_1x4, float, float, float, 1, 4)
#endif

#endif
