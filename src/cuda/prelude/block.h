// What the threads of a block do together, and their loops and messages.
#ifndef TW_CUDA_PRELUDE_BLOCK_H
#define TW_CUDA_PRELUDE_BLOCK_H

#include "memory.h"

// The value of the lane whose index differs in these bits.
template <class T> TW_DEVICE T tw_exchange(T x, int lanes) {
    using bits = tw_bits<sizeof(T)>;
    u64 own = tw_bitcast<bits>(x);
    u64 other = tw_exchange_word((u32)own, lanes);
    if constexpr (sizeof(T) == 8) {
        other |= (u64)tw_exchange_word((u32)(own >> 32), lanes) << 32;
    }
    return tw_bitcast<T>((bits)other);
}

template <int Words, class T> TW_DEVICE void tw_pack_words(u32 (&words)[Words], const T *elements) {
    tw_pack<T, Words * 4 / sizeof(T)> pack;
    TW_UNROLLED(i, (int)(Words * 4 / sizeof(T))) pack.set(i, elements[i]);
    TW_UNROLLED(i, Words) words[i] = pack.words[i];
}

// One step of a product. The factors have a fragment for each row, and each column, of
// instructions.
template <class Instruction, int Rows, int Columns, class Sum, class A, class B>
TW_DEVICE void tw_multiply_fragments(Sum *sums, const A *a, const B *b) {
    u32 left[Rows][4];
    TW_UNROLLED(row, Rows) tw_pack_words(left[row], a + row * 16 / sizeof(A));
    TW_UNROLLED(column, Columns) {
        u32 right[2];
        tw_pack_words(right, b + column * 8 / sizeof(B));
        TW_UNROLLED(row, Rows)
        Instruction::add(sums + 4 * (row * Columns + column), left[row], right);
    }
}

template <int Depth, int Rows, int Columns, class Sum>
TW_DEVICE void tw_multiply_elements(Sum *sums, const Sum *a, const Sum *b) {
    TW_UNROLLED(k, Depth) TW_UNROLLED(row, Rows) TW_UNROLLED(column, Columns) {
        Sum &sum = sums[row * Columns + column];
        sum = tw_fma(a[row * Depth + k], b[column * Depth + k], sum);
    }
}

template <class T> TW_DEVICE tw_wrapping<T> tw_trips(T start, T end, T step) {
    using count = tw_wrapping<T>;
    return start < end && step > 0 ? ((count)end - (count)start - 1) / (count)step + 1 : 0;
}

// One block prints at a time, so that the pieces of a message stay together.
__device__ u32 tw_print_lock;

struct tw_message {
    bool is_begun = false;

    TW_DEVICE void begin() {
        while (!is_begun) {
            is_begun = atomicCAS(&tw_print_lock, 0U, 1U) == 0;
        }
        __threadfence();
    }

    TW_DEVICE void finish() {
        if (is_begun) {
            __threadfence();
            atomicExch(&tw_print_lock, 0U);
        }
        is_begun = false;
    }
};

#endif
