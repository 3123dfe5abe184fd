// The IR: structured SSA with regions, and the builder that makes it.
//
// A function and all its parts belong to its context. Nothing changes once built; a pass makes a
// new function.
#ifndef TW_IR_IR_H
#define TW_IR_IR_H

#include "ir/ops.h"

enum { TW_MAX_NESTING = 200, TW_MAX_OPS = 1 << 21, TW_MAX_LANES = 64 };

typedef struct tw_op tw_op;
typedef struct tw_block tw_block;

typedef struct {
    tw_type type;
    int id;          // dense within the function
    tw_op *op;       // NULL for a block's argument
    tw_block *block; // where it is defined
    int index;       // among the op's results or the block's arguments
} tw_value;

typedef struct {
    tw_value **items;
    int count, capacity;
} tw_values;

// A list that lives until the end of the enclosing C block.
#define TW_VALUES(...)                        \
    ((tw_values){(tw_value *[]){__VA_ARGS__}, \
                 (int)(sizeof((tw_value *[]){__VA_ARGS__}) / sizeof(tw_value *)), 0})

struct tw_op {
    tw_opcode opcode;
    int id; // dense within the function
    tw_location location;
    tw_values operands, results;
    int64_t attrs[TW_ATTR_COUNT];
    tw_block *regions[2];
    int region_count;
    tw_block *block;
    tw_op *next;
};

typedef struct {
    const tw_op **items;
    int count, capacity;
} tw_op_list;

// Every block but a function's body ends in a yield.
struct tw_block {
    tw_values arguments;
    tw_op *first, *last;
    tw_op *owner; // NULL for the body, and until the block is given to an op
    int height;   // of the regions nested inside
};

#define TW_FOR_EACH_OP(op, block) for (tw_op * (op) = (block)->first; op; (op) = (op)->next)

// What a launch promises of an argument, or of each array in a list.
typedef struct {
    const char *name;
    int unit_axis;   // an axis whose elements are adjacent, or -1
    int alias_class; // arrays of different classes share no byte
} tw_parameter;

typedef struct {
    tw_context *context;
    const char *name;
    tw_block *body; // its arguments are the parameters
    struct {
        tw_parameter *items;
        int count, capacity;
    } parameters;
    int value_count, op_count;
    const struct tw_remarks *remarks; // if not NULL, passes say here what they leave slow
} tw_function;

tw_function *tw_new_function(tw_context *context, const char *name);
// The same function, for work that allocates from another context and must not outlive either.
tw_function *tw_borrow(tw_context *context, const tw_function *function);
tw_value *tw_add_parameter(tw_function *function, tw_type type, tw_parameter parameter);

// Blocks are filled first and given to their op afterwards, so a block that is not wanted is just
// dropped, and ops can still be added ahead of a loop while its body is being built.
tw_block *tw_new_block(tw_function *function);
tw_value *tw_add_argument(tw_function *function, tw_block *block, tw_type type);

typedef struct {
    tw_function *function;
    tw_block *block; // ops go at its end
    tw_location location;
} tw_builder;

// An op to be made. Control flow takes its result types from its regions' yields, and an op with a
// combiner from its operands; any other op has one result, of `type`, or none.
typedef struct {
    tw_opcode opcode;
    tw_values operands;
    tw_type type;
    int64_t attrs[TW_ATTR_COUNT];
    tw_block *regions[2];
} tw_op_spec;

// Fails with TW_ERROR_PROGRAM, adding nothing, if the op breaks its type rule.
tw_op *tw_append(tw_builder *builder, const tw_op_spec *spec);

// The spec of an op like this one, without operands and regions.
tw_op_spec tw_spec_like(const tw_op *op);

static inline tw_value *tw_operand(const tw_op *op, int index) {
    return op->operands.items[index];
}

static inline tw_value *tw_last_operand(const tw_op *op) {
    return op->operands.items[op->operands.count - 1];
}

static inline tw_value *tw_result(const tw_op *op) {
    return op->results.items[0];
}

static inline const char *tw_text_of(const tw_op *op) {
    const char *text =
        (const char *)(intptr_t)op->attrs[TW_ATTR_TEXT]; // NOLINT(performance-no-int-to-ptr)
    return text ? text : "";
}

// NULL if the op leaves that to the compiler.
static inline const tw_sizes *tw_tiling_of(const tw_op *op) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (const tw_sizes *)(intptr_t)op->attrs[TW_ATTR_TILING];
}

// The op that makes the value, if it has this opcode.
static inline tw_op *tw_defined_by(const tw_value *value, tw_opcode opcode) {
    return value->op && value->op->opcode == opcode ? value->op : NULL;
}

static inline bool tw_is_loop(const tw_op *op) {
    return tw_has_trait(op->opcode, TW_LOOPS);
}

// Whether the op's region is a combiner, and so neither a branch nor a loop's body.
static inline bool tw_has_combiner(const tw_op *op) {
    return tw_ops[op->opcode].op_class == TW_COMBINES;
}

// The values that flow into result `index` of an if, for or while.
tw_value *tw_yielded(const tw_op *op, int region, int index);
tw_value *tw_initial(const tw_op *loop, int index);
tw_value *tw_carried(const tw_op *loop, int index);

// Whether the value is defined in one of the op's regions, at any depth.
bool tw_defined_inside(const tw_value *value, const tw_op *op);

// Visits every op under the block in program order, an op before its regions.
void tw_walk(const tw_block *block, void (*visit)(tw_op *op, void *state), void *state);

// Whether every element is one known constant.
bool tw_is_const(const tw_value *value, uint64_t *bits);
bool tw_is_integer(const tw_value *value, int64_t *integer);
// Of floats, only +0 counts.
bool tw_is_zero(const tw_value *value);

// Gives how many a shuffle lists, or 0 if its text is no such list.
int tw_shuffled_lanes(const tw_op *shuffle, int lanes[TW_MAX_LANES]);

bool tw_involves_tensors(const tw_op *op);

// Of an alloc with a static shape.
int64_t tw_alloc_bytes(const tw_op *alloc);
// The size of the area that the function's placed allocs lie in.
int64_t tw_scratch_bytes(const tw_function *function);

#endif
