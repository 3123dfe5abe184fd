// Binds a struct of function pointers to a library that was opened at run time.
#ifndef TW_CUDA_RUNTIME_SYMBOLS_H
#define TW_CUDA_RUNTIME_SYMBOLS_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    const char *name;
    size_t offset;
} tw_symbol;

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TW_FUNCTION_FIELD(name, ...) int (*name)(__VA_ARGS__);

// The symbols end in one with no name. Gives the first that the library lacks, or NULL.
static inline const char *tw_bind_symbols(void *library, const tw_symbol *symbols, void *table) {
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address) {
            return symbols->name;
        }
        memcpy((char *)table + symbols->offset, (const void *)&address, sizeof address);
    }
    return NULL;
}

#endif
