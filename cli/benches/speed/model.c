/* One inference of the module `net`, on seeded noise. */
#include "net.h"

static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(NET_ARENA_ALIGNMENT)));

uint32_t pass(uint32_t seed) {
    for (uint32_t i = 0; i < NET_INPUT_0_BYTES / sizeof net_input_0(arena)[0]; i++) {
        seed = 69069 * seed + 1;
        net_input_0(arena)[i] = (int32_t)seed >> 24;
    }
    net_run(arena);
    const uint8_t *output = (const uint8_t *)net_output_0(arena);
    for (uint32_t i = 0; i < NET_OUTPUT_0_BYTES; i++) {
        seed = 33 * seed ^ output[i];
    }
    return seed;
}
