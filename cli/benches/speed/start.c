/* Runs `pass` PASSES times, and prints a checksum by semihosting. */
#include <stddef.h>
#include <stdint.h>

uint32_t pass(uint32_t seed);
void semihost(uint32_t operation, const void *parameter);

#ifdef __arm__
__asm__(".section .start, \"ax\"; .word stack_top, start; .skip 52; .word tick; .text; .globl start\n"
        ".thumb_func; start: movw r0, #0xed88; movt r0, #0xe000; mov r1, #0xf00000; str r1, [r0]; isb; b passes\n"
        ".thumb_func; semihost: bkpt 0xab; bx lr");
#else
__asm__(".section .start, \"ax\"; .globl start; start: la sp, stack_top; j passes\n"
        ".balign 16; semihost: slli x0, x0, 31; ebreak; srai x0, x0, 7; ret; .text");
#endif

enum { PRINT = 4, EXIT = 0x18, SUCCESS = 0x20026 };

static volatile uint32_t ticks;

void tick(void) { ticks++; }

void passes(void) {
#ifdef TICK_CYCLES
    volatile uint32_t *systick = (volatile uint32_t *)0xe000e010;
    systick[1] = TICK_CYCLES - 1;
    systick[0] = 7;
#endif
    uint32_t checksum = 0;
    for (uint32_t seed = 1; seed <= PASSES; seed++) {
        checksum = 33 * checksum ^ pass(seed);
    }
    semihost(PRINT, "checksum ");
    for (; checksum > 0; checksum /= 8) {
        const char digit[] = {'0' + checksum % 8, 0};
        semihost(PRINT, digit);
    }
    semihost(PRINT, "\n");
    semihost(EXIT, (const void *)SUCCESS);
}

/* There is no C library. Without `volatile`, the compiler would turn each loop into a call of itself. */
void *memcpy(void *destination, const void *source, size_t count) {
    volatile uint8_t *next = destination;
    for (const uint8_t *byte = source; count > 0; count--) {
        *next++ = *byte++;
    }
    return destination;
}

void *memset(void *destination, int byte, size_t count) {
    for (volatile uint8_t *next = destination; count > 0; count--) {
        *next++ = byte;
    }
    return destination;
}
