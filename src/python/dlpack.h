// The part of the DLPack ABI, version 1, that a consumer needs.
#ifndef TW_PYTHON_DLPACK_H
#define TW_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { DL_E4M3FN = 10, DL_E5M2 = 12, DL_E8M0FNU = 14 };
enum { DL_READ_ONLY = 1 };

typedef struct {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; // in elements; NULL if dense
    uint64_t byte_offset;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned_tensor;

// What a type offers as __dlpack_c_exchange_api__.
typedef struct {
    uint32_t major, minor;
    void *previous, *allocate, *to_managed, *from_managed;
    int (*borrow)(void *object, dl_tensor *tensor);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange;

#endif
