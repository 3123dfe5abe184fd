// Tiles in memory, and the reads and shuffles that bring any position of one into a vector.
#ifndef TW_CPU_MICROKERNELS_LAYOUT_H
#define TW_CPU_MICROKERNELS_LAYOUT_H

#include "cpu/microkernels/position.h"

// Shuffles within so many bytes are the cheapest, and so many are read as one piece.
enum { TW_GROUP_BYTES = 16 };

// Vectors that have been made, and stay good while they are in scope.
typedef struct tw_memo {
    tw_position position;
    int variant;
    tw_value *vector;
    struct tw_memo *next;
} tw_memo;

// The place for that vector. It holds NULL if there is none yet.
tw_value **tw_recall(tw_rewriter *r, tw_memo **list, const tw_position *p, int variant);

// A digit's stride in bytes is factor * unit, or just the factor without a unit.
typedef struct {
    tw_value *unit;
    int64_t factor;
} tw_digit_stride;

typedef struct {
    tw_value *array;
    tw_dtype dtype;
    tw_value *offset, *advance; // of the first iteration's tile, and from one to the next
    tw_digit_stride strides[TW_MAX_DIGITS];
    tw_value *ahead; // if not NULL, a read prefetches what is so many bytes on
    // Of the iteration that was last read.
    const tw_value *iteration;
    tw_memo *reads;
} tw_layout;

// Sets the strides of an axis's digits from that of its elements.
void tw_lay_out_axis(tw_layout *l, const tw_type *tile, int axis, tw_value *stride);

// The first lane's sum of each digit times its stride, added to `start`.
tw_value *tw_weigh_digits(tw_rewriter *r, const tw_digit_stride *strides, const tw_position *p,
                          tw_value *start);

tw_value *tw_read_lanes(tw_rewriter *r, tw_layout *l, tw_value *iteration, tw_position p);
// As i32, from integers of one byte or two, or the bits of tiny floats.
tw_value *tw_read_extended(tw_rewriter *r, tw_layout *l, tw_value *iteration, tw_position p);
// If the first two lanes are adjacent in memory, all must be.
void tw_write_lanes(tw_rewriter *r, const tw_layout *l, tw_value *iteration, const tw_position *p,
                    tw_value *vector);

// Says what each bit of a lane's number stands for. Labels are the caller's, and not negative.
enum { TW_NO_LABEL = -1 };
typedef struct {
    int count;
    int labels[TW_MAX_LANE_BITS];
} tw_lanes;

int tw_find_label(const tw_lanes *lanes, int label);
// Puts a label in place of the one at `at`, as the cheapest shuffles of such elements do: within a
// group the later ones move down.
tw_lanes tw_exchange_label(tw_lanes lanes, int at, int label, tw_dtype dtype);

// A shuffle of two vectors with the lanes `from`, which differ in the bit that `chooser` labels. A
// label that `to` lacks has the value `dropped`.
tw_value *tw_move_lanes(tw_rewriter *r, tw_value *const x[2], int chooser, const tw_lanes *from,
                        const tw_lanes *to, int dropped);

// An i32 vector of each lane's sum of the weights of its set bits.
tw_value *tw_weigh_lanes(tw_rewriter *r, const int64_t *weights, int lane_bits);

#endif
