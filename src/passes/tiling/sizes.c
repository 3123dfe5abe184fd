// Chooses tile sizes: the author's where there are any, and else ones that suit a CPU's caches.
#include "passes/tiling/tiling.h"

enum {
    PRODUCT_ROWS = 192,
    PRODUCT_COLUMNS = 256,
    FUSED_PRODUCT_ROWS = 96, // when a tile holds whole rows of a factor or of the result
    LEAST_PRODUCT_SIDE = 64,
    PRODUCT_STEP = 256,
    SPLIT_DEPTH = 8192,
    LONGEST_ROW = 32 << 10,
    COLUMN_SUM_WIDTH = 512,
    MAX_SEARCH = 256,
};

// What the ops behind a tensor would like of its tile; 0 where they do not mind.
typedef struct tw_wishes {
    int32_t sizes[TW_MAX_RANK];
    bool is_authors, has_product, has_reduction;
} wishes;

int tw_source_axis(const tw_op *op, int axis) {
    if (op->opcode == TW_OP_PERMUTE) {
        return tw_order_axis(op->attrs[TW_ATTR_ORDER], axis);
    }
    const tw_type *to = &tw_result(op)->type;
    const tw_type *from = &tw_operand(op, 0)->type;
    int skipped = 0;
    for (int earlier = 0; earlier < axis; earlier++) {
        skipped += to->shape[earlier] != 1;
    }
    for (int source = 0; source < from->rank && to->shape[axis] != 1; source++) {
        if (from->shape[source] != 1 && skipped-- == 0) {
            return source;
        }
    }
    return -1;
}

static bool is_kept(const tw_tiler *t, const tw_value *old) {
    return !old->op || old->op->region_count > 0 || t->lessons->is_kept[old->id];
}

bool tw_is_plain(tw_tiler *t, const tw_value *old) {
    for (; !is_kept(t, old) && old->op->opcode != TW_OP_FETCH; old = tw_operand(old->op, 0)) {
        tw_opcode opcode = old->op->opcode;
        const tw_type *from = &tw_operand(old->op, 0)->type;
        bool widens = opcode == TW_OP_CAST && tw_dtype_in(from->dtype, TW_NARROW_FLOATS) &&
                      old->type.dtype == TW_F32;
        bool only_crops = opcode == TW_OP_EXPAND && from->is_tensor;
        for (int axis = (int)tw_max(from->rank - 2, 0); only_crops && axis < from->rank; axis++) {
            only_crops = from->shape[axis] != 1 || old->type.shape[axis] == 1;
        }
        if (!widens && !only_crops && opcode != TW_OP_SLICE &&
            !tw_has_trait(opcode, TW_REARRANGES)) {
            return false;
        }
    }
    return true;
}

typedef struct {
    int visits;
    bool is_quantised;
} unpacking;

static bool is_cheap(tw_tiler *t, const tw_value *old, unpacking *u) {
    const tw_op *op = old->op;
    if (!old->type.is_tensor || is_kept(t, old)) {
        return true;
    }
    u->is_quantised |=
        op->opcode == TW_OP_FETCH && tw_dtype_in(old->type.dtype, TW_INTEGERS | TW_TINY_FLOATS);
    bool passes = ++u->visits < MAX_SEARCH && tw_ops[op->opcode].cost <= 1 &&
                  !tw_has_trait(op->opcode, TW_REDUCES);
    for (int i = 0; passes && i < op->operands.count; i++) {
        passes = is_cheap(t, tw_operand(op, i), u);
    }
    return passes;
}

bool tw_is_unpacked(tw_tiler *t, const tw_value *old) {
    unpacking u = {0};
    return !t->model->gpu_capability && is_cheap(t, old, &u) && u.is_quantised;
}

// The author's sizes count from the last axis. Axes before them get 1.
static int32_t authors_size(const tw_sizes *tiling, int rank, int axis) {
    int place = tiling->count - (rank - axis);
    return place < 0 ? 1 : tiling->items[place];
}

static int32_t clamped(int64_t size, int32_t bound) {
    return (int32_t)tw_max(bound == TW_DYNAMIC ? size : tw_min(size, bound), 1);
}

static int64_t count_tiles(int32_t bound, int64_t size) {
    return bound == TW_DYNAMIC ? TW_ENOUGH_BLOCKS
                               : tw_min((bound + size - 1) / size, TW_ENOUGH_BLOCKS);
}

// At most `size`, and such that the last tile is nearly full.
static int32_t evened(int32_t size, int32_t bound, int multiple) {
    int64_t count = bound == TW_DYNAMIC ? 0 : (bound + (int64_t)size - 1) / size;
    return clamped(count ? tw_round_up((bound + count - 1) / count, multiple) : size, bound);
}

bool tw_splits_depth(const tw_op *mma) {
    const tw_type *c = &tw_result(mma)->type;
    if (tw_tiling_of(mma)) {
        return mma->attrs[TW_ATTR_SPLIT];
    }
    TW_INVARIANT(c->rank >= 2 && c->rank <= TW_MAX_RANK);
    int64_t blocks = 1;
    for (int axis = 0; axis < c->rank; axis++) {
        blocks *= count_tiles(c->shape[axis], axis < c->rank - 2 ? 1 : LEAST_PRODUCT_SIDE);
    }
    return blocks < TW_ENOUGH_BLOCKS && tw_operand(mma, 0)->type.shape[c->rank - 1] >= SPLIT_DEPTH;
}

static wishes product_wishes(tw_tiler *t, const tw_op *mma) {
    const tw_type *c = &tw_result(mma)->type;
    const tw_sizes *tiling = tw_tiling_of(mma);
    wishes w = {.is_authors = tiling != NULL, .has_product = true};
    int64_t batches = 1;
    for (int axis = 0; axis < c->rank - 2; axis++) {
        w.sizes[axis] = 1;
        batches *= count_tiles(c->shape[axis], 1);
    }
    int32_t *size = &w.sizes[c->rank - 2];
    const int32_t *bound = &c->shape[c->rank - 2];
    if (tiling) {
        size[0] = tiling->items[TW_OUTER_M];
        size[1] = tiling->items[TW_OUTER_N];
        return w;
    }
    size[0] =
        clamped(tw_is_plain(t, tw_operand(mma, 0)) ? PRODUCT_ROWS : FUSED_PRODUCT_ROWS, bound[0]);
    size[1] = clamped(PRODUCT_COLUMNS, bound[1]);
    while (!tw_splits_depth(mma) && tw_max(size[0], size[1]) >= 2L * LEAST_PRODUCT_SIDE &&
           batches * count_tiles(bound[0], size[0]) * count_tiles(bound[1], size[1]) <
               TW_ENOUGH_BLOCKS) {
        size[size[1] >= size[0]] /= 2;
    }
    size[0] = evened(size[0], bound[0], 2);
    size[1] = evened(size[1], bound[1], LEAST_PRODUCT_SIDE);
    return w;
}

// A product's tile, which is the costliest to get wrong, comes before an author's for other ops.
static void merge(wishes *w, const wishes *other, int rank) {
    int own_rank = 2 * w->has_product + w->is_authors;
    int other_rank = 2 * other->has_product + other->is_authors;
    for (int axis = 0; axis < rank; axis++) {
        int32_t size = other->sizes[axis];
        if (size && (other_rank > own_rank || !w->sizes[axis] ||
                     (other_rank == own_rank && size > w->sizes[axis]))) {
            w->sizes[axis] = size;
        }
    }
    w->is_authors = other_rank > own_rank ? other->is_authors : w->is_authors;
    w->has_product |= other->has_product;
    w->has_reduction |= other->has_reduction;
}

static void add_authors(wishes *w, const tw_sizes *tiling, int rank) {
    wishes authors = {.is_authors = true};
    for (int axis = 0; tiling && axis < rank; axis++) {
        authors.sizes[axis] = authors_size(tiling, rank, axis);
    }
    if (tiling && !w->has_product) {
        authors.has_reduction = w->has_reduction;
        *w = authors;
    }
}

// Gives the axes that nothing minds about, innermost first, what is left of a usual tile.
static void complete(wishes *w, const tw_type *type) {
    TW_INVARIANT(type->rank >= 0 && type->rank <= TW_MAX_RANK);
    int64_t room = TW_USUAL_TILE;
    for (int axis = 0; axis < type->rank; axis++) {
        w->sizes[axis] = w->sizes[axis] ? clamped(w->sizes[axis], type->shape[axis]) : 0;
        room /= tw_max(w->sizes[axis], 1);
    }
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (!w->sizes[axis]) {
            // An axis of unknown extent may be short, and a tile's overhang is wasted work.
            int64_t most = type->shape[axis] == TW_DYNAMIC && type->rank > 1
                               ? (room == TW_USUAL_TILE ? 256 : 4)
                               : room;
            w->sizes[axis] = clamped(tw_min(most, room), type->shape[axis]);
            room /= w->sizes[axis];
        }
    }
}

static const wishes *wishes_of(tw_tiler *t, const tw_value *old, int depth);

static wishes reduction_wishes(tw_tiler *t, const tw_op *op, int depth) {
    const tw_type *from = &tw_operand(op, 0)->type;
    int reduced = (int)op->attrs[TW_ATTR_AXIS];
    TW_INVARIANT(reduced >= 0 && reduced < from->rank);
    int inner = tw_inner_axis(from);
    wishes source = *wishes_of(t, tw_operand(op, 0), depth);
    add_authors(&source, tw_tiling_of(op), from->rank);
    if (!source.is_authors && tw_fits_in(from->shape[reduced], LONGEST_ROW) && reduced == inner) {
        source.sizes[reduced] = from->shape[reduced];
    } else if (inner > reduced && !source.sizes[inner]) {
        source.sizes[inner] = COLUMN_SUM_WIDTH;
    }
    complete(&source, from);
    for (int axis = reduced; axis < from->rank - 1; axis++) {
        source.sizes[axis] = source.sizes[axis + 1];
    }
    source.has_reduction = true;
    return source;
}

// A reduction that is spread back over a whole row needs that row only once.
static wishes expansion_wishes(tw_tiler *t, const tw_op *op, int depth) {
    const tw_type *from = &tw_operand(op, 0)->type;
    const tw_type *to = &tw_result(op)->type;
    wishes w = *wishes_of(t, tw_operand(op, 0), depth);
    for (int axis = 0; axis < from->rank; axis++) {
        if (from->shape[axis] == 1) {
            bool is_row = w.has_reduction && !w.is_authors && axis == tw_inner_axis(to) &&
                          tw_fits_in(to->shape[axis], LONGEST_ROW);
            w.sizes[axis] = is_row ? to->shape[axis] : 0;
        }
    }
    return w;
}

static wishes find_wishes(tw_tiler *t, const tw_op *op, int depth) {
    int rank = tw_result(op)->type.rank;
    wishes w = {0};
    switch (op->opcode) {
    case TW_OP_MMA:
        return product_wishes(t, op);
    case TW_OP_REDUCE:
        return reduction_wishes(t, op, depth);
    case TW_OP_FLATTEN:
        return w;
    case TW_OP_EXPAND:
        return expansion_wishes(t, op, depth);
    case TW_OP_PERMUTE:
    case TW_OP_RESHAPE: {
        const wishes *source = wishes_of(t, tw_operand(op, 0), depth);
        w = *source;
        for (int axis = 0; axis < rank; axis++) {
            int from = tw_source_axis(op, axis);
            bool is_turned =
                op->opcode == TW_OP_PERMUTE && (from == rank - 1) != (axis == rank - 1);
            w.sizes[axis] = from < 0                            ? 0
                            : source->sizes[from] || !is_turned ? source->sizes[from]
                                                                : LEAST_PRODUCT_SIDE;
        }
        return w;
    }
    default:
        for (int i = 0; i < op->operands.count; i++) {
            merge(&w, wishes_of(t, tw_operand(op, i), depth), rank);
        }
        add_authors(&w, tw_tiling_of(op), rank);
        return w;
    }
}

static const wishes *wishes_of(tw_tiler *t, const tw_value *old, int depth) {
    static const wishes none;
    if (!old->type.is_tensor || tw_facts(t, old)->home || !old->op || depth == MAX_SEARCH) {
        return &none;
    }
    tw_tensor_facts *facts = tw_facts(t, old);
    if (!facts->wishes) {
        wishes found = find_wishes(t, old->op, depth + 1);
        facts->wishes = TW_NEW(t->r->context, wishes, 1);
        *facts->wishes = found;
    }
    return facts->wishes;
}

bool tw_fuses_product(tw_tiler *t, const tw_value *old) {
    return wishes_of(t, old, 0)->has_product;
}

void tw_choose_tile(tw_tiler *t, const tw_value *old, const tw_sizes *tiling, int32_t *sizes) {
    const tw_type *type = &old->type;
    wishes w = *wishes_of(t, old, 0);
    add_authors(&w, w.is_authors || w.has_reduction ? NULL : tiling, type->rank);
    complete(&w, type);
    int64_t room = w.is_authors ? TW_MAX_TILE_ELEMENTS : TW_LARGEST_TILE;
    for (int axis = type->rank - 1; axis >= 0; room /= sizes[axis--]) {
        TW_INVARIANT(axis < TW_MAX_RANK);
        sizes[axis] = clamped(tw_min(w.sizes[axis], room), type->shape[axis]);
    }
}

static int64_t elements_of(const tw_region *region, int rank) {
    int64_t elements = 1;
    for (int axis = 0; axis < rank; axis++) {
        elements *= region->axes[axis].size;
    }
    return elements;
}

int32_t tw_reduction_step(const tw_op *reduce, const tw_region *result) {
    const tw_type *from = &tw_operand(reduce, 0)->type;
    int axis = (int)reduce->attrs[TW_ATTR_AXIS];
    int32_t bound = from->shape[axis];
    int64_t others = elements_of(result, from->rank - 1);
    if (tw_tiling_of(reduce)) {
        return clamped(tw_min(authors_size(tw_tiling_of(reduce), from->rank, axis),
                              TW_MAX_TILE_ELEMENTS / others),
                       bound);
    }
    if (axis == tw_inner_axis(from) &&
        tw_fits_in(bound, tw_min(LONGEST_ROW, TW_LARGEST_TILE / others))) {
        return bound;
    }
    return clamped(
        tw_max(bound == TW_DYNAMIC ? tw_min(TW_USUAL_TILE / others, 256) : TW_USUAL_TILE / others,
               16),
        bound);
}

int32_t tw_product_step(tw_tiler *t, const tw_op *mma, const tw_region *result) {
    const tw_type *a = &tw_operand(mma, 0)->type;
    int32_t bound = a->shape[a->rank - 1];
    if (tw_tiling_of(mma)) {
        return clamped(tw_tiling_of(mma)->items[TW_OUTER_K], bound);
    }
    // Whole rows of a computed factor can be shared by all the tiles to their right.
    bool takes_rows = !tw_is_plain(t, tw_operand(mma, 0)) && !tw_splits_depth(mma) &&
                      tw_fits_in(bound, tw_min(LONGEST_ROW, 2 * (int64_t)TW_LARGEST_TILE /
                                                                elements_of(result, a->rank - 1)));
    return takes_rows ? bound : clamped(PRODUCT_STEP, bound);
}
