#include "cuda/plan/linear.h"

#include <string.h>

void tw_add_columns(tw_linear *map, uint32_t mask) {
    for (; mask; mask &= mask - 1) {
        tw_add_column(map, mask & -mask);
    }
}

tw_linear tw_spread(uint32_t mask) {
    tw_linear map = {0};
    tw_add_columns(&map, mask);
    return map;
}

uint32_t tw_apply(tw_linear map, uint32_t index) {
    uint32_t result = 0;
    for (; index; index &= index - 1) {
        result ^= map.columns[__builtin_ctz(index)];
    }
    return result;
}

tw_linear tw_compose(tw_linear outer, tw_linear inner) {
    for (int i = 0; i < inner.count; i++) {
        inner.columns[i] = tw_apply(outer, inner.columns[i]);
    }
    return inner;
}

tw_linear tw_inverse(tw_linear map) {
    tw_linear inverse = {0};
    for (int i = 0; i < map.count; i++) {
        if (map.columns[i]) {
            int position = __builtin_ctz(map.columns[i]);
            inverse.columns[position] = tw_bit(i);
            inverse.count = position < inverse.count ? inverse.count : position + 1;
        }
    }
    return inverse;
}

uint32_t tw_reach(tw_linear map) {
    uint32_t reach = 0;
    for (int i = 0; i < map.count; i++) {
        reach |= map.columns[i];
    }
    return reach;
}

uint32_t tw_support_of(tw_linear map) {
    uint32_t support = 0;
    for (int i = 0; i < map.count; i++) {
        support |= map.columns[i] ? tw_bit(i) : 0;
    }
    return support;
}

int tw_find_column(tw_linear map, uint32_t column) {
    for (int i = 0; i < map.count; i++) {
        if (map.columns[i] == column) {
            return i;
        }
    }
    return -1;
}

bool tw_same_map(tw_linear a, tw_linear b) {
    return memcmp(a.columns, b.columns, sizeof a.columns) == 0;
}
