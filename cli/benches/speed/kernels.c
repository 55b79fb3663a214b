/* Two kernels that run for long on buffers that end in mid-page. */
#include <stdint.h>

#define COUNT 1000
#define TAPS 16

void filter(const int8_t *input, volatile int8_t *output) {
    for (int32_t round = 0; round < 10000; round++) {
        for (int32_t i = 0; i < COUNT; i++) {
            int32_t sum = round;
            for (int32_t tap = 0; tap < TAPS && tap <= i; tap++) {
                sum += input[tap] * input[i - tap];
            }
            output[i] = sum >> 8;
        }
    }
}

#ifdef WHOLE_PAGE
__attribute__((aligned(1024))) const int8_t table[2048] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
#else
const int8_t table[16] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};
#endif

void look_up(const int8_t *input, volatile int8_t *output) {
    for (int32_t round = 0; round < 150000; round++) {
        for (int32_t i = 0; i < COUNT; i++) {
            output[i] = table[(input[i] + round) & 15];
        }
    }
}
