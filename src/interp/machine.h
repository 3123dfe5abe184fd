// The interpreter's state, shared by its control flow, tile ops and memory ops.
#ifndef TW_INTERP_MACHINE_H
#define TW_INTERP_MACHINE_H

#include "base/printer.h"
#include "interp/interp.h"

typedef struct {
    char *buffer;
    int64_t buffer_bytes;
    uint64_t offset; // wraps, since a view that is never accessed may point anywhere
    int64_t dim[TW_MAX_RANK], stride[TW_MAX_RANK];
} tw_array;

typedef struct {
    tw_type type; // as a tile of its present extents, which may be 0
    uint64_t *elements;
    int64_t capacity;
} tw_tensor;

// A region being run.
typedef struct {
    const tw_op *next;
    uint64_t trip, trips;
} tw_frame;

typedef struct tw_machine {
    tw_context *context;
    // If this machine runs just one block: the one that holds the values from outside the loop.
    const struct tw_machine *outer;
    // By value id: a tw_array, a tw_tensor, or a tile's elements in row-major order.
    tw_table values;
    // By value id: memory that an op keeps between runs.
    tw_table workspaces;
    char *scratch; // holds the allocs that have been placed
    tw_printer *printer;
    tw_frame frames[TW_MAX_NESTING + 1];
    int depth;
} tw_machine;

tw_machine *tw_new_machine(tw_context *context, const tw_function *function, tw_printer *printer);
void tw_begin_function(tw_machine *machine, const tw_function *function,
                       const tw_argument *arguments);
void tw_begin_block(tw_machine *machine, const tw_op *parallel, uint64_t number);
uint64_t tw_count_trips(tw_machine *machine, const tw_op *loop);
// Runs one op. False at the end of the function.
bool tw_step(tw_machine *machine);

// NULL if nothing has computed or used the value yet.
void *tw_existing_storage(const tw_machine *machine, const tw_value *value);
uint64_t *tw_tile_of(tw_machine *machine, const tw_value *value);
tw_array *tw_array_of(tw_machine *machine, const tw_value *value);
tw_tensor *tw_tensor_of(tw_machine *machine, const tw_value *value);
int64_t tw_integer_of(tw_machine *machine, const tw_value *scalar);

// Steps a row-major index. False once it has wrapped round to zeros.
bool tw_next_index(int64_t *index, const int64_t *extents, int rank);

// A sum of products, exact for integers and in double for floats.
typedef union {
    double real;
    uint64_t integer;
} tw_wide;

tw_wide tw_widen(tw_dtype dtype, uint64_t bits);
uint64_t tw_narrow(tw_dtype dtype, tw_wide value);
// sums[j] += factor * row[j]
void tw_add_scaled(tw_dtype dtype, tw_wide *sums, tw_wide factor, const tw_wide *row,
                   int64_t count);

void tw_run_tile_op(tw_machine *machine, const tw_op *op);
void tw_run_tensor_op(tw_machine *machine, const tw_op *op);
void tw_copy_tensor(tw_machine *machine, tw_tensor *to, const tw_tensor *from);
void tw_run_array_op(tw_machine *machine, const tw_op *op);

#endif
