/* SPDX-License-Identifier: MIT-0
 * <math.h> for a toolchain with no C library. microTVM's code includes it whether or not it needs it. These are only
 * declarations: code that calls one is told that it is undefined, unless the user links a library that has it. */
#ifndef MICRORIG_MATH_H
#define MICRORIG_MATH_H
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#ifdef __cplusplus
extern "C" {
#endif
float ceilf(float), expf(float), fabsf(float), floorf(float), logf(float), roundf(float), sqrtf(float), tanhf(float);
float fmaxf(float, float), fminf(float, float), powf(float, float);
#ifdef __cplusplus
}
#endif
#endif
