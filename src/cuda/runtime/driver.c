#include "cuda/runtime/driver.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/sha256.h"

enum { OLDEST_MAJOR_VERSION = 12 };

#define SYMBOL(name, ...) {#name, offsetof(tw_driver, name)},
static const tw_symbol symbols[] = {TW_DRIVER_FUNCTIONS(SYMBOL){0}};

void tw_check_driver(tw_context *context, const tw_driver *driver, const char *call, int result) {
    if (result == TW_CUDA_SUCCESS) {
        return;
    }
    const char *name = NULL;
    const char *text = NULL;
    if (driver->cuGetErrorName(result, &name) != TW_CUDA_SUCCESS ||
        driver->cuGetErrorString(result, &text) != TW_CUDA_SUCCESS) {
        tw_fail(context, TW_ERROR_DEVICE, TW_NOWHERE, "the CUDA driver's %s failed with error %d",
                call, result);
    }
    tw_fail(context, TW_ERROR_DEVICE, TW_NOWHERE, "the CUDA driver's %s failed: %s (%s)", call,
            text, name);
}

tw_driver tw_open_driver(tw_context *context) {
    const char *path = getenv("TILEWRIGHT_CUDA_DRIVER");
    path = path && *path ? path : "libcuda.so.1";
    // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user names the library
    tw_driver driver = {dlopen(path, RTLD_NOW | RTLD_LOCAL)};
    if (!driver.library) {
        tw_fail(context, TW_ERROR_DEVICE, TW_NOWHERE,
                "the arrays are on a GPU, but NVIDIA's driver cannot be loaded: %s", dlerror());
    }
    const char *missing = tw_bind_symbols(driver.library, symbols, &driver);
    if (missing) {
        tw_fail(context, TW_ERROR_DEVICE, TW_NOWHERE,
                "%s has no %s: Tilewright needs a driver for CUDA %d or later", path, missing,
                OLDEST_MAJOR_VERSION);
    }
    int version = 0;
    TW_CALL_DRIVER(context, &driver, cuInit, 0);
    TW_CALL_DRIVER(context, &driver, cuDriverGetVersion, &version);
    driver.major_version = version / 1000;
    return driver;
}

typedef struct loaded_cubin {
    tw_digest digest;
    void *driver, *library;
    struct loaded_cubin *next;
} loaded_cubin;

// Two threads may each add the same cubin, which does no harm.
static loaded_cubin *_Atomic loaded_cubins;

void *tw_load_cubin(tw_context *context, const tw_driver *driver, const char *cubin, size_t size) {
    loaded_cubin wanted = {tw_sha256(cubin, size), driver->library};
    for (const loaded_cubin *c = loaded_cubins; c; c = c->next) {
        if (c->driver == wanted.driver && strcmp(c->digest.hex, wanted.digest.hex) == 0) {
            return c->library;
        }
    }
    TW_CALL_DRIVER(context, driver, cuLibraryLoadData, &wanted.library, cubin, NULL, NULL, 0, NULL,
                   NULL, 0);
    loaded_cubin *added = malloc(sizeof *added);
    if (added) {
        *added = wanted;
        while (!atomic_compare_exchange_weak(&loaded_cubins, &added->next, added)) {
        }
    }
    return wanted.library;
}
