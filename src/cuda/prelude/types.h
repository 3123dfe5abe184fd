// The prelude of every CUDA kernel is these headers in turn. NVRTC has no standard ones.
#ifndef TW_CUDA_PRELUDE_TYPES_H
#define TW_CUDA_PRELUDE_TYPES_H

using i1 = bool;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// These are only moved and converted.
using tf32 = f32;
using f16 = u16;
using bf16 = u16;
using f8e4m3 = u8;
using f8e5m2 = u8;
using f8e5m3 = u8;
using f8e8m0 = u8;
using f4e2m1 = u8;

#define TW_DEVICE __device__ __forceinline__

// An array stays in registers only if every loop over it is unrolled.
#define TW_UNROLLED(index, count) \
    _Pragma("unroll") for (int index = 0; (index) < (count); (index)++)
#define TW_ROLLED(index, count) \
    _Pragma("unroll 1") for (int index = 0; (index) < (count); (index)++)

template <bool Condition, class A, class B> struct tw_choice {
    using type = A;
};

template <class A, class B> struct tw_choice<false, A, B> {
    using type = B;
};

template <bool Condition, class A, class B>
using tw_either = typename tw_choice<Condition, A, B>::type;

template <class T> constexpr bool tw_is_float = false;
template <> constexpr bool tw_is_float<f32> = true;
template <> constexpr bool tw_is_float<f64> = true;
template <class T> constexpr bool tw_is_signed = (T)-1 < (T)1;

// The unsigned type of so many bytes.
template <int Bytes>
using tw_bits =
    tw_either<Bytes == 1, u8, tw_either<Bytes == 2, u16, tw_either<Bytes == 4, u32, u64>>>;

template <class To, class From> TW_DEVICE To tw_bitcast(From x) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    memcpy(&result, &x, sizeof result);
    return result;
}

// Constants are spelt as for a CPU.
#define TW_BITCAST(to, from, bits) tw_bitcast<to>((from)(bits))
#define TW_NEGATIVE_ZERO(type) (-(type)0)

// Strides count bytes.
template <int Rank> struct tw_array {
    char *data;
    i64 dim[Rank], stride[Rank];
};

template <> struct tw_array<0> {
    char *data;
};

// How every kernel's arguments start.
struct tw_launch {
    i64 first_block[3];
    char *workspace;
    i64 workspace_bytes; // of each block
};

#endif
