/* SPDX-License-Identifier: MIT-0
 * What -fstack-protector and -finstrument-functions call, for code that brings none of its own. */
#include <stdint.h>

#define MR_HOOK __attribute__((weak, no_instrument_function))

/* The host serves this as a fault. */
void microrig_stack_smashed(void);

/* Its first byte ends a string, and no two of its bytes are alike. */
__attribute__((weak)) const uintptr_t __stack_chk_guard = 0xd3a75c00;

MR_HOOK void __stack_chk_fail(void) {
    for (;;) {
        microrig_stack_smashed();
    }
}

MR_HOOK void __cyg_profile_func_enter(void *function, void *site) { (void)function, (void)site; }
MR_HOOK void __cyg_profile_func_exit(void *function, void *site) { (void)function, (void)site; }
