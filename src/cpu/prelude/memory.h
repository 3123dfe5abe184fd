// Access to memory. Follows ops.h, and supplies portable forms as it does.
//
// Addresses need no alignment, and a masked access touches only its enabled lanes.
#ifndef TW_PRELUDE_MEMORY_H
#define TW_PRELUDE_MEMORY_H

#define TW_UNALIGNED(type, address) \
    (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)

// gcc moves a vector that is wider than a register through the stack, unless it goes in halves.
TW_INLINE vu64 tw_read_64(const char *from) {
    return (vu64)(tw_i64_halves){
        .half = {TW_UNALIGNED(hi64, from), TW_UNALIGNED(hi64, from + sizeof(hi64))}}
        .whole;
}

// NOLINTBEGIN(readability-non-const-parameter): it misses the writes
TW_INLINE void tw_write_64(char *to, vu64 x) {
    tw_i64_halves halves = {(vi64)x};
    TW_UNALIGNED(hi64, to) = halves.half[0];
    TW_UNALIGNED(hi64, to + sizeof(hi64)) = halves.half[1];
}

// Each writes a vector, past the caches if it is asked to and can. Pieces of 16 bytes keep up with
// memory, and need no more alignment than NumPy's arrays have.
#if defined(__x86_64__) && TW_LANES > 4
typedef u32 tw_piece __attribute__((vector_size(16)));
// NOLINTBEGIN(bugprone-macro-parentheses): an instruction must be a bare string
#define TW_STREAM_PIECE(instruction, to, x) \
    __asm__(instruction : "=m"(TW_UNALIGNED(tw_piece, to)) : "x"(x))
// NOLINTEND(bugprone-macro-parentheses)
#define TW_STREAM_REGISTER(to, x, bytes)        \
    TW_STREAM_PIECE("vmovntps %x1, %0", to, x); \
    TW_STREAM_UPPER(1, to, x, bytes);           \
    TW_STREAM_UPPER(2, to, x, bytes);           \
    TW_STREAM_UPPER(3, to, x, bytes)
#if TW_LANES == 8
#define TW_EXTRACT(n) "vextractf128 $" #n ", %t1, %0"
#else
#define TW_EXTRACT(n) "vextractf32x4 $" #n ", %g1, %0"
#endif
#define TW_STREAM_UPPER(n, to, x, bytes)                             \
    if ((bytes) > 16UL * (n)) {                                      \
        tw_piece upper;                                              \
        __asm__(TW_EXTRACT(n) : "=x"(upper) : "x"(x));               \
        TW_STREAM_PIECE("vmovntps %1, %0", (to) + 16L * (n), upper); \
    }
#define TW_STREAM(bits)                                                \
    TW_INLINE void tw_stream_##bits(char *to, vu##bits x, int asked) { \
        if (__builtin_expect(asked, 0) && (uintptr_t)to % 16 == 0) {   \
            TW_STREAM_REGISTER(to, x, sizeof x)                        \
        } else {                                                       \
            TW_UNALIGNED(vu##bits, to) = x;                            \
        }                                                              \
    }
#else
#define TW_STREAM(bits)                                                \
    TW_INLINE void tw_stream_##bits(char *to, vu##bits x, int asked) { \
        (void)asked;                                                   \
        TW_UNALIGNED(vu##bits, to) = x;                                \
    }
#endif
TW_STREAM(16)
TW_STREAM(32)
#if TW_LANES == 16
TW_STREAM(8)
#else
#define tw_stream_8(to, x, asked) (TW_UNALIGNED(vu8, to) = (x))
#endif

TW_INLINE void tw_stream_64(char *to, vu64 x, int asked) {
    tw_i64_halves halves = {(vi64)x};
    tw_stream_32(to, (vu32)halves.half[0], asked);
    tw_stream_32(to + sizeof(hi64), (vu32)halves.half[1], asked);
}
// NOLINTEND(readability-non-const-parameter)

#define TW_EACH_ENABLED_LANE(lane, mask)             \
    for (unsigned left = tw_lane_bits(mask), (lane); \
         left && ((lane) = (unsigned)__builtin_ctz(left), 1); left &= left - 1)

// Nothing here is a call, which would push a loop's constants out of their registers.
#define TW_READ_BY_LANE(bits)                                                             \
    TW_INLINE vu##bits tw_read_masked_##bits(const char *from, vi1 mask, vu##bits rest) { \
        if (__builtin_expect(tw_all(mask), 1)) {                                          \
            return TW_UNALIGNED(vu##bits, from);                                          \
        }                                                                                 \
        TW_EACH_ENABLED_LANE(lane, mask) {                                                \
            rest[lane] = TW_UNALIGNED(u##bits, from + lane * sizeof(u##bits));            \
        }                                                                                 \
        return rest;                                                                      \
    }

#define TW_WRITE_BY_LANE(bits)                                              \
    TW_INLINE void tw_write_masked_##bits(char *to, vu##bits x, vi1 mask) { \
        if (__builtin_expect(tw_all(mask), 1)) {                            \
            TW_UNALIGNED(vu##bits, to) = x;                                 \
            return;                                                         \
        }                                                                   \
        TW_EACH_ENABLED_LANE(lane, mask) {                                  \
            TW_UNALIGNED(u##bits, to + lane * sizeof(u##bits)) = x[lane];   \
        }                                                                   \
    }

// Whether each offset is so far past the one before.
TW_INLINE int tw_is_ramp(hi64 low, hi64 high, i64 step) {
    hi64 ramp = low[0] + (tw_i64_halves){TW_LANE_INDICES}.half[0] * step;
    return tw_all((vi1)((low == ramp) & (high == ramp + TW_LANES / 2 * step)));
}

#define TW_OFFSET(lane) ((lane) < TW_LANES / 2 ? low : high)[(lane) % (TW_LANES / 2)]
#define TW_BOTH_HALVES(x) (tw_i64_halves){x}.half[0], (tw_i64_halves){x}.half[1]

// Each lane has a byte offset of its own, and they come in halves. Quotients, remainders and
// clamped indices mostly give equal or adjacent ones, which only the run can tell. The last of
// several lanes with one offset is what stays. The processors' own gathers are slower on many
// cores.
#define TW_INDEXED_ACCESS(bits)                                                             \
    TW_SHARED vu##bits tw_gather_##bits(const char *from, hi64 low, hi64 high, vi1 mask,    \
                                        vu##bits rest) {                                    \
        if (__builtin_expect(!tw_all(mask), 0)) {                                           \
            TW_EACH_ENABLED_LANE(lane, mask) {                                              \
                rest[lane] = TW_UNALIGNED(u##bits, from + TW_OFFSET(lane));                 \
            }                                                                               \
        } else if (tw_is_ramp(low, high, (bits) / 8)) {                                     \
            rest = TW_UNALIGNED(vu##bits, from + low[0]);                                   \
        } else if (tw_is_ramp(low, high, 0)) {                                              \
            rest = TW_SPLAT(vu##bits, TW_UNALIGNED(u##bits, from + low[0]));                \
        } else {                                                                            \
            _Pragma("GCC unroll 16") TW_EACH_LANE(lane) {                                   \
                rest[lane] = TW_UNALIGNED(u##bits, from + TW_OFFSET(lane));                 \
            }                                                                               \
        }                                                                                   \
        return rest;                                                                        \
    }                                                                                       \
    TW_SHARED void tw_scatter_##bits(char *to, hi64 low, hi64 high, vu##bits x, vi1 mask) { \
        if (__builtin_expect(!tw_all(mask), 0)) {                                           \
            TW_EACH_ENABLED_LANE(lane, mask) {                                              \
                TW_UNALIGNED(u##bits, to + TW_OFFSET(lane)) = x[lane];                      \
            }                                                                               \
        } else if (tw_is_ramp(low, high, (bits) / 8)) {                                     \
            TW_UNALIGNED(vu##bits, to + low[0]) = x;                                        \
        } else {                                                                            \
            _Pragma("GCC unroll 16") TW_EACH_LANE(lane) {                                   \
                TW_UNALIGNED(u##bits, to + TW_OFFSET(lane)) = x[lane];                      \
            }                                                                               \
        }                                                                                   \
    }

// NOLINTBEGIN(readability-non-const-parameter): it misses the writes
#ifndef TW_HAS_MASKED_ACCESS
TW_READ_BY_LANE(8)
TW_READ_BY_LANE(16)
TW_WRITE_BY_LANE(8)
TW_WRITE_BY_LANE(16)
TW_WRITE_BY_LANE(32)
#endif
#ifndef TW_HAS_MASKED_READ_32
TW_READ_BY_LANE(32)
#endif
TW_READ_BY_LANE(64)
TW_WRITE_BY_LANE(64)

TW_INDEXED_ACCESS(8)
TW_INDEXED_ACCESS(16)
TW_INDEXED_ACCESS(32)
TW_INDEXED_ACCESS(64)
// NOLINTEND(readability-non-const-parameter)

#endif
