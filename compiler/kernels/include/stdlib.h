/* SPDX-License-Identifier: MIT-0
 * The part of <stdlib.h> that microrig supplies when the toolchain has no C library. */
#ifndef MICRORIG_STDLIB_H
#define MICRORIG_STDLIB_H
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
void *malloc(size_t bytes);
void *calloc(size_t count, size_t bytes);
void *realloc(void *block, size_t bytes);
void *aligned_alloc(size_t alignment, size_t bytes);
int posix_memalign(void **block, size_t alignment, size_t bytes);
void free(void *block);
void abort(void) __attribute__((noreturn));
int abs(int value);
#ifdef __cplusplus
}
#endif
#endif
