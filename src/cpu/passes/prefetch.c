// Fetches the tiles of a loop's next iteration into the cache, a little in each turn of this one's
// costliest nest. Without it a kernel such as softmax takes turns to wait for memory and to
// compute. It also tells each gemm where its result will be stored, so that the gemm can fetch
// that.
#include "analysis/alias.h"
#include "analysis/linear.h"
#include "cpu/passes/nest.h"
#include "cpu/passes/passes.h"
#include "passes/recompute.h"

enum { MAX_STREAMS = 6, LINE_BYTES = 64, BYTES_AHEAD = 2048, LARGEST_TILE_BYTES = 64 << 10 };

typedef struct {
    const tw_op *loops[TW_MAX_RANK];
    int64_t extents[TW_MAX_RANK];
    int rank;
    int64_t elements;
} nest;

typedef struct {
    tw_indices indices;
    const tw_op **hosts;    // by the id of a block's yield: see find_host
    const tw_op **fetchers; // by the id of a root array: the loop that last fetched for it
} prefetcher;

static nest nest_from(const prefetcher *p, const tw_op *outermost) {
    nest n = {.elements = 1};
    for (const tw_op *loop = outermost; loop; loop = tw_inner_loop(loop)) {
        n.loops[n.rank] = loop;
        n.extents[n.rank] = tw_iteration_bound(&p->indices, loop);
        n.elements *= n.extents[n.rank++];
    }
    return n;
}

static const tw_block *body_of(const nest *n) {
    TW_INVARIANT(n->rank > 0 && n->rank <= TW_MAX_RANK);
    return n->loops[n->rank - 1]->regions[0];
}

// Whether the op goes along a row of an argument, by no more than so many elements a step.
static bool is_stream(const tw_rewriter *r, const tw_op *op, int64_t elements) {
    const prefetcher *p = r->state;
    if (!r->live.ops[op->id] || (op->opcode != TW_OP_READ && op->opcode != TW_OP_WRITE) ||
        tw_defined_by(tw_root_array(tw_operand(op, 0)), TW_OP_ALLOC)) {
        return false;
    }
    tw_step step = tw_step_with(&p->indices, tw_operand(op, 1), tw_loop_index(op->block->owner));
    return tw_is_certain(step) && step.amount > 0 &&
           step.amount <= elements * tw_bytes(tw_operand(op, 0)->type.dtype);
}

// The nest that computes longest; or the yield, if the block does so much else that what is fetched
// would be gone before its use.
static const tw_op *find_host(const tw_rewriter *r, const tw_block *block) {
    const tw_op *host = block->last;
    int64_t most = 0;
    TW_FOR_EACH_OP (op, block) {
        if (!r->live.ops[op->id] || (!tw_is_loop(op) && op->opcode != TW_OP_GEMM)) {
            continue;
        }
        if (!tw_is_nest_loop(op)) {
            return block->last;
        }
        nest n = nest_from(r->state, op);
        int64_t cost = 0;
        bool writes_out = false;
        TW_FOR_EACH_OP (inner, body_of(&n)) {
            bool is_addressing = inner->results.count > 0 &&
                                 tw_dtype_in(tw_result(inner)->type.dtype, TW_LOGICAL) &&
                                 inner->opcode != TW_OP_READ;
            cost += is_addressing ? 0 : tw_ops[inner->opcode].cost * n.elements;
            writes_out |= inner->opcode == TW_OP_WRITE && is_stream(r, inner, 1);
        }
        // Its own stores keep memory busy. But several rows are too much for a short nest to fetch.
        cost /= writes_out && n.rank == 1 ? 2 : 1;
        host = cost > most ? op : host;
        most = tw_max(most, cost);
    }
    return host;
}

// Whether an op before it goes through the same cache lines.
static bool has_earlier_neighbour(const prefetcher *p, const tw_op *access) {
    bool has = false;
    for (const tw_op *op = access->block->first; op != access && !has; op = op->next) {
        int64_t distance = 0;
        has =
            (op->opcode == TW_OP_READ || op->opcode == TW_OP_WRITE) &&
            tw_operand(op, 0) == tw_operand(access, 0) &&
            tw_find_difference(&p->indices, tw_operand(op, 1), tw_operand(access, 1), &distance) &&
            distance > -LINE_BYTES && distance < LINE_BYTES;
    }
    return has;
}

static int last_index(const tw_op *loop) {
    return loop->regions[0]->arguments.count - loop->results.count - 1;
}

static tw_point iteration_after(tw_rewriter *r, const tw_op *loop, int64_t count) {
    tw_point point = {loop};
    int last = last_index(loop);
    TW_INVARIANT(last >= 0);
    for (int axis = 0; axis <= last; axis++) {
        tw_bind(&point, loop->regions[0]->arguments.items[axis],
                tw_mapped(r, loop->regions[0]->arguments.items[axis]));
    }
    tw_value **index = &point.bindings[last].now;
    tw_value *step =
        loop->opcode == TW_OP_FOR ? tw_mapped_operand(r, loop, TW_FOR_STEP) : tw_index(r, 1);
    *index = tw_binary(r, TW_OP_ADD, *index, tw_binary_with(r, TW_OP_MUL, step, count));
    // Only a short last axis ends often enough to matter, and its extent is known as a rule.
    int64_t extent = 0;
    if (last > 0 && tw_is_integer(tw_mapped_operand(r, loop, last), &extent) && extent > 0) {
        tw_value *carry = tw_binary_with(r, TW_OP_DIV, *index, extent);
        point.bindings[last - 1].now = tw_binary(r, TW_OP_ADD, point.bindings[last - 1].now, carry);
        *index = tw_binary(r, TW_OP_SUB, *index, tw_binary_with(r, TW_OP_MUL, carry, extent));
    }
    return point;
}

// The loop whose next iteration is fetched. A short one, such as one over a row in a few pieces,
// counts as part of the nest.
static const tw_op *leading_loop(const prefetcher *p, const tw_op *loop, int64_t bytes) {
    const tw_op *outer = loop->block->owner;
    bool is_short = loop->opcode == TW_OP_FOR &&
                    tw_iteration_bound(&p->indices, loop) <= LARGEST_TILE_BYTES / bytes;
    return is_short && outer && tw_is_loop(outer) && outer->opcode != TW_OP_WHILE ? outer : loop;
}

static bool moves(const prefetcher *p, const tw_op *access, const tw_op *loop) {
    bool stays = true;
    for (int axis = 0; axis <= last_index(loop); axis++) {
        for (int i = 0; i < 2; i++) {
            stays &= tw_stays(tw_step_with(&p->indices, tw_operand(access, i),
                                           loop->regions[0]->arguments.items[axis]));
        }
    }
    return !stays;
}

typedef struct {
    tw_pointer items[MAX_STREAMS];
    int count;
} fetched;

// Fetches for an access in another nest of the host's shape.
static void fetch_for(tw_rewriter *r, const nest *host, const nest *own, const tw_op *access,
                      fetched *done) {
    const prefetcher *p = r->state;
    const tw_op *round = host->loops[0]->block->owner;
    int64_t bytes = own->elements * tw_bytes(tw_operand(access, 0)->type.dtype);
    const tw_op *loop = leading_loop(p, round, bytes);
    const tw_op **fetcher = &p->fetchers[tw_root_array(tw_operand(access, 0))->id];
    // Of several passes over a row, one is enough.
    bool is_fetched =
        loop != round && *fetcher && *fetcher != round && (*fetcher)->block == round->block;
    if (bytes > LARGEST_TILE_BYTES || done->count == MAX_STREAMS || is_fetched ||
        !moves(p, access, loop)) {
        return;
    }
    *fetcher = round;
    bytes *= loop == round ? 1 : tw_iteration_bound(&p->indices, round);
    tw_point later = iteration_after(r, loop, (BYTES_AHEAD + bytes - 1) / bytes);
    if (loop != round) {
        tw_bind(&later, tw_loop_index(round), tw_mapped(r, tw_loop_index(round)));
    }
    for (int axis = 0; axis < host->rank; axis++) {
        tw_bind(&later, tw_loop_index(own->loops[axis]),
                tw_mapped(r, tw_loop_index(host->loops[axis])));
    }
    tw_pointer at = {tw_remake(r, tw_operand(access, 0), &later),
                     tw_remake(r, tw_operand(access, 1), &later)};
    bool is_new = at.array && at.offset;
    for (int i = 0; i < done->count; i++) {
        is_new &= done->items[i].array != at.array || done->items[i].offset != at.offset;
    }
    if (is_new) {
        done->items[done->count++] = at;
        tw_emit(r, &(tw_op_spec){TW_OP_PREFETCH, TW_VALUES(at.array, at.offset),
                                 .attrs[TW_ATTR_STREAM] = access->attrs[TW_ATTR_STREAM]});
    }
}

// The tile that a copy transposes between an argument and scratch memory: its axis that is
// contiguous in the argument, and its other long one.
static bool find_turned_axes(tw_rewriter *r, const tw_op *copy, int side, tw_value *array,
                             int axes[2]) {
    const tw_type *tile = &tw_operand(copy, !side)->type;
    axes[0] = axes[1] = -1;
    for (int axis = 0; axis < tile->rank; axis++) {
        int64_t stride = 0;
        bool is_contiguous =
            tw_is_integer(tw_stride(r, array, axis), &stride) && stride == tw_bytes(tile->dtype);
        if (tile->shape[axis] > 1 && axes[!is_contiguous] >= 0) {
            return false;
        }
        axes[!is_contiguous] = tile->shape[axis] > 1 ? axis : axes[!is_contiguous];
    }
    return axes[0] >= 0 && axes[1] >= 0;
}

// Goes through the next tile of a copy in the order of its memory, as the host goes through its
// own.
static void fetch_for_copy(tw_rewriter *r, const nest *host, const tw_op *copy) {
    int side = tw_defined_by(tw_operand(copy, 0), TW_OP_ALLOC) != NULL; // of the argument
    const tw_op *scratch = tw_defined_by(tw_operand(copy, !side), TW_OP_ALLOC);
    if (!scratch || scratch->operands.count > 0 ||
        tw_elements(&tw_result(scratch)->type) != host->elements ||
        tw_alloc_bytes(scratch) > LARGEST_TILE_BYTES ||
        tw_defined_by(tw_root_array(tw_operand(copy, side)), TW_OP_ALLOC)) {
        return;
    }
    tw_point later = iteration_after(r, copy->block->owner, 1);
    tw_value *array = tw_remake(r, tw_operand(copy, side), &later);
    int axes[2];
    if (!array || !find_turned_axes(r, copy, side, array, axes)) {
        return;
    }
    tw_value *offset = tw_index(r, 0);
    for (int axis = 0; axis < array->type.rank; axis++) {
        tw_value *origin = tw_remake(r, tw_operand(copy, 2 + axis), &later);
        if (!origin) {
            return;
        }
        offset = tw_advance(r, offset, side ? origin : tw_unary(r, TW_OP_NEG, origin), array, axis);
    }
    tw_value *passed = tw_index(r, 0);
    for (int axis = 0; axis < host->rank; axis++) {
        passed = tw_binary(r, TW_OP_ADD, tw_binary_with(r, TW_OP_MUL, passed, host->extents[axis]),
                           tw_mapped(r, tw_loop_index(host->loops[axis])));
    }
    int64_t length = tw_result(scratch)->type.shape[axes[0]];
    tw_value *row = tw_binary_with(r, TW_OP_DIV, passed, length);
    offset = tw_advance(r, offset, row, array, axes[1]);
    offset = tw_advance(r, offset,
                        tw_binary(r, TW_OP_SUB, passed, tw_binary_with(r, TW_OP_MUL, row, length)),
                        array, axes[0]);
    tw_emit(r, &(tw_op_spec){TW_OP_PREFETCH, .operands = TW_VALUES(array, offset)});
}

static void fetch_in_host(tw_rewriter *r, const tw_block *body) {
    const prefetcher *p = r->state;
    const tw_op *outermost = body->owner;
    if (!tw_is_nest_loop(outermost) || tw_inner_loop(outermost)) {
        return;
    }
    while (tw_is_nest_loop(outermost->block->owner)) {
        outermost = outermost->block->owner;
    }
    const tw_block *block = outermost->block;
    if (!block->owner || !tw_is_loop(block->owner) || block->owner->opcode == TW_OP_WHILE) {
        return;
    }
    const tw_op **chosen = &p->hosts[block->last->id];
    *chosen = *chosen ? *chosen : find_host(r, block);
    nest host = nest_from(p, outermost);
    fetched done = {0};
    r->location = outermost->location;
    for (const tw_op *op = *chosen == outermost ? block->first : NULL; op; op = op->next) {
        if (op->opcode == TW_OP_COPY && r->live.ops[op->id] && done.count < MAX_STREAMS) {
            fetch_for_copy(r, &host, op);
        }
        nest own = tw_is_nest_loop(op) ? nest_from(p, op) : (nest){0};
        bool is_alike = own.rank == host.rank;
        for (int axis = 0; axis < host.rank; axis++) {
            is_alike &= own.extents[axis] == host.extents[axis];
        }
        for (const tw_op *access = is_alike ? body_of(&own)->first : NULL; access;
             access = access->next) {
            if (is_stream(r, access, TW_MOST_INTERLEAVED) && !has_earlier_neighbour(p, access)) {
                fetch_for(r, &host, &own, access, &done);
            }
        }
    }
}

// The first write after the gemm of a tile like its own, unless another product comes between.
static const tw_op *find_output(const tw_rewriter *r, const tw_op *gemm) {
    const tw_type *c = &tw_root_array(tw_operand(gemm, TW_GEMM_C))->type;
    for (const tw_op *op = gemm->next;
         op && op->opcode != TW_OP_GEMM && (!tw_is_loop(op) || tw_is_nest_loop(op));
         op = op->next) {
        nest n = tw_is_nest_loop(op) ? nest_from(r->state, op) : (nest){0};
        bool is_alike = c->rank == 2 && n.rank == 2 && n.extents[0] == c->shape[0] &&
                        n.extents[1] == c->shape[1];
        for (const tw_op *write = is_alike ? body_of(&n)->first : NULL; write;
             write = write->next) {
            if (write->opcode == TW_OP_WRITE && is_stream(r, write, 1)) {
                return write;
            }
        }
    }
    return NULL;
}

static tw_value *row_offset(tw_rewriter *r, const tw_op *write, int row) {
    const tw_op *columns = write->block->owner;
    tw_point point = {0};
    tw_bind(&point, tw_loop_index(columns), tw_index(r, 0));
    tw_bind(&point, tw_loop_index(columns->block->owner), tw_index(r, row));
    return tw_remake(r, tw_operand(write, 1), &point);
}

static void add_output(tw_rewriter *r, const tw_op *op) {
    const tw_op *write = op->opcode == TW_OP_GEMM && op->operands.count == TW_GEMM_OUTPUT
                             ? find_output(r, op)
                             : NULL;
    tw_value *array = write ? tw_remake(r, tw_operand(write, 0), &(tw_point){0}) : NULL;
    tw_value *offset = array ? row_offset(r, write, 0) : NULL;
    if (!offset) {
        tw_clone(r, op);
        return;
    }
    tw_op_spec spec = tw_mapped_spec(r, op);
    TW_PUSH(r->context, &spec.operands, array);
    TW_PUSH(r->context, &spec.operands, offset);
    TW_PUSH(r->context, &spec.operands, tw_binary(r, TW_OP_SUB, row_offset(r, write, 1), offset));
    tw_emit(r, &spec);
}

tw_function *tw_insert_prefetches(const tw_function *function, const tw_machine_model *model) {
    (void)model;
    prefetcher p = {tw_analyze_indices(function),
                    TW_NEW(function->context, const tw_op *, function->op_count),
                    TW_NEW(function->context, const tw_op *, function->value_count)};
    tw_rewriter *r = tw_new_rewriter(function, add_output, &p);
    r->begin_region = fetch_in_host;
    return tw_rewrite(r);
}
