// Which elements of a tile a vector holds.
//
// An element's row-major index is written in digits, least first. An axis has a binary digit for
// each factor of two in its extent, and then one for the odd rest. A digit is fixed, or is a bit of
// the lane's number, or comes from a loop's counter. A transpose then only reorders digits, a
// broadcast drops some, a concatenation takes one to choose its part, and a reshape changes
// nothing.
//
// Take a row of 64 bytes, whose nibbles are joined as cat((low, high), 1).reshape(128). Eight lanes
// at (0, lane 0, lane 1, lane 2, 1, 0, 0) hold the elements 16, 18 ... 30. The first digit chooses
// `low`, and the others say bytes 8 to 15.
#ifndef TW_CPU_MICROKERNELS_POSITION_H
#define TW_CPU_MICROKERNELS_POSITION_H

#include "passes/build.h"

enum { TW_MAX_DIGITS = 24, TW_MAX_LANE_BITS = 6 };

typedef enum { TW_FIXED, TW_LANE, TW_COUNTED } tw_digit_kind;

// Its value is `number`; or that bit of the lane; or counter / number % extent.
typedef struct {
    tw_digit_kind kind;
    int32_t extent, number;
    int32_t bound; // of the counter
    tw_value *counter;
} tw_digit;

// Lanes that differ in a bit which no digit takes hold the same element.
typedef struct {
    int32_t lane_bits, count;
    tw_digit digits[TW_MAX_DIGITS];
} tw_position;

static inline tw_digit tw_fixed_bit(int value) {
    return (tw_digit){TW_FIXED, 2, value & 1};
}

static inline tw_digit tw_lane_bit(int bit) {
    return (tw_digit){TW_LANE, 2, bit};
}

static inline int tw_log2(int64_t power) {
    return __builtin_ctzll((uint64_t)power);
}

int tw_digits_in(int32_t extent);
// The number of digits in the later axes.
int tw_first_digit(const tw_type *tile, int axis);

// The digits of an index below `extent`, all from the counter.
tw_position tw_counted(tw_value *counter, int32_t extent);
// Replaces so many digits from `at` on by all those of `inserted`, which may be NULL.
tw_position tw_splice(tw_position p, int at, int removed, const tw_position *inserted);
// Gives the digits that `is_counted` has a bit for to one counter, in order. Gives its bound, which
// is all that a NULL counter is good for.
int32_t tw_count_through(tw_position *p, uint32_t is_counted, tw_value *counter);
// Gives the binary digits that `is_fixed` has a bit for the bits of the number, in order.
void tw_fix_digits(tw_position *p, uint32_t is_fixed, int number);

bool tw_same_position(const tw_position *a, const tw_position *b);

// Whether tw_operand_position can follow a rearrangement, an extract or a concatenation.
bool tw_moves_digits(const tw_op *op);
// Where a result's elements are in the operands. Elementwise ops keep theirs.
tw_position tw_operand_position(const tw_op *op, tw_position p);
// The digit that chooses a concatenation's part.
tw_digit tw_selector(const tw_op *concat, const tw_position *p);

#endif
