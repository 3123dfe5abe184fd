// Seeded arguments for a function, and the memory behind them.
#ifndef TESTS_ARGUMENTS_H
#define TESTS_ARGUMENTS_H

#include "cpu/abi.h"
#include "ir/ir.h"

typedef struct {
    const tw_function *function;
    tw_argument *values;
    int64_t *element_counts; // by parameter, of the memory that an array spans
} test_arguments;

// `description` has a shape such as 30x20 for each array and a whole number for each scalar. Arrays
// hold small integers, which sum exactly in any order; or, after the word "wild", any values.
// After "quantised", only arrays of integers hold any values.
// An array has gaps unless it promises a unit axis, and those of one alias class overlap, each one
// element further on. Equal descriptions give equal data.
test_arguments make_arguments(const tw_function *function, const char *description);

// The first parameter whose memory differs, or -1. Any NaN equals any other.
int first_difference(const test_arguments *a, const test_arguments *b);

#endif
