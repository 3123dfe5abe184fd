// Scalar and vector types of generated code. An instruction set's header defines TW_LANES, includes
// this file, and defines the primitives it has instructions for; ops.h supplies the rest.
//
// A vector such as vi8 has TW_LANES lanes, whatever its element: a 32-bit one fills a register.
// Generated code names the number, as in i8x32.
#ifndef TW_PRELUDE_VECTOR_H
#define TW_PRELUDE_VECTOR_H

#include <stdint.h>

#define TW_INLINE static inline __attribute__((always_inline, unused))
// Too long to repeat: the compiler inlines it if it is called from one place.
#define TW_SHARED static __attribute__((unused))
#define TW_EACH_LANE(lane) for (int(lane) = 0; (lane) < TW_LANES; (lane)++)
#define TW_CONVERT __builtin_convertvector

#define TW_VECTOR_TYPE(name, type, lanes) \
    typedef type name __attribute__((vector_size((lanes) * sizeof(type))))
#define TW_ELEMENT_TYPE(name, type)      \
    typedef type name;                   \
    TW_VECTOR_TYPE(name##x2, type, 2);   \
    TW_VECTOR_TYPE(name##x4, type, 4);   \
    TW_VECTOR_TYPE(name##x8, type, 8);   \
    TW_VECTOR_TYPE(name##x16, type, 16); \
    TW_VECTOR_TYPE(name##x32, type, 32); \
    TW_VECTOR_TYPE(name##x64, type, 64); \
    TW_VECTOR_TYPE(v##name, type, TW_LANES)

TW_ELEMENT_TYPE(i8, int8_t);
TW_ELEMENT_TYPE(i16, int16_t);
TW_ELEMENT_TYPE(i32, int32_t);
TW_ELEMENT_TYPE(i64, int64_t);
TW_ELEMENT_TYPE(u8, uint8_t);
TW_ELEMENT_TYPE(u16, uint16_t);
TW_ELEMENT_TYPE(u32, uint32_t);
TW_ELEMENT_TYPE(u64, uint64_t);
TW_ELEMENT_TYPE(f32, float);
TW_ELEMENT_TYPE(f64, double);
// Narrow floats are only stored and converted, so they are held as bits.
TW_ELEMENT_TYPE(f16, uint16_t);
TW_ELEMENT_TYPE(bf16, uint16_t);
TW_ELEMENT_TYPE(tf32, float);
TW_ELEMENT_TYPE(f8e4m3, uint8_t);
TW_ELEMENT_TYPE(f8e5m2, uint8_t);
TW_ELEMENT_TYPE(f8e5m3, uint8_t);
TW_ELEMENT_TYPE(f8e8m0, uint8_t);
TW_ELEMENT_TYPE(f4e2m1, uint8_t);
// A scalar truth value is 0 or 1; a lane of a vector one is 0 or -1.
TW_ELEMENT_TYPE(i1, int32_t);

// Half of a 64-bit vector: one register.
typedef double hf64 __attribute__((vector_size(TW_LANES * 4)));
typedef int64_t hi64 __attribute__((vector_size(TW_LANES * 4)));
typedef uint64_t hu64 __attribute__((vector_size(TW_LANES * 4)));

typedef union {
    vi64 whole;
    hi64 half[2];
} tw_i64_halves;

typedef union {
    vu64 whole;
    hu64 half[2];
} tw_u64_halves;

typedef union {
    vf64 whole;
    hf64 half[2];
} tw_f64_halves;

#if TW_LANES == 16
#define TW_LANE_INDICES {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
#elif TW_LANES == 8
#define TW_LANE_INDICES {0, 1, 2, 3, 4, 5, 6, 7}
#else
#define TW_LANE_INDICES {0, 1, 2, 3}
#endif

#define TW_BITCAST(to, from, x) \
    (((union {                  \
         from source;           \
         to target;             \
     }){.source = (x)})         \
         .target)

// clang 14 takes one zero for the other when it compares with a constant and then selects it.
#if defined(__clang__)
#define TW_NEGATIVE_ZERO(type)               \
    __extension__({                          \
        u64 hidden = (u64)1 << 63;           \
        __asm__("" : "+r"(hidden));          \
        (type) TW_BITCAST(f64, u64, hidden); \
    })
#else
#define TW_NEGATIVE_ZERO(type) ((type) - 0.0)
#endif

// Subtracting zero keeps the sign of a negative zero, which adding would lose.
#define TW_SPLAT(vector, x) ((x) - (vector){0})

#endif
