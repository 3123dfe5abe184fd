// Loads, stores and atomics.
#ifndef TW_CUDA_PRELUDE_MEMORY_H
#define TW_CUDA_PRELUDE_MEMORY_H

#include "ops.h"

extern __shared__ __align__(128) char tw_shared[];

// Elements that move as one. Small ones share words, as they do in registers.
template <class T, int Count> struct alignas(sizeof(T) * Count) tw_pack {
    static constexpr int bytes = sizeof(T) * Count;
    static constexpr int word_bytes = sizeof(T) > 4 ? sizeof(T) : bytes < 4 ? bytes : 4;
    static constexpr int in_word = word_bytes / sizeof(T);
    using word = tw_bits<word_bytes>;
    using bits = tw_bits<sizeof(T)>;

    word words[bytes / word_bytes];

    TW_DEVICE T get(int i) const {
        bits found = (bits)(words[i / in_word] >> i % in_word * 8 * sizeof(T));
        if constexpr (tw_is_float<T>) {
            return tw_bitcast<T>(found);
        } else {
            return (T)found;
        }
    }

    // The elements must be set in order.
    TW_DEVICE void set(int i, T x) {
        word shifted = (word)((word)tw_bitcast<bits>(x) << i % in_word * 8 * sizeof(T));
        words[i / in_word] = i % in_word == 0 ? shifted : (word)(words[i / in_word] | shifted);
    }

    TW_DEVICE void fill(T x) {
        TW_UNROLLED(i, Count) set(i, x);
    }

    TW_DEVICE void load(const char *address) {
        *this = *(const tw_pack *)address;
    }

    TW_DEVICE void store(char *address) const {
        *(tw_pack *)address = *this;
    }

    TW_DEVICE void load_misaligned(const char *address) {
        TW_UNROLLED(i, bytes)((char *)words)[i] = address[i];
    }

    TW_DEVICE void store_misaligned(char *address) const {
        TW_UNROLLED(i, bytes) address[i] = ((const char *)words)[i];
    }

    // Each lane gives the address of one row.
    TW_DEVICE void load_matrices(const char *row) {
        tw_load_matrices(words, row);
    }

    TW_DEVICE void load_transposed_matrices(const char *row) {
        tw_load_transposed_matrices(words, row);
    }
};

// A thread's elements of a tile that is too large for registers. Neighbours' are adjacent.
template <class T, int Threads> struct tw_spilled {
    char *memory;

    TW_DEVICE T &operator[](int index) const {
        return ((T *)memory)[index * Threads + threadIdx.x];
    }
};

TW_DEVICE char *tw_workspace(const tw_launch &launch) {
    i64 block = blockIdx.x + gridDim.x * (blockIdx.y + (i64)gridDim.y * blockIdx.z);
    return launch.workspace + block * launch.workspace_bytes;
}

template <int Rank> TW_DEVICE tw_array<Rank> tw_rebased(tw_array<Rank> array, char *start) {
    array.data = start + (i64)array.data;
    return array;
}

// The part of one axis of a tile that is inside its array. Places count from the thread's first.
struct tw_window {
    int first, count;
    i64 position; // of the thread's first place, in the array

    TW_DEVICE tw_window(i64 origin, i64 dim, int extent, int own)
        : position(tw_add(origin, (i64)own)) {
        int start = (int)-tw_min(tw_max(origin, (i64)-extent), 0LL);
        int end = origin < dim ? (int)tw_min((u64)dim - (u64)origin, (u64)extent) : 0;
        first = start - own;
        count = tw_max(end - start, 0);
    }

    TW_DEVICE bool has(int place) const {
        return (u32)(place - first) < (u32)count;
    }

    // How many are inside from this one on, if it is.
    TW_DEVICE int left(int place) const {
        return first + count - place;
    }
};

// own ^ rest, where `own` has only the bits of Reach. The rest's other bits are added, so that they
// can be an instruction's constant offset.
template <int Reach> TW_DEVICE int tw_swizzled(int own, int rest) {
    return (own ^ (rest & Reach)) + (rest & ~Reach);
}

// Elements that may be anywhere, and move as one if they turn out to be adjacent.
template <class T, int Count, bool IsAligned> struct tw_scattered {
    char *addresses[Count];
    i1 masks[Count];
    T elements[Count];

    TW_DEVICE bool is_vector() const {
        bool is = Count > 1 && (u64)addresses[0] % (sizeof(T) * Count) == 0;
        TW_UNROLLED(i, Count) is &= masks[i] & (addresses[i] == addresses[0] + i * sizeof(T));
        return is;
    }

    TW_DEVICE void read() {
        if (is_vector()) {
            tw_pack<T, Count> all;
            all.load(addresses[0]);
            TW_UNROLLED(i, Count) elements[i] = all.get(i);
            return;
        }
        TW_UNROLLED(i, Count) {
            if (masks[i]) {
                tw_pack<T, 1> one;
                IsAligned ? one.load(addresses[i]) : one.load_misaligned(addresses[i]);
                elements[i] = one.get(0);
            }
        }
    }

    TW_DEVICE void write() const {
        if (is_vector()) {
            tw_pack<T, Count> all;
            TW_UNROLLED(i, Count) all.set(i, elements[i]);
            all.store(addresses[0]);
            return;
        }
        TW_UNROLLED(i, Count) {
            if (masks[i]) {
                tw_pack<T, 1> one;
                one.set(0, elements[i]);
                IsAligned ? one.store(addresses[i]) : one.store_misaligned(addresses[i]);
            }
        }
    }
};

// Replaces an element by what a function makes of it, through the word that holds it. Gives the old
// element.
template <class T, class Change> TW_DEVICE T tw_atomic_change(char *address, Change change) {
    using word = tw_either<sizeof(T) == 8, u64, u32>;
    using bits = tw_bits<sizeof(T)>;
    int place = (int)((u64)address % sizeof(word));
    word *whole = (word *)(address - place);
    for (word seen = *(volatile word *)whole;;) {
        bits old = (bits)(seen >> 8 * place);
        word flipped = (word)(old ^ tw_bitcast<bits>((T)change(tw_bitcast<T>(old)))) << 8 * place;
        word expected = seen;
        seen = flipped ? atomicCAS(whole, expected, expected ^ flipped) : seen;
        if (seen == expected) {
            return tw_bitcast<T>(old);
        }
    }
}

#define TW_ATOMIC(name, builtin, native, changed)                                \
    template <class T> TW_DEVICE T tw_atomic_##name(char *address, T x) {        \
        if constexpr (sizeof(T) >= 4 && !tw_is_float<T>) {                       \
            return (T)builtin((native *)address, (native)x);                     \
        } else {                                                                 \
            return tw_atomic_change<T>(address, [&](T old) { return changed; }); \
        }                                                                        \
    }
TW_ATOMIC(add, atomicAdd, tw_bits<sizeof(T)>, tw_add(old, x))
TW_ATOMIC(and, atomicAnd, tw_bits<sizeof(T)>, tw_and(old, x))
TW_ATOMIC(or, atomicOr, tw_bits<sizeof(T)>, tw_or(old, x))
TW_ATOMIC(xor, atomicXor, tw_bits<sizeof(T)>, tw_xor(old, x))
TW_ATOMIC(min, atomicMin, T, tw_min(old, x))
TW_ATOMIC(max, atomicMax, T, tw_max(old, x))
TW_ATOMIC(write, atomicExch, tw_bits<sizeof(T)>, ((void)old, x))

// The instruction flushes subnormals, which makes no difference beside an addend this large.
TW_DEVICE f32 tw_atomic_add(char *address, f32 x) {
    return fabsf(x) >= 0x1p-100F ? atomicAdd((f32 *)address, x) : tw_atomic_add<f32>(address, x);
}

TW_DEVICE f64 tw_atomic_add(char *address, f64 x) {
    return atomicAdd((f64 *)address, x);
}

#define TW_NARROW_ATOMIC(name, type)                                                      \
    TW_DEVICE type tw_atomic_##name##_##type(char *address, type x) {                     \
        return tw_atomic_change<type>(address, [&](type old) {                            \
            return tw_narrow_##type(tw_##name(tw_widen_##type(old), tw_widen_##type(x))); \
        });                                                                               \
    }
TW_NARROW_ATOMIC(add, f16)
TW_NARROW_ATOMIC(min, f16)
TW_NARROW_ATOMIC(max, f16)
TW_NARROW_ATOMIC(add, bf16)
TW_NARROW_ATOMIC(min, bf16)
TW_NARROW_ATOMIC(max, bf16)

template <class T> TW_DEVICE T tw_atomic_eq(char *address, T x, T expected) {
    using bits = tw_bits<sizeof(T)>;
    bits wanted = tw_bitcast<bits>(expected);
    if constexpr (sizeof(T) >= 4) {
        return tw_bitcast<T>(atomicCAS((bits *)address, wanted, tw_bitcast<bits>(x)));
    } else {
        return tw_atomic_change<T>(address, [&](T old) { return (bits)old == wanted ? x : old; });
    }
}

#endif
