#include "cpu/isa.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Best first. A processor that runs one runs all that follow it.
static const tw_isa *const built[] = {
#if defined(__x86_64__)
    &tw_isa_avx512, &tw_isa_avx2,
#elif defined(__aarch64__)
    &tw_isa_neon,
#endif
    &tw_isa_portable, NULL};

static const tw_isa *const *host_isas(void) {
    const tw_isa *const *isas = built;
    while (*isas && !(*isas)->is_supported()) {
        isas++;
    }
    return isas;
}

const tw_isa *tw_host_isa(int index) {
    const tw_isa *const *isa = host_isas();
    for (; *isa && index > 0; index--) {
        isa++;
    }
    return *isa;
}

static tw_status find_among(const tw_isa *const *isas, const char *name, const tw_isa **isa,
                            const char *what, const char *but, tw_error *error) {
    char known[64] = "";
    for (int i = 0; (*isa = isas[i]); i++) {
        if (!name || !*name || strcmp(name, (*isa)->name) == 0) {
            return TW_OK;
        }
        size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", (*isa)->name);
    }
    return tw_set_error(error, TW_ERROR_ARGUMENT, TW_NOWHERE, "%s is '%s', but %s only %s", what,
                        name, but, known);
}

tw_status tw_find_isa(const char *name, const tw_isa **isa, tw_error *error) {
    return find_among(host_isas(), name ? name : getenv("TILEWRIGHT_ISA"), isa, "TILEWRIGHT_ISA",
                      "this processor runs", error);
}

tw_status tw_find_built_isa(const char *name, const tw_isa **isa, tw_error *error) {
    return find_among(built, name, isa, "the instruction set", "this build has", error);
}
