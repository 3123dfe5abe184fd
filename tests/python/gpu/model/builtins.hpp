// What CUDA C++ has built in, for a kernel that is compiled for the host. It comes before the
// kernel's own text, and includes nothing, which keeps compilation quick.
#pragma once

#include "interface.hpp"

#define __global__
#define __device__
#define __shared__
#define __align__(bytes)
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define memcpy __builtin_memcpy

#define threadIdx model::thread_index()
#define blockIdx model::block_index()
#define gridDim model::grid_extents()
#define __syncthreads() model::pass_barrier(__COUNTER__)
// The declaration of this array becomes that of a function.
#define tw_shared (*shared_memory())

#define UNWATCHED __attribute__((no_sanitize("thread")))

extern "C" int printf(const char *format, ...);

inline void __assertfail(const char *text, const char *file, unsigned line, const char *, int) {
    model::fail_assertion(text, file, line);
}

// Blocks run on one host thread, so every access is seen at once.
inline void __threadfence() {
}

inline unsigned long __cvta_generic_to_shared(const void *pointer) {
    return model::shared_offset(pointer);
}

inline unsigned long __cvta_generic_to_global(const void *pointer) {
    return (unsigned long)pointer;
}

extern "C" {
#define FROM_LIBM(name, ...)           \
    float name##f(__VA_ARGS__(float)); \
    double name(__VA_ARGS__(double));
#define ONE(type) type
#define TWO(type) type, type
#define THREE(type) type, type, type
FROM_LIBM(fabs, ONE)
FROM_LIBM(floor, ONE)
FROM_LIBM(ceil, ONE)
FROM_LIBM(sqrt, ONE)
FROM_LIBM(exp, ONE)
FROM_LIBM(exp2, ONE)
FROM_LIBM(log, ONE)
FROM_LIBM(log2, ONE)
FROM_LIBM(sin, ONE)
FROM_LIBM(cos, ONE)
FROM_LIBM(tan, ONE)
FROM_LIBM(sinh, ONE)
FROM_LIBM(cosh, ONE)
FROM_LIBM(tanh, ONE)
FROM_LIBM(pow, TWO)
FROM_LIBM(atan2, TWO)
FROM_LIBM(fmod, TWO)
FROM_LIBM(copysign, TWO)
FROM_LIBM(fma, THREE)
}

// The call keeps the arithmetic between the two changes of mode.
#define ROUNDED(name, mode, to, parameters, expression) \
    inline to name parameters {                         \
        model::set_rounding(mode);                      \
        to result = [&] { return (to)(expression); }(); \
        model::set_rounding('n');                       \
        return result;                                  \
    }
#define ROUNDED_ARITHMETIC(prefix, suffix, mode, T, root, fused, fused_name) \
    ROUNDED(prefix##add_##suffix, mode, T, (T a, T b), a + b)                \
    ROUNDED(prefix##sub_##suffix, mode, T, (T a, T b), a - b)                \
    ROUNDED(prefix##mul_##suffix, mode, T, (T a, T b), a *b)                 \
    ROUNDED(prefix##div_##suffix, mode, T, (T a, T b), a / b)                \
    ROUNDED(prefix##sqrt_##suffix, mode, T, (T a), root(a))                  \
    ROUNDED(fused_name##suffix, mode, T, (T a, T b, T c), fused(a, b, c))
#define ROUNDED_FUNCTIONS(suffix, mode)                                \
    ROUNDED_ARITHMETIC(__f, suffix, mode, float, sqrtf, fmaf, __fmaf_) \
    ROUNDED_ARITHMETIC(__d, suffix, mode, double, sqrt, fma, __fma_)
ROUNDED_FUNCTIONS(rz, 'z')
ROUNDED_FUNCTIONS(rd, 'd')
ROUNDED_FUNCTIONS(ru, 'u')
ROUNDED(__double2float_rz, 'z', float, (double a), a)
ROUNDED(__ll2double_rz, 'z', double, (long long a), a)
ROUNDED(__ull2double_rz, 'z', double, (unsigned long long a), (long double)a)

#define ATOMIC(name, next, ...)                                    \
    template <class T> UNWATCHED T name(T *address, __VA_ARGS__) { \
        static_assert(sizeof(T) >= 4, "CUDA has no such atomic");  \
        model::begin_atomic(address, sizeof(T));                   \
        T old = *address;                                          \
        *address = next;                                           \
        return old;                                                \
    }
ATOMIC(atomicAnd, old &x, T x)
ATOMIC(atomicOr, old | x, T x)
ATOMIC(atomicXor, old ^ x, T x)
ATOMIC(atomicMin, x < old ? x : old, T x)
ATOMIC(atomicMax, x > old ? x : old, T x)
ATOMIC(atomicExch, x, T x)
ATOMIC(atomicCAS, old == expected ? x : old, T expected, T x)

// atom.add.f32 flushes its subnormal operands and result.
template <class T> T flushed(T x) {
    return x;
}

inline float flushed(float x) {
    return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x;
}

ATOMIC(atomicAdd, flushed(flushed(old) + flushed(x)), T x)

// translate.py turns each asm statement into a call of `ptx`.
constexpr int bytes_of_register(char letter) {
    return letter == 'h' ? 2 : letter == 'l' || letter == 'd' ? 8 : 4;
}

template <char Letter, class T> model::Operand operand(const T &x) {
    static_assert(sizeof x == bytes_of_register(Letter), "the operand does not fit its register");
    return {(void *)&x, sizeof x};
}

template <class... Operands> void ptx(const char *instruction, Operands... operands) {
    model::Operand all[] = {operands..., {}};
    model::execute(instruction, all);
}

template <class Arguments> UNWATCHED void enter(void (*kernel)(Arguments), const void *bytes) {
    kernel(*(const Arguments *)bytes);
}

template <class Arguments> constexpr int size_of_arguments(void (*)(Arguments)) {
    return sizeof(Arguments);
}
