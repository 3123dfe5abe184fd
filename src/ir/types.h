// Element types, and the types of tiles and arrays.
#ifndef TW_IR_TYPES_H
#define TW_IR_TYPES_H

#include <stdbool.h>

#include "base/context.h"

enum {
    TW_MAX_RANK = 12,
    TW_MAX_TILE_ELEMENTS = 1 << 24,
    TW_DYNAMIC = -1, // an extent known only at run time
};

// Sets of element types.
enum {
    TW_BOOLS = 1,
    TW_SIGNED = 2,
    TW_UNSIGNED = 4,
    TW_WIDE_FLOATS = 8,    // float32 and float64
    TW_NARROW_FLOATS = 16, // those that a CPU computes in float32
    TW_TINY_FLOATS = 32,   // one byte; only moved, cast and multiplied as matrices
    TW_INTEGERS = TW_SIGNED | TW_UNSIGNED,
    TW_FLOATS = TW_WIDE_FLOATS | TW_NARROW_FLOATS | TW_TINY_FLOATS,
    TW_NUMBERS = TW_INTEGERS | TW_FLOATS,
    TW_LOGICAL = TW_BOOLS | TW_INTEGERS,
    TW_ANY = TW_BOOLS | TW_NUMBERS,
};

// How a float differs from IEEE 754.
enum {
    TW_NO_INFINITY = 1, // only the greatest magnitude is NaN
    TW_NO_NAN = 2,
    TW_NO_SIGN = 4,
    TW_NO_ZERO = 8, // the lowest exponent is an ordinary one
};

// Name, spelling, set, bytes in memory, and for floats the bits of exponent and stored mantissa and
// what they lack. A tf32 is stored as the f32 of the same value, and an f4e2m1 in a byte's low
// half.
#define TW_DTYPES(X)                                                                       \
    X(I1, "i1", TW_BOOLS, 1)                                                               \
    X(I8, "i8", TW_SIGNED, 1)                                                              \
    X(I16, "i16", TW_SIGNED, 2)                                                            \
    X(I32, "i32", TW_SIGNED, 4)                                                            \
    X(I64, "i64", TW_SIGNED, 8)                                                            \
    X(U8, "u8", TW_UNSIGNED, 1)                                                            \
    X(U16, "u16", TW_UNSIGNED, 2)                                                          \
    X(U32, "u32", TW_UNSIGNED, 4)                                                          \
    X(U64, "u64", TW_UNSIGNED, 8)                                                          \
    X(F16, "f16", TW_NARROW_FLOATS, 2, 5, 10)                                              \
    X(BF16, "bf16", TW_NARROW_FLOATS, 2, 8, 7)                                             \
    X(TF32, "tf32", TW_NARROW_FLOATS, 4, 8, 10)                                            \
    X(F32, "f32", TW_WIDE_FLOATS, 4, 8, 23)                                                \
    X(F64, "f64", TW_WIDE_FLOATS, 8, 11, 52)                                               \
    X(F8E4M3, "f8e4m3", TW_TINY_FLOATS, 1, 4, 3, TW_NO_INFINITY)                           \
    X(F8E5M2, "f8e5m2", TW_TINY_FLOATS, 1, 5, 2)                                           \
    X(F8E5M3, "f8e5m3", TW_TINY_FLOATS, 1, 5, 3, TW_NO_INFINITY | TW_NO_SIGN)              \
    X(F8E8M0, "f8e8m0", TW_TINY_FLOATS, 1, 8, 0, TW_NO_INFINITY | TW_NO_SIGN | TW_NO_ZERO) \
    X(F4E2M1, "f4e2m1", TW_TINY_FLOATS, 1, 2, 1, TW_NO_INFINITY | TW_NO_NAN)

#define TW_DTYPE_ENUMERATOR(name, ...) TW_##name,
typedef enum { TW_NO_DTYPE, TW_DTYPES(TW_DTYPE_ENUMERATOR) TW_DTYPE_COUNT } tw_dtype;

typedef struct {
    const char *name;
    int set;
    int bytes;
    int exponent_bits, mantissa_bits;
    int lacks;
} tw_dtype_info;

extern const tw_dtype_info tw_dtypes[TW_DTYPE_COUNT];

// TW_NO_DTYPE if there is none of that name.
tw_dtype tw_dtype_named(const char *name);

static inline bool tw_dtype_in(tw_dtype dtype, int set) {
    return (tw_dtypes[dtype].set & set) != 0;
}

static inline int tw_bytes(tw_dtype dtype) {
    return tw_dtypes[dtype].bytes;
}

// Of a float type: the exponent of its least normal value, and its greatest finite value's bits
// without the padding of a tf32.
int tw_lowest_exponent(tw_dtype dtype);
uint64_t tw_greatest_finite(tw_dtype dtype);

// The integer type of that size in TW_SIGNED or TW_UNSIGNED.
tw_dtype tw_integer_dtype(int set, int bytes);

// An element is held as its bits in memory, zero-extended. These go from and to an integer.
uint64_t tw_wrap(tw_dtype dtype, uint64_t integer);
int64_t tw_extend(tw_dtype dtype, uint64_t bits);

// A tile is a value with a static shape; one of rank 0 is a scalar. A tensor is a value of rank 1
// or more whose extents are known at run time; its shape bounds them. An array is a strided view of
// memory. A list holds one or more arrays of the type that it has without `is_list`.
typedef struct {
    bool is_array;
    tw_dtype dtype;
    int rank;
    int32_t shape[TW_MAX_RANK];
    bool is_tensor, is_list;
} tw_type;

tw_type tw_scalar_type(tw_dtype dtype);
tw_type tw_vector_type(tw_dtype dtype, int lanes);
tw_type tw_array_type(tw_dtype dtype, int rank);
tw_type tw_with_dtype(tw_type type, tw_dtype dtype);
tw_type tw_item_type(tw_type list);
tw_type tw_without_axis(tw_type type, int axis);

bool tw_same_shape(const tw_type *a, const tw_type *b);
bool tw_same_type(const tw_type *a, const tw_type *b);
// Whether the shapes differ only in axes of extent 1.
bool tw_same_layout(const tw_type *a, const tw_type *b);
int64_t tw_elements(const tw_type *type);
// The last axis longer than 1, or -1.
int tw_inner_axis(const tw_type *type);

static inline bool tw_is_scalar(const tw_type *type) {
    return !type->is_array && type->rank == 0;
}

static inline bool tw_is_tile(const tw_type *type) {
    return !type->is_array && !type->is_tensor && type->rank > 0;
}

// As in the text form: f32, tile<16x8xf32>, tensor<?x8xf32>, array<?x?xf32>, list<?xf32>.
const char *tw_type_name(tw_context *context, const tw_type *type);

#endif
