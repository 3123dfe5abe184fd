// What the parts of the tile_tensors pass share.
//
// A nest of loops is made for each tensor that goes to memory, and asks for it one tile at a time.
// The request passes up through the ops that make the tensor, which is how they fuse. Where that
// would repeat costly work, or read memory too late, the pass notes that some tensor must be kept
// in memory too, or some loop stay serial, and starts again.
#ifndef TW_PASSES_TILING_H
#define TW_PASSES_TILING_H

#include "analysis/timeline.h"
#include "passes/build.h"
#include "passes/passes.h"

enum {
    TW_MAX_LOOPS = 64,
    TW_ENOUGH_BLOCKS = 8,
    // Elements: of a usual tile, and of one that holds whole rows to avoid a temporary.
    TW_USUAL_TILE = 8 << 10,
    TW_LARGEST_TILE = 256 << 10,
};

// The part of a tensor that one tile covers. What lies past the tensor's extents is unspecified.
typedef struct {
    tw_value *origin;
    int32_t size;
    uint64_t loops;  // those that move the origin, a bit each
    tw_value *limit; // if set, the tile must be zero from this index on
    bool is_shifted; // the origin need not be a multiple of the size
} tw_span;

typedef struct {
    tw_span axes[TW_MAX_RANK];
} tw_region;

// What earlier attempts have shown. Indexed by the id of an old value or op.
typedef struct {
    bool *is_kept;
    bool *needs_copy; // a loop's yield, which cannot overwrite the tensor that it carries
    int *serial_axes; // so many of a nest's last axes
    bool has_changed;
} tw_lessons;

// What this attempt knows of an old tensor.
typedef struct {
    tw_value *extents[TW_MAX_RANK];
    tw_value *home;        // the array that holds it, if it is kept
    bool is_only_assigned; // its one use is an assign in its own block
    bool was_computed;
    struct tw_known_tile *tiles;
    struct tw_wishes *wishes;
} tw_tensor_facts;

typedef struct {
    const tw_op *root;
    tw_type bounds;
    tw_region region;
    const tw_value *overwritten; // a home that the nest writes
    const tw_sizes *tiling;      // the author's for the ops that are fused in it, once one is met
    int parallel_count;          // its first loops, which are one op
    int axis_of_loop[TW_MAX_RANK];
    tw_op_spec parallel;
    tw_loop serial[TW_MAX_RANK];
    int serial_count;
} tw_nest_plan;

typedef struct {
    tw_rewriter *r;
    const tw_machine_model *model;
    tw_lessons *lessons;
    tw_timeline timeline;
    tw_op_list writes;
    tw_table facts;

    tw_nest_plan *nest;
    int loop_count;
    int loop_depths[TW_MAX_LOOPS]; // of each open loop's body
    int recursion;
    int unpacking; // above 0 while quantised weights are computed for a product
} tw_tiler;

static inline tw_tensor_facts *tw_facts(tw_tiler *t, const tw_value *old) {
    return tw_table_at(t->r->context, &t->facts, old->id, sizeof(tw_tensor_facts));
}

static inline bool tw_fits_in(int32_t bound, int64_t size) {
    return bound != TW_DYNAMIC && bound <= size;
}

// nests.c: the loops over a tensor's tiles. The region is the present tile.
const tw_region *tw_begin_nest(tw_tiler *t, const tw_op *root, tw_type bounds,
                               tw_value *const *extents, const int32_t *sizes);
void tw_end_nest(tw_tiler *t);
// A loop inside the nest that moves `span` along an axis. There is none if one step covers it.
tw_loop tw_begin_steps(tw_tiler *t, tw_value *start, tw_value *end, int32_t bound,
                       tw_values initial, tw_span *span);
tw_values tw_end_steps(tw_tiler *t, tw_loop *loop, tw_values next);

// sizes.c: the tile in which a nest asks for a tensor, and the sizes of inner loops.
void tw_choose_tile(tw_tiler *t, const tw_value *old, const tw_sizes *tiling, int32_t *sizes);
int32_t tw_reduction_step(const tw_op *reduce, const tw_region *result);
int32_t tw_product_step(tw_tiler *t, const tw_op *mma, const tw_region *result);
bool tw_splits_depth(const tw_op *mma);
// Whether a tile of the tensor would be computed from a tile of a product.
bool tw_fuses_product(tw_tiler *t, const tw_value *old);
// Whether the tensor is memory, seen through ops that a gemm can look through.
bool tw_is_plain(tw_tiler *t, const tw_value *old);
// Whether a CPU can compute it cheaply, element by element, from quantised memory.
bool tw_is_unpacked(tw_tiler *t, const tw_value *old);
// The operand's axis that an axis of a reshape or permute comes from, or -1.
int tw_source_axis(const tw_op *op, int axis);

// tiles.c: one tile of a tensor, from its home if it has one, or else from the op that makes it.
tw_value *tw_tile(tw_tiler *t, const tw_value *old, const tw_region *region);
tw_value *tw_compute_tile(tw_tiler *t, const tw_op *op, const tw_region *region);
// With the bits `outside` past the tensor's extent on one axis.
tw_value *tw_masked_tile(tw_tiler *t, const tw_value *old, const tw_region *region, int axis,
                         uint64_t outside);
// The share of a product from a range of its depth. `loops` are those that move the range.
tw_value *tw_product_tile(tw_tiler *t, const tw_op *mma, const tw_region *region, tw_value *start,
                          tw_value *end, uint64_t loops);
tw_type tw_tile_type(const tw_type *tensor, const tw_region *region);
// Whether each element of a tile is inside these extents.
tw_value *tw_inside_mask(tw_tiler *t, tw_value *const *extents, const tw_type *tensor,
                         const tw_region *region);

// memory.c: between tiles and the part of an array that starts at `origin`, or at 0 if that is
// NULL.
typedef struct {
    tw_value *array;
    tw_value *const *origin;
    tw_value *const *extents;
} tw_place;

tw_value *tw_load_region(tw_tiler *t, const tw_place *place, const tw_region *region);
void tw_store_region(tw_tiler *t, const tw_place *place, const tw_region *region, tw_value *tile);
// Whether the nest would see memory that has changed since this fetch or gather stood.
bool tw_reads_too_late(tw_tiler *t, const tw_op *read, const tw_region *region);
bool tw_is_nest_region(const tw_tiler *t, const tw_type *type, const tw_region *region);

// lines.c: ops whose results depend on whole lines along an axis, and so always go to memory.
static inline bool tw_needs_lines(const tw_op *op) {
    return op->opcode == TW_OP_SCAN || op->opcode == TW_OP_ARGSORT;
}

// Makes the whole nest. `root` is the op itself, or an assign of its result.
void tw_write_lines(tw_tiler *t, const tw_op *root, const tw_op *op, const tw_place *result);

#endif
