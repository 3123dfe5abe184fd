// Linear maps on the bits of an index: the result is the XOR of one column for each bit that is
// set. Layouts, rearrangements of tiles and swizzled addresses are all such maps.
#ifndef TW_CUDA_PLAN_LINEAR_H
#define TW_CUDA_PLAN_LINEAR_H

#include <stdbool.h>
#include <stdint.h>

enum { TW_MAX_BITS = 32 };

// The columns past `count` are zero.
typedef struct {
    int count;
    uint32_t columns[TW_MAX_BITS];
} tw_linear;

static inline uint32_t tw_bit(int position) {
    return UINT32_C(1) << position;
}

// `count` bits in a row.
static inline uint32_t tw_bits_from(int first, int count) {
    return (uint32_t)(((UINT64_C(1) << count) - 1) << first);
}

static inline void tw_add_column(tw_linear *map, uint32_t column) {
    map->columns[map->count++] = column;
}

// Adds a column for each bit of the mask, lowest first.
void tw_add_columns(tw_linear *map, uint32_t mask);
// The map that spreads an index over the bits of the mask.
tw_linear tw_spread(uint32_t mask);

uint32_t tw_apply(tw_linear map, uint32_t index);
// `inner`, then `outer`.
tw_linear tw_compose(tw_linear outer, tw_linear inner);
// Of a map whose columns are distinct bits or zero. Bits that it does not reach go to zero.
tw_linear tw_inverse(tw_linear map);

// Every bit that a result can have.
uint32_t tw_reach(tw_linear map);
// The bits of the index that count for something.
uint32_t tw_support_of(tw_linear map);
// The position of a column, or -1.
int tw_find_column(tw_linear map, uint32_t column);
bool tw_same_map(tw_linear a, tw_linear b);

#endif
