#include "cpu/isa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern const tw_isa tw_isa_avx512, tw_isa_avx2, tw_isa_neon, tw_isa_portable;

const tw_isa *tw_host_isa(int index) {
    const tw_isa *found[3];
    int count = 0;
#if defined(__x86_64__)
    // Every processor with these two has F16C, which older compilers cannot ask about.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq")) {
            found[count++] = &tw_isa_avx512;
        }
        found[count++] = &tw_isa_avx2;
    }
#elif defined(__aarch64__)
    found[count++] = &tw_isa_neon;
#endif
    found[count++] = &tw_isa_portable;
    return index < count ? found[index] : NULL;
}

tw_status tw_find_isa(const char *name, const tw_isa **isa, tw_error *error) {
    name = name ? name : getenv("TILEWRIGHT_ISA");
    char known[64] = "";
    for (int i = 0; (*isa = tw_host_isa(i)); i++) {
        if (!name || !*name || strcmp(name, (*isa)->name) == 0) {
            return TW_OK;
        }
        size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", (*isa)->name);
    }
    return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE,
                        "TILEWRIGHT_ISA is '%s', but this processor runs only %s", name, known);
}
