// What a compiled kernel and the runtime know of each other. Generated code includes this text.
#ifndef TW_CPU_ABI_H
#define TW_CPU_ABI_H

#include <stdint.h>

enum { TW_VIEW_RANK = 12, TW_SCRATCH_ALIGNMENT = 64 };

// Strides count bytes, and may be zero, negative or no multiple of the element's size.
typedef struct {
    char *data;
    int64_t dim[TW_VIEW_RANK];
    int64_t stride[TW_VIEW_RANK];
} tw_view;

typedef struct {
    const tw_view *items;
    int64_t count;
} tw_list;

typedef union {
    tw_view array;
    tw_list list;  // is never empty
    uint64_t bits; // a scalar's, zero-extended
} tw_argument;

typedef struct {
    char *data;
    int64_t rows, columns, row_stride, column_stride;
} tw_matrix;

// A factor of a product: the part of `matrix` from (row, column) on, with zeros outside it.
typedef struct {
    tw_matrix matrix;
    int64_t row, column;
    int dtype;
    int rounded;  // a narrow float type that its elements pass through, or 0
    int constant; // nothing writes it during the launch
} tw_factor;

// Where a product will go, so that it can be fetched meanwhile. It need not exist.
typedef struct {
    uintptr_t address;
    int64_t row_stride, column_stride;
} tw_destination;

typedef struct {
    tw_matrix c; // its rows are contiguous
    tw_factor a, b;
    int64_t depth;
    int dtype;
    int accumulate;
    tw_destination output; // or zeros
    // The author's blocking, or zeros: rows and columns of c, and steps of depth, to take at once,
    // and how many of those steps to sum in registers.
    int block_rows, block_columns, block_depth, run;
} tw_product;

typedef struct {
    int64_t to_dim, to_stride, from_dim, from_stride, origin;
} tw_copy_axis;

// Adds each value whose bit is set in `lanes` to the element at its offset.
typedef struct {
    char *data;
    const int64_t *offsets; // NULL for adjacent elements
    const char *values;
    unsigned lanes;
    int dtype; // of 32 or 64 bits
} tw_atomic_sum;

// Addresses whose sums a thread is gathering, so that one test shows where a vector's belong.
typedef struct {
    uint64_t start, bytes;
    char *mirror;
} tw_sum_window;

// So many for each of f32, f64 and integers of either size, which arrays share out.
enum { TW_WINDOWS_FOR_EACH_TYPE = 4, TW_SUM_WINDOWS = 4 * TW_WINDOWS_FOR_EACH_TYPE };

typedef struct tw_worker tw_worker;

// Runs the blocks from `begin` up to `end`. These and the kernel's entry return 0, or nonzero when
// the launch must stop. So do the routines that they call.
typedef int tw_task(tw_worker *worker, const void *captured, int64_t begin, int64_t end);
typedef int tw_entry(tw_worker *worker, const tw_argument *arguments);

typedef struct {
    tw_task *task;
    int64_t work;          // a rough count of the instructions in one block
    int has_inner;         // whether a block has parallel loops of its own
    int has_product_first; // so a block that is stopped at its first gemm has changed nothing
    const char *name;
    int64_t
        blocks_per_poll; // a task polls within a block, and leaves it to its caller between them
    int may_wait;        // so its blocks start in order, and each can be set aside for the others
    int op_count;        // bounds the stack that a block needs
} tw_parallel_loop;

// What code that is compiled for a profile counts: operations on floats and in matrix products,
// then the bytes read and the bytes written through each parameter.
enum { TW_ARITHMETIC_TALLY, TW_TRAFFIC_TALLIES };
#define TW_TALLY_COUNT(parameters) (TW_TRAFFIC_TALLIES + 2 * (parameters))

// Routines that kernels share, built into the library once for each instruction set.
typedef struct {
    // to[i] = from[i + origin] where that is inside `from`; elsewhere *padding, if it is given.
    void (*copy)(char *to, const char *from, const tw_copy_axis *axes, int rank, int element_bytes,
                 const void *padding);
    int (*gemm)(tw_worker *worker, const tw_product *product);
    void (*add_atomically)(const tw_atomic_sum *sum);
    // Keeps the sum in the worker's `sums`, until they are settled, and moves a window to it.
    void (*add_later)(tw_worker *worker, int window, const tw_atomic_sum *sum);
    void (*settle_sums)(tw_worker *worker);
    const struct tw_vector_maths *maths; // see cpu/prelude/ops.h
} tw_support;

// How an iteration of a loop that may wait compares with the one before: see base/wait_queue.h.
typedef struct {
    int has_advanced;          // whatever the hashes say
    int has_seen, has_counted; // whether each hash has changed
    uint64_t seen_hash, count_hash;
} tw_iteration;

// One thread's share of a launch. A block that waits keeps a worker to itself.
struct tw_worker {
    char *scratch;
    const tw_support *support;
    int (*parallel)(tw_worker *worker, const tw_parallel_loop *loop, const void *captured,
                    int64_t count);
    struct tw_panels *panels;
    struct tw_private_sums *sums; // NULL until the first is deferred; starts with the windows
    // Gives the numbered buffer with room for such an array, or NULL. Its old contents are lost.
    char *(*reserve)(tw_worker *worker, int buffer, const int64_t *dims, int rank,
                     int element_bytes);
    // Called now and then in a long loop.
    int (*poll)(tw_worker *worker);
    // Called between the iterations of a loop that may wait. Other blocks may run before it
    // returns.
    int (*wait)(tw_worker *worker, const tw_iteration *iteration, const char *file, int line);
    int (*print)(tw_worker *worker, const char *text, const uint64_t *value, int finishes);
    int (*fail)(tw_worker *worker, const char *message, const char *file, int line);
    int64_t *tallies;
    uint64_t least_streamed_bytes; // of an array that is written past the caches
    // A task that may wait says which block it is in, and stops short if `wait` lowers the end.
    int64_t block, end;
};

typedef struct {
    const char *name;
    int rank; // -1 for a scalar
    int bytes;
    int is_written;
    int is_narrow;             // its extents, and its strides in elements, must fit 32 bits
    int64_t dim[TW_VIEW_RANK]; // the extents that it must have, or -1
} tw_exported_parameter;

// A kernel in a file of its own. Every version starts with the same two fields.
typedef struct {
    const char *isa;
    const char *abi; // the digest of the prelude
    tw_entry *entry;
    int64_t scratch_bytes;
    int parameter_count;
    const tw_exported_parameter *parameters;
} tw_exported;

// These are in runtime/standalone.c. The first fills in the strides, and gives NULL or a message.
const char *tw_call_exported(const tw_exported *exported, tw_argument *arguments);
// Whether an array that is written shares memory with another.
int tw_arguments_overlap(const tw_exported *exported, const tw_argument *arguments);

#endif
