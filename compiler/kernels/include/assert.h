/* SPDX-License-Identifier: MIT-0
 * <assert.h> for a toolchain with no C library. A failure reaches the host as a kernel error. */
#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#ifdef __cplusplus
extern "C"
#endif
void __assert_func(const char *file, int line, const char *function, const char *condition) __attribute__((noreturn));
#define assert(condition) ((condition) ? (void)0 : __assert_func(__FILE__, __LINE__, __func__, #condition))
#endif
