// Transposes a square of 32-bit elements in registers.
#ifndef TW_CPU_SUPPORT_TRANSPOSE_H
#define TW_CPU_SUPPORT_TRANSPOSE_H

#include "cpu/support/support.h"

// Exchanges one bit of the row's index with that bit of the lane's.
TW_INLINE void tw_exchange(vi32 rows[TW_LANES], int bit) {
    const vi32 lanes = TW_LANE_INDICES;
    const vi32 has_bit = (lanes & bit) != 0;
    TW_UNROLL
    TW_EACH_LANE(i) {
        if (bit < TW_LANES && !(i & bit)) {
            vi32 low = rows[i];
            vi32 high = rows[i | bit];
            rows[i] = tw_shuffle(low, high, lanes + (has_bit & (TW_LANES - bit)));
            rows[i | bit] = tw_shuffle(low, high, (lanes | bit) + (has_bit & TW_LANES));
        }
    }
}

// Squares of four go first, by the shuffles that every instruction set has in one instruction.
TW_INLINE void tw_transpose(vi32 rows[TW_LANES]) {
    const vi32 lanes = TW_LANE_INDICES;
    const vi32 singles = (lanes & ~3) + (lanes >> 1 & 1) + (lanes & 1) * TW_LANES;
    const vi32 pairs = (lanes & ~3) + (lanes & 1) + (lanes >> 1 & 1) * TW_LANES;
    TW_UNROLL
    for (vi32 *four = rows; four < rows + TW_LANES; four += 4) {
        vi32 low[] = {tw_shuffle(four[0], four[1], singles), tw_shuffle(four[2], four[3], singles)};
        vi32 high[] = {tw_shuffle(four[0], four[1], singles + 2),
                       tw_shuffle(four[2], four[3], singles + 2)};
        four[0] = tw_shuffle(low[0], low[1], pairs);
        four[1] = tw_shuffle(low[0], low[1], pairs + 2);
        four[2] = tw_shuffle(high[0], high[1], pairs);
        four[3] = tw_shuffle(high[0], high[1], pairs + 2);
    }
    tw_exchange(rows, 4);
    tw_exchange(rows, 8);
}

#endif
