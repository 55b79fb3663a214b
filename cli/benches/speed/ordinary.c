/* Code of the kind that surrounds a model: recursion, calls through a pointer, branches on data, and bit twiddling. */
#include <stdint.h>

#define COUNT 2048

static uint32_t values[COUNT], spare[COUNT];

static int has_lower_half(uint32_t a, uint32_t b) { return (uint16_t)a < (uint16_t)b; }

__attribute__((noipa)) static void merge_sort(uint32_t *items, uint32_t count, int (*precedes)(uint32_t, uint32_t)) {
    if (count < 2) {
        return;
    }
    uint32_t middle = count / 2, left = 0, right = middle;
    merge_sort(items, middle, precedes);
    merge_sort(items + middle, count - middle, precedes);
    for (uint32_t i = 0; i < count; i++) {
        int takes_right = left == middle || (right < count && precedes(items[right], items[left]));
        spare[i] = items[takes_right ? right++ : left++];
    }
    for (uint32_t i = 0; i < count; i++) {
        items[i] = spare[i];
    }
}

static uint32_t decimal_digit_sum(uint32_t value) {
    uint32_t sum = 0;
    for (; value > 0; value /= 10) {
        sum += value % 10;
    }
    return sum;
}

uint32_t pass(uint32_t seed) {
    for (uint32_t i = 0; i < COUNT; i++) {
        seed ^= seed << 13;
        seed ^= seed >> 17;
        values[i] = seed ^= seed << 5;
    }
    merge_sort(values, COUNT, has_lower_half);
    for (uint32_t i = 0; i < COUNT; i++) {
        seed = (seed << 7 | seed >> 25) + decimal_digit_sum(values[i]);
    }
    return seed;
}
