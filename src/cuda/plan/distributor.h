// What the parts of tw_distribute share.
#ifndef TW_CUDA_PLAN_DISTRIBUTOR_H
#define TW_CUDA_PLAN_DISTRIBUTOR_H

#include "cuda/passes/passes.h"
#include "cuda/plan/plan.h"
#include "passes/build.h"

// What is known of a tile of the old function.
typedef struct {
    bool is_free; // it follows from scalars alone, so it is made afresh in any layout
    int depth;    // of the ops that make a free tile
    bool follows_product, is_factor, becomes_factor;
    struct tw_link *links;
    bool has_layout;
    tw_linear layout; // in which it is computed

    struct tw_version *versions; // the new values that hold it
    tw_value *buffer, *origin;   // where it is staged
} tw_tile_facts;

typedef struct {
    tw_rewriter *r;
    tw_plan *plan;
    const tw_access_facts *accesses; // by old op id
    const int *stages;
    const bool *written; // by parameter
    tw_table tiles;

    // Of the present kernel.
    const tw_op *parallel;
    int thread_bits;
    bool has_chain, has_fence, has_atomic;
} tw_distributor;

static inline tw_tile_facts *tw_tile_facts_of(tw_distributor *d, const tw_value *old) {
    return tw_table_at(d->r->context, &d->tiles, old->id, sizeof(tw_tile_facts));
}

// choose_layouts.c: the present kernel's thread count, and a layout for each tile that is not free.
void tw_choose_layouts(tw_distributor *d);
// The chosen layout, or a plain one for a free tile.
tw_linear tw_own_layout(tw_distributor *d, const tw_value *old);
// The first of an access's tiles that is not free, or NULL.
const tw_value *tw_leading_tile(tw_distributor *d, const tw_op *access);
// The tile that this one is a reshaped or permuted form of.
const tw_value *tw_before_rearranging(const tw_value *old);

// distribute.c
tw_value *tw_emit_tile(tw_distributor *d, const tw_op_spec *spec, tw_linear layout);
// Room for so many such tiles, whose elements lie in this order.
tw_value *tw_new_staging(tw_distributor *d, const tw_type *tile, tw_linear order, int count);
const tw_op *tw_store_staged(tw_distributor *d, tw_value *buffer, tw_value *origin, tw_value *tile);

// prefetch.c: copies the factors of a loop's products into shared memory some trips ahead.
typedef struct {
    const tw_op *loop;
    int stages;
    tw_op_list loads;
} tw_pipeline;

// Call it before the loop. The pipeline has no loads if none can be fetched ahead.
tw_pipeline tw_begin_pipeline(tw_distributor *d, const tw_op *loop);
// Call them first and last in the body, with the stage that this trip uses. The second gives the
// next trip's.
void tw_begin_trip(tw_distributor *d, const tw_pipeline *pipeline, tw_value *stage);
tw_value *tw_end_trip(tw_distributor *d, const tw_pipeline *pipeline, tw_value *stage);
// Call it with the new loop.
void tw_await_stages(tw_distributor *d, const tw_pipeline *pipeline, const tw_op *loop);

#endif
