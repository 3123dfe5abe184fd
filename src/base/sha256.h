// SHA-256 (FIPS 180-4), which names and checks the entries of the kernel cache.
#ifndef TW_BASE_SHA256_H
#define TW_BASE_SHA256_H

#include <stddef.h>

enum { TW_DIGEST_LENGTH = 64 };

typedef struct {
    char hex[TW_DIGEST_LENGTH + 1];
} tw_digest;

tw_digest tw_sha256(const void *data, size_t size);

#endif
