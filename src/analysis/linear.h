// The part of the index analysis that compares values: it writes an integer as a sum of others.
#ifndef TW_ANALYSIS_LINEAR_H
#define TW_ANALYSIS_LINEAR_H

#include "analysis/index.h"

enum { TW_MAX_TERMS = 12 };

// A constant, plus multiples of values that are not sums themselves. Zero when zeroed.
typedef struct {
    int64_t constant;
    int count;
    struct {
        const tw_value *value;
        int64_t factor; // not 0
    } terms[TW_MAX_TERMS];
} tw_linear_form;

// Adds a multiple of a value without looking into it. False if there is no room.
bool tw_add_term(tw_linear_form *sum, const tw_value *value, uint64_t factor);
// 0 if the value is not a term.
int64_t tw_factor_of(const tw_linear_form *sum, const tw_value *value);
// Whether they differ only in their constants.
bool tw_have_same_terms(const tw_linear_form *a, const tw_linear_form *b);

// Adds a multiple of an integer, or of a tile's first element. The sum holds modulo the size of the
// value's type. With `ignores_overflow` it looks through every cast between i32 and i64,
// which suits an index: one that overflows is far outside any array. Without `indices` it looks
// only at arithmetic. False if there is no room.
bool tw_add_to_linear(const tw_indices *indices, tw_linear_form *sum, const tw_value *value,
                      int64_t factor, bool ignores_overflow);

// Whether b - a is one known number, in every element.
bool tw_find_difference(const tw_indices *indices, const tw_value *a, const tw_value *b,
                        int64_t *difference);

#endif
