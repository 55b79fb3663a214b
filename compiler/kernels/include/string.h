/* SPDX-License-Identifier: MIT-0
 * The part of <string.h> that microrig supplies when the toolchain has no C library. */
#ifndef MICRORIG_STRING_H
#define MICRORIG_STRING_H
#include <stddef.h>
#ifdef __cplusplus
extern "C" {
#endif
void *memcpy(void *to, const void *from, size_t count);
void *memmove(void *to, const void *from, size_t count);
void *memset(void *to, int byte, size_t count);
int memcmp(const void *a, const void *b, size_t count);
size_t strlen(const char *text);
char *strdup(const char *text);
char *strndup(const char *text, size_t most);
#ifdef __cplusplus
}
#endif
#endif
