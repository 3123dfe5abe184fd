// Ops on arrays. An array is a small struct that the C compiler takes apart into registers.
#include <inttypes.h>

#include "analysis/alias.h"
#include "cpu/abi.h"
#include "cpu/emitter.h"
#include "passes/build.h"

// The parts of a read or a write.
typedef struct {
    const tw_type *type;
    int bits;
    bool is_indexed;
    const char *address; // with an indexed access, the base and the offsets
    const char *mask;    // NULL if every lane is on
    const char *in_memory;
} access;

static access access_of(tw_text *text, const tw_op *op, const tw_type *type) {
    tw_context *context = text->context;
    access a = {type, 8 * tw_bytes(type->dtype), tw_operand(op, 1)->type.rank > 0};
    a.address = tw_format(context, a.is_indexed ? "%s.data, TW_BOTH_HALVES(%s)" : "%s.data + %s",
                          tw_c_operand(text, op, 0), tw_c_operand(text, op, 1));
    int64_t is_on = 0;
    if (op->operands.count == 4 && !(tw_is_integer(tw_operand(op, 2), &is_on) && is_on)) {
        a.mask = tw_c_operand(text, op, 2);
    } else if (a.is_indexed) {
        a.mask = "TW_SPLAT(vi1, -1)";
    }
    tw_type stored = tw_with_dtype(*type, type->dtype == TW_I1 ? TW_U8 : type->dtype);
    a.in_memory = tw_c_type(context, &stored);
    return a;
}

// A truth value is a byte in memory.
static const char *to_memory(tw_text *text, const tw_value *value) {
    const char *name = tw_c_value(text->context, value);
    bool is_mask = value->type.dtype == TW_I1 && value->type.rank > 0;
    return is_mask ? tw_format(text->context, "TW_CONVERT(-%s, vu8)", name) : name;
}

static void emit_read(tw_text *text, const tw_op *op) {
    tw_context *context = text->context;
    access a = access_of(text, op, &tw_result(op)->type);
    const char *padding = op->operands.count == 4 ? to_memory(text, tw_last_operand(op))
                                                  : tw_format(context, "(%s){0}", a.in_memory);
    const char *value = tw_format(context, "TW_UNALIGNED(%s, %s)", a.in_memory, a.address);
    if (a.mask && a.type->rank == 0) {
        value = tw_format(context, "%s ? %s : %s", a.mask, value, padding);
    } else if (a.mask) {
        value = tw_format(context, "(%s)tw_%s_%d(%s, %s, (vu%d)%s)", a.in_memory,
                          a.is_indexed ? "gather" : "read_masked", a.bits, a.address, a.mask,
                          a.bits, padding);
    } else if (a.bits == 64 && a.type->rank > 0) {
        value = tw_format(context, "(%s)tw_read_64(%s)", a.in_memory, a.address);
    }
    tw_c_define(text, op);
    if (a.type->dtype != TW_I1) {
        tw_write(text, "%s;", value);
    } else {
        tw_write(text, a.type->rank ? "TW_CONVERT(%s, vi1) != 0;" : "(%s) != 0;", value);
    }
}

const char *tw_c_is_streamed(tw_text *text, const tw_op *op) {
    return tw_format(text->context, "%s.streaming >= %" PRId64, tw_c_operand(text, op, 0),
                     op->attrs[TW_ATTR_STREAM]);
}

static void emit_write(tw_text *text, const tw_op *op) {
    access a = access_of(text, op, &tw_last_operand(op)->type);
    const char *value = to_memory(text, tw_last_operand(op));
    if (a.mask && a.type->rank > 0) {
        tw_line(text, "tw_%s_%d(%s, (vu%d)%s, %s);", a.is_indexed ? "scatter" : "write_masked",
                a.bits, a.address, a.bits, value, a.mask);
    } else if (op->attrs[TW_ATTR_STREAM] && a.type->rank > 0) {
        tw_line(text, "tw_stream_%d(%s, (vu%d)%s, %s);", a.bits, a.address, a.bits, value,
                tw_c_is_streamed(text, op));
    } else if (a.bits == 64 && a.type->rank > 0) {
        tw_line(text, "tw_write_64(%s, (vu64)%s);", a.address, value);
    } else {
        const char *guard = a.mask ? tw_format(text->context, "if (%s) ", a.mask) : "";
        tw_line(text, "%sTW_UNALIGNED(%s, %s) = %s;", guard, a.in_memory, a.address, value);
    }
}

static void emit_view(tw_text *text, const tw_op *op) {
    int rank = tw_result(op)->type.rank;
    tw_c_define(text, op);
    tw_write(text, "{%s.data + %s", tw_c_operand(text, op, 0), tw_c_operand(text, op, 1));
    for (int i = 0; i < 2 * rank; i++) {
        tw_write(text, ", %s%s%s", i % rank == 0 ? "{" : "", tw_c_operand(text, op, 2 + i),
                 i % rank == rank - 1 ? "}" : "");
    }
    tw_write(text, ", .streaming = %s.streaming};", tw_c_operand(text, op, 0));
}

static void emit_dynamic_alloc(tw_text *text, const tw_op *op) {
    const tw_type *type = &tw_result(op)->type;
    int id = tw_result(op)->id;
    tw_text dims = {.context = text->context};
    for (int axis = 0; axis < type->rank; axis++) {
        tw_write(&dims, "%s%s", axis ? ", " : "", tw_c_operand(text, op, axis));
    }
    tw_c_define(text, op);
    tw_write(text, "{worker->reserve(worker, %d, (i64[]){%s}, %d, %d), {%s}, .stride[%d] = %d};",
             (int)op->attrs[TW_ATTR_OFFSET], dims.chars, type->rank, tw_bytes(type->dtype),
             dims.chars, type->rank - 1, tw_bytes(type->dtype));
    tw_line(text, "if (!v%d.data) return 1;", id);
    for (int axis = type->rank - 1; axis > 0; axis--) {
        tw_line(text, "v%d.stride[%d] = v%d.stride[%d] * v%d.dim[%d];", id, axis - 1, id, axis, id,
                axis);
    }
}

static void emit_alloc(tw_text *text, const tw_op *op) {
    const tw_type *type = &tw_result(op)->type;
    tw_c_define(text, op);
    tw_write(text, "{scratch + %" PRId64, op->attrs[TW_ATTR_OFFSET]);
    int64_t stride = tw_alloc_bytes(op);
    for (int axis = 0; axis < type->rank; axis++) {
        stride /= type->shape[axis];
        tw_write(text, ", .dim[%d] = %d, .stride[%d] = %" PRId64, axis, type->shape[axis], axis,
                 stride);
    }
    tw_write(text, "};");
    const char *digits = tw_text_of(op);
    if (*digits) {
        tw_line(text, "__builtin_memcpy(v%d.data, \"", tw_result(op)->id);
        for (; *digits; digits += 2) {
            tw_write(text, "\\x%.2s", digits);
        }
        tw_write(text, "\", %" PRId64 ");", tw_alloc_bytes(op));
    }
}

static void emit_copy(tw_text *text, const tw_op *op) {
    const tw_type *type = &tw_operand(op, 0)->type;
    const char *to = tw_c_operand(text, op, 0);
    const char *from = tw_c_operand(text, op, 1);
    tw_line(text, "worker->support->copy(%s.data, %s.data, (tw_copy_axis[]){", to, from);
    for (int axis = 0; axis < type->rank; axis++) {
        tw_write(text, "TW_COPY_AXIS(%s, %s, %d, %s), ", to, from, axis,
                 tw_c_operand(text, op, 2 + axis));
    }
    tw_write(text, "%s}, %d, %d, ", type->rank ? "" : "{0}", type->rank, tw_bytes(type->dtype));
    if (op->operands.count > 2 + type->rank) {
        tw_write(text, "&(%s){%s});", type->dtype == TW_I1 ? "u8" : tw_dtypes[type->dtype].name,
                 tw_c_operand(text, op, 2 + type->rank));
    } else {
        tw_write(text, "0);");
    }
}

static void emit_gemm(tw_text *text, const tw_op *op) {
    const int64_t *attrs = op->attrs;
    tw_line(text, "if (worker->support->gemm(worker, &(tw_product){TW_MATRIX(%s), ",
            tw_c_operand(text, op, TW_GEMM_C));
    for (int side = 0; side < 2; side++) {
        tw_write(text, "{TW_MATRIX(%s), %s, %s, %d, %d, %d}, ",
                 tw_c_operand(text, op, TW_GEMM_A + side),
                 tw_c_operand(text, op, side ? TW_GEMM_B_ROW : TW_GEMM_A_ROW),
                 tw_c_operand(text, op, side ? TW_GEMM_B_COLUMN : TW_GEMM_A_COLUMN),
                 tw_operand(op, TW_GEMM_A + side)->type.dtype,
                 (int)attrs[side ? TW_ATTR_ROUND_B : TW_ATTR_ROUND_A],
                 (int)attrs[side ? TW_ATTR_CONSTANT_B : TW_ATTR_CONSTANT_A]);
    }
    tw_write(text, "%s, %d, %d", tw_c_operand(text, op, TW_GEMM_DEPTH),
             tw_operand(op, TW_GEMM_C)->type.dtype, (int)attrs[TW_ATTR_ACCUMULATE]);
    if (op->operands.count > TW_GEMM_OUTPUT) {
        tw_write(text, ", {(uintptr_t)%s.data + %s, %s, %d}",
                 tw_c_operand(text, op, TW_GEMM_OUTPUT),
                 tw_c_operand(text, op, TW_GEMM_OUTPUT_OFFSET),
                 tw_c_operand(text, op, TW_GEMM_OUTPUT_STRIDE),
                 tw_bytes(tw_operand(op, TW_GEMM_OUTPUT)->type.dtype));
    }
    if (tw_tiling_of(op)) {
        const int32_t *sizes = tw_tiling_of(op)->items;
        tw_write(text, ", .block_rows = %d, %d, %d, %d", sizes[TW_INNER_M], sizes[TW_INNER_N],
                 sizes[TW_OUTER_K], sizes[TW_INNER_K]);
    }
    tw_write(text, "})) return 1;");
}

// Nothing uses its result.
// Only the sums that miss their window take a call.
static void begin_deferred_sum(tw_text *text, const tw_op *op, bool is_adjacent) {
    static const char *const elements[] = {"u32", "u64", "f32", "f64"};
    tw_dtype dtype = tw_result(op)->type.dtype;
    int type = 2 * tw_dtype_in(dtype, TW_FLOATS) + (tw_bytes(dtype) == 8);
    int window = type * TW_WINDOWS_FOR_EACH_TYPE +
                 tw_root_array(tw_operand(op, 0))->index % TW_WINDOWS_FOR_EACH_TYPE;
    tw_line(text, "if (__builtin_expect(!tw_add_%s_%s(worker, %d, %s.data",
            is_adjacent ? "adjacent" : "scattered", elements[type], window,
            tw_c_operand(text, op, 0));
    tw_write(text, is_adjacent ? " + %s" : ", TW_BOTH_HALVES(%s)",
             tw_c_operand(text, op, TW_ATOMIC_OFFSET));
    tw_write(text, ", (v%s)%s, %s), 0)) worker->support->add_later(worker, %d, ", elements[type],
             tw_c_operand(text, op, TW_ATOMIC_VALUE), tw_c_operand(text, op, TW_ATOMIC_MASK),
             window);
}

static void emit_vector_atomic(tw_text *text, const tw_op *op) {
    const tw_type *type = &tw_result(op)->type;
    const char *offset = tw_c_operand(text, op, TW_ATOMIC_OFFSET);
    bool is_adjacent = tw_operand(op, TW_ATOMIC_OFFSET)->type.rank == 0;
    if (op->attrs[TW_ATTR_DEFERRED]) {
        begin_deferred_sum(text, op, is_adjacent);
    } else {
        tw_line(text, "worker->support->add_atomically(");
    }
    tw_write(text, "&(tw_atomic_sum){%s.data", tw_c_operand(text, op, 0));
    tw_write(text, is_adjacent ? " + %s, 0" : ", (i64 *)(vi64[]){%s}", offset);
    tw_write(text, ", (char *)(%s[]){%s}, tw_lane_bits(%s), %d});", tw_c_type(text->context, type),
             tw_c_operand(text, op, TW_ATOMIC_VALUE), tw_c_operand(text, op, TW_ATOMIC_MASK),
             type->dtype);
}

static void emit_atomic(tw_text *text, const tw_op *op) {
    const char *expected = tw_c_operand(text, op, TW_ATOMIC_FALLBACK);
    tw_c_define(text, op);
    tw_write(text, "%s ? TW_COMPARE_AND_SWAP(%s, %s.data + %s, %s, %s) : %s;",
             tw_c_operand(text, op, TW_ATOMIC_MASK), tw_dtypes[tw_result(op)->type.dtype].name,
             tw_c_operand(text, op, 0), tw_c_operand(text, op, TW_ATOMIC_OFFSET), expected,
             tw_c_operand(text, op, TW_ATOMIC_VALUE), expected);
}

void tw_emit_array_op(tw_text *text, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_DIM:
    case TW_OP_STRIDE:
        tw_c_define(text, op);
        tw_write(text, "%s.%s[%d];", tw_c_operand(text, op, 0), tw_ops[op->opcode].name,
                 (int)op->attrs[TW_ATTR_AXIS]);
        break;
    case TW_OP_VIEW:
        emit_view(text, op);
        break;
    case TW_OP_ALLOC:
        (op->operands.count > 0 ? emit_dynamic_alloc : emit_alloc)(text, op);
        break;
    case TW_OP_READ:
        emit_read(text, op);
        break;
    case TW_OP_WRITE:
        emit_write(text, op);
        break;
    case TW_OP_COPY:
        emit_copy(text, op);
        break;
    case TW_OP_GEMM:
        emit_gemm(text, op);
        break;
    case TW_OP_ATOMIC:
        (tw_result(op)->type.rank > 0 ? emit_vector_atomic : emit_atomic)(text, op);
        break;
    default:
        tw_fail(text->context, TW_ERROR_INTERNAL, op->location,
                "this is a bug in Tilewright: %s was not lowered", tw_ops[op->opcode].name);
    }
}
