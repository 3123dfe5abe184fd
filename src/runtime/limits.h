// Measures how fast this machine's threads can compute and move memory. Takes about half a second.
#ifndef TW_RUNTIME_LIMITS_H
#define TW_RUNTIME_LIMITS_H

#include "base/error.h"

// Both in a second.
typedef struct {
    double operations; // on f32, a multiply-add counting as two
    double bytes;      // read from main memory, plus those written back
} tw_limits;

TW_MUST_USE tw_status tw_measure_limits(tw_limits *limits, tw_error *error);

#endif
