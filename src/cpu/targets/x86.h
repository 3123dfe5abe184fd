// What the targets with AVX share.
#ifndef TW_CPU_TARGETS_X86_H
#define TW_CPU_TARGETS_X86_H

// Every processor with these two has F16C, which older compilers cannot ask about.
#define TW_SUPPORTS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define TW_FOR_ANY_PROCESSOR __attribute__((target("no-avx")))

#define TW_X86_SUM(instruction, sums, a, b) \
    __asm__ volatile(instruction " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))

#define TW_PIN(sums) __asm__ volatile("" : "+v"(sums))
#define TW_SUM_ONE_F32(sums, a, b) TW_X86_SUM("vfmadd231ps", sums, TW_SPLAT(vf32, a), b)
#define TW_SUM_ONE_F64(sums, a, b) TW_X86_SUM("vfmadd231pd", sums, TW_SPLAT(hf64, a), b)
#define TW_SUM_TWO_I16(sums, a, b)                                  \
    do {                                                            \
        vu32 products;                                              \
        __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" \
                         : "+v"(sums), "=&v"(products)              \
                         : "v"(a), "v"(b));                         \
    } while (0)
#define TW_LESSER_HALVES(a, b) __asm__("vpminuw %2, %1, %0" : "=v"(a) : "v"(a), "v"(b))

#endif
