/* SPDX-License-Identifier: MIT-0
 * The part of <malloc.h> that microrig supplies when the toolchain has no C library. */
#ifndef MICRORIG_MALLOC_H
#define MICRORIG_MALLOC_H
#include <stdlib.h>
#ifdef __cplusplus
extern "C" {
#endif
void *memalign(size_t alignment, size_t bytes);
size_t malloc_usable_size(void *block);
#ifdef __cplusplus
}
#endif
#endif
