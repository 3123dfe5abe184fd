// Ops on scalars and vectors, as a table of C templates.
#include "cpu/emitter.h"
#include "passes/build.h"

// Sets of element types, a bit each.
#define OF(dtype) (1U << TW_##dtype)
#define SIGNED (OF(I8) | OF(I16) | OF(I32) | OF(I64))
#define UNSIGNED (OF(U8) | OF(U16) | OF(U32) | OF(U64))
#define INTEGER (SIGNED | UNSIGNED)
#define SHORT (OF(I8) | OF(I16) | OF(U8) | OF(U16))
#define LONG (OF(I64) | OF(U64))
#define NARROW (OF(F16) | OF(BF16) | OF(TF32))
#define ANY (~0U)

// In a template, $0 to $2 are the operands, and $n is the op's name with any rounding or flushing.
// The result has the C type $T, the element type $t and $w bits; the last operand has the element
// type $e. $B is the vector of signed integers as wide as the result, and $C the macro that
// compares the operands. $H stands for one half of each operand, in a call that HALVES makes twice.
//
// Without a scalar form the vector one runs on a splat. The first row that matches is used.
typedef struct {
    tw_opcode opcode;
    unsigned from, to;
    const char *scalar, *vector;
} form;

#define OPERATOR(opcode, template) {TW_OP_##opcode, ANY, ANY, template, template}
#define RELATION(opcode, sign) \
    {TW_OP_##opcode, ANY, ANY, "$0 " sign " $1", "$C($e, $0, " sign ", $1)"}
#define INLINED(opcode, operands) {TW_OP_##opcode, OF(F32), ANY, NULL, "tw_$n_vf32(" operands ")"}
#define HALVES(call) "TW_BY_HALVES_OF($t, " call ")"
#define BY_HALVES HALVES("tw_$n_hf64($H)")
#define CALL_F32 "worker->support->maths->$n_vf32($0, $1)"
#define CALL_64 HALVES("worker->support->maths->$n_h$t($H)")
#define CALLED(opcode) {TW_OP_##opcode, OF(F64), ANY, NULL, CALL_64}
#define CLAMPED(low, high) "tw_clamp_hf64($H, " low ", " high ")"
#define SATURATED HALVES("tw_saturate_h$t(TW_HALF(TW_CONVERT($0, vf64)))")
#define ODD_F64 "TW_BY_HALVES(tw_odd_of($e, $H))"

static const form forms[] = {
    OPERATOR(ADD, "$0 + $1"),
    OPERATOR(SUB, "$0 - $1"),
    OPERATOR(MUL, "$0 * $1"),
    OPERATOR(NEG, "-$0"),
    OPERATOR(AND, "$0 & $1"),
    OPERATOR(OR, "$0 | $1"),
    OPERATOR(XOR, "$0 ^ $1"),
    OPERATOR(SHL, "$0 << $1"),
    OPERATOR(SHR, "$0 >> $1"),
    {TW_OP_NOT, OF(I1), ANY, "!$0", "~$0"},
    OPERATOR(NOT, "~$0"),
    {TW_OP_DIV, SHORT, ANY, "tw_div_signed($0, $1)",
     "($T)tw_resize_$B(tw_div_vi32(tw_extend_v$e($0), tw_extend_v$e($1)))"},
    {TW_OP_DIV, OF(I32) | OF(U32), ANY, "tw_div_signed($0, $1)", "tw_div_$T($0, $1)"},
    {TW_OP_DIV, OF(I64), ANY, "tw_div_signed($0, $1)", CALL_64},
    {TW_OP_DIV, OF(U64), ANY, "tw_div_unsigned($0, $1)", CALL_64},
    OPERATOR(DIV, "$0 / $1"),
    {TW_OP_MOD, OF(F32), ANY, "tw_mod_f64($0, $1)", CALL_F32},
    {TW_OP_MOD, OF(F64), ANY, "tw_mod_f64($0, $1)", CALL_64},
    RELATION(EQ, "=="),
    RELATION(NE, "!="),
    RELATION(LT, "<"),
    RELATION(LE, "<="),
    {TW_OP_SELECT, ANY, ANY, "$0 ? $1 : $2", "TW_SELECT($T, $B, $0, $1, $2)"},
    {TW_OP_MIN, OF(I32), ANY, "$0 < $1 ? $0 : $1", "tw_min_vi32($0, $1)"},
    {TW_OP_MAX, OF(I32), ANY, "$0 < $1 ? $1 : $0", "tw_max_vi32($0, $1)"},
    {TW_OP_MIN, INTEGER, ANY, "$0 < $1 ? $0 : $1", "TW_SELECT($T, $B, $C($e, $0, <, $1), $0, $1)"},
    {TW_OP_MAX, INTEGER, ANY, "$0 < $1 ? $1 : $0", "TW_SELECT($T, $B, $C($e, $0, <, $1), $1, $0)"},
    {TW_OP_MIN, OF(F64), ANY, "tw_min_f64($0, $1)", BY_HALVES},
    {TW_OP_MAX, OF(F64), ANY, "tw_max_f64($0, $1)", BY_HALVES},
    INLINED(MIN, "$0, $1"),
    INLINED(MAX, "$0, $1"),
    {TW_OP_ABS, UNSIGNED, ANY, "$0", "$0"},
    {TW_OP_ABS, SIGNED, ANY, "$0 < 0 ? -$0 : $0", "($0 ^ $0 >> ($w - 1)) - ($0 >> ($w - 1))"},
    {TW_OP_ABS, OF(F32), ANY, "__builtin_fabsf($0)", "tw_abs_vf32($0)"},
    {TW_OP_ABS, OF(F64), ANY, "__builtin_fabs($0)", "(vf64)((vi64)$0 & INT64_MAX)"},
    {TW_OP_FMA, OF(F32), ANY, "__builtin_fmaf($0, $1, $2)", "tw_fma_vf32($0, $1, $2)"},
    {TW_OP_FMA, OF(F64), ANY, "__builtin_fma($0, $1, $2)", BY_HALVES},
    {TW_OP_FLOOR, OF(F64), ANY, NULL, BY_HALVES},
    {TW_OP_CEIL, OF(F64), ANY, NULL, BY_HALVES},
    {TW_OP_SQRT, OF(F64), ANY, "__builtin_sqrt($0)", BY_HALVES},
    INLINED(FLOOR, "$0"),
    INLINED(CEIL, "$0"),
    INLINED(SQRT, "$0"),
    INLINED(EXP, "$0"),
    INLINED(EXP2, "$0"),
    INLINED(LOG, "$0"),
    INLINED(LOG2, "$0"),
    INLINED(SIN, "$0"),
    INLINED(COS, "$0"),
    INLINED(SINH, "$0"),
    INLINED(COSH, "$0"),
    INLINED(TANH, "$0"),
    INLINED(TAN, "$0"),
    INLINED(POW, "$0, $1"),
    {TW_OP_ATAN2, OF(F32), ANY, NULL, CALL_F32},
    CALLED(EXP),
    CALLED(EXP2),
    CALLED(LOG),
    CALLED(LOG2),
    CALLED(SIN),
    CALLED(COS),
    CALLED(SINH),
    CALLED(COSH),
    CALLED(TANH),
    CALLED(TAN),
    CALLED(POW),
    CALLED(ATAN2),
    {TW_OP_CAST, NARROW, ANY, NULL, "tw_widen_v$e($0)"},
    {TW_OP_CAST, ANY, NARROW, NULL, "tw_narrow_v$t($0)"},
    {TW_OP_CAST, OF(F32), OF(I32), "tw_saturate_signed($0, 32)", "tw_saturate_vi32($0)"},
    {TW_OP_CAST, OF(F32), OF(U32), "tw_saturate_unsigned($0, 32)", "tw_saturate_vu32($0)"},
    {TW_OP_CAST, OF(F64), OF(I32), "tw_saturate_signed($0, 32)",
     "TW_CONVERT(TW_BY_HALVES(" CLAMPED("INT32_MIN", "INT32_MAX") "), vi32)"},
    {TW_OP_CAST, OF(F64), OF(U32), "tw_saturate_unsigned($0, 32)",
     "TW_CONVERT(TW_BY_HALVES_OF(u64, tw_truncate_hf64(" CLAMPED("0", "UINT32_MAX") ")), vu32)"},
    {TW_OP_CAST, OF(F32) | OF(F64), OF(I64), "tw_saturate_signed($0, 64)", SATURATED},
    {TW_OP_CAST, OF(F32) | OF(F64), OF(U64), "tw_saturate_unsigned($0, 64)", SATURATED},
    {TW_OP_CAST, LONG, OF(F64), "($t)$0", HALVES("tw_float_of($e, $H)")},
    {TW_OP_CAST, OF(U64), OF(F32), "($t)$0", "TW_CONVERT(" ODD_F64 ", vf32)"},
    {TW_OP_CAST, OF(I8) | OF(U8), OF(I16) | OF(U16), "($t)$0", "($T)tw_lengthen_v$e($0)"},
    {TW_OP_CAST, SHORT, ~SHORT, "($t)$0", "TW_CONVERT(tw_extend_v$e($0), $T)"},
    {TW_OP_CAST, ~SHORT, SHORT, "($t)$0", "($T)tw_resize_$B(TW_CONVERT($0, vi32))"},
    {TW_OP_CAST, ANY, ANY, "($t)$0", "TW_CONVERT($0, $T)"},
    {TW_OP_BITCAST, ANY, ANY, "TW_BITCAST($t, $e, $0)", "($T)$0"},
    {TW_OP_BROADCAST, OF(I1), ANY, NULL, "TW_SPLAT($T, -$0)"},
    // gcc 12 crashes on half of a whole splat in a loop, if a condition chose the scalar.
    {TW_OP_BROADCAST, LONG | OF(F64), ANY, NULL, HALVES("TW_SPLAT(h$t, $0)")},
    {TW_OP_BROADCAST, ANY, ANY, NULL, "TW_SPLAT($T, $0)"},
    {TW_OP_IOTA, ANY, ANY, NULL, "($T)TW_LANE_INDICES"},
};

// For ops with a rounding other than the nearest.
static const form directed_forms[] = {
    {TW_OP_FMA, OF(F64), ANY, NULL, CALL_64},
    {TW_OP_CAST, OF(F64), OF(F32), NULL, "tw_odd_vf64($0)"},
    {TW_OP_CAST, LONG, OF(F64), NULL, ODD_F64},
};

static const form round_to_bf16 = {.vector = "tw_round_vbf16($0)"};
static const form plain_division = OPERATOR(DIV, "$0 / $1");

typedef struct {
    tw_text *text;
    tw_opcode opcode;
    tw_dtype from, to;
    int count;
    const char *operands[3];
    tw_rounding rounding;
    bool flushes;
} call;

static const form *find_form(const call *c, const tw_op *op) {
    bool is_directed = c->rounding > TW_ROUND_NEAREST;
    const form *table = is_directed ? directed_forms : forms;
    int count = is_directed ? TW_COUNT(directed_forms) : TW_COUNT(forms);
    for (const form *f = table; f < table + count; f++) {
        if (f->opcode == c->opcode && f->from >> c->from & 1 && f->to >> c->to & 1) {
            return f;
        }
    }
    tw_fail(c->text->context, TW_ERROR_INTERNAL, op->location,
            "this is a bug in Tilewright: %s of %s was not lowered", tw_ops[c->opcode].name,
            tw_dtypes[c->from].name);
}

static int lane_bits(tw_dtype dtype) {
    return dtype == TW_I1 ? 32 : 8 * tw_bytes(dtype);
}

static void write_placeholder(const call *c, char letter) {
    switch (letter) {
    case 'n':
        tw_write(c->text, "%s%s", tw_ops[c->opcode].name, c->flushes ? "_flush" : "");
        if (c->rounding > TW_ROUND_NEAREST) {
            tw_write(c->text, "_%s", tw_rounding_names[c->rounding]);
        }
        break;
    case 'H':
        for (int i = 0; i < c->count; i++) {
            tw_write(c->text, "%sTW_HALF_OF(%s, %s)", i ? ", " : "", tw_dtypes[c->from].name,
                     c->operands[i]);
        }
        break;
    case 'T':
    case 't':
        tw_write(c->text, "%s%s", letter == 'T' ? "v" : "", tw_dtypes[c->to].name);
        break;
    case 'B':
    case 'w':
        tw_write(c->text, "%s%d", letter == 'B' ? "vi" : "", lane_bits(c->to));
        break;
    case 'e':
        tw_write(c->text, "%s", tw_dtypes[c->from].name);
        break;
    case 'C':
        tw_write(c->text, "TW_COMPARE_%d", lane_bits(c->from));
        break;
    default:
        tw_write(c->text, "%s", c->operands[letter - '0']);
    }
}

static void expand(const call *c, const char *template) {
    TW_INVARIANT(template);
    for (; *template; template++) {
        if (*template == '$') {
            write_placeholder(c, *++template);
        } else {
            tw_write(c->text, "%c", *template);
        }
    }
}

static void write_scalar(call c, const form *f) {
    for (int i = 0; !f->scalar && i < c.count; i++) {
        c.operands[i] =
            tw_format(c.text->context, "TW_SPLAT(v%s, %s)", tw_dtypes[c.from].name, c.operands[i]);
    }
    expand(&c, f->scalar ? f->scalar : f->vector);
    tw_write(c.text, "%s;", f->scalar ? "" : "[0]");
}

static void emit_shuffle(const call *c, const tw_op *op) {
    int lanes[TW_MAX_LANES];
    int count = tw_shuffled_lanes(op, lanes);
    int width = tw_operand(op, 0)->type.shape[0];
    tw_c_define(c->text, op);
    if (count == 1) {
        tw_write(c->text, "%s%s[%d];", c->to == TW_I1 ? "-" : "", c->operands[lanes[0] / width],
                 lanes[0] % width);
        return;
    }
    tw_write(c->text, "TW_SHUFFLE(i%dx%d, %s, %s", lane_bits(c->to), width, c->operands[0],
             c->operands[1]);
    for (int i = 0; i < count; i++) {
        tw_write(c->text, ", %d", lanes[i]);
    }
    tw_write(c->text, ");");
}

// Of one or two vectors, or of scalars.
static void emit_pack(tw_text *text, const tw_op *op) {
    const tw_type *piece = &tw_operand(op, 0)->type;
    int count = op->operands.count;
    bool is_splat = true;
    for (int i = 1; i < count; i++) {
        is_splat &= tw_operand(op, i) == tw_operand(op, 0);
    }
    tw_c_define(text, op);
    tw_write(text, "(%s)", tw_c_type(text->context, &tw_result(op)->type));
    const char *element = tw_dtypes[piece->dtype].name;
    const char *first = tw_c_operand(text, op, 0);
    int bytes = (int)tw_elements(piece) * tw_bytes(piece->dtype);
    if (count == 1) {
        tw_write(text, "%s;", first);
    } else if (piece->rank > 0) {
        tw_write(text, "tw_join_%d((u8x%d)%s, (u8x%d)%s);", 8 * bytes, bytes, first, bytes,
                 tw_c_operand(text, op, 1));
    } else if (is_splat) {
        tw_write(text, "TW_SPLAT(%sx%d, %s);", element, count, first);
    } else {
        tw_write(text, "(%sx%d){%s", element, count, first);
        for (int i = 1; i < count; i++) {
            tw_write(text, ", %s", tw_c_operand(text, op, i));
        }
        tw_write(text, "};");
    }
}

static void emit_dot(tw_text *text, const tw_op *op) {
    tw_c_define(text, op);
    tw_write(text, "tw_%sdot_%s_%s_%s(", op->operands.count > 2 ? "add_" : "",
             tw_dtypes[tw_operand(op, 0)->type.dtype].name,
             tw_dtypes[tw_operand(op, 1)->type.dtype].name,
             tw_dtypes[tw_result(op)->type.dtype].name);
    for (int i = 0; i < op->operands.count; i++) {
        tw_write(text, "%s%s", i ? ", " : "", tw_c_operand(text, op, i));
    }
    tw_write(text, ");");
}

void tw_emit_arithmetic(tw_text *text, const tw_op *op, tw_idiom idiom) {
    if (op->opcode == TW_OP_PACK || op->opcode == TW_OP_DOT) {
        (op->opcode == TW_OP_PACK ? emit_pack : emit_dot)(text, op);
        return;
    }
    const tw_type *type = &tw_result(op)->type;
    call c = {text,
              op->opcode,
              type->dtype,
              type->dtype,
              op->operands.count,
              .rounding = (tw_rounding)op->attrs[TW_ATTR_ROUNDING],
              .flushes = op->attrs[TW_ATTR_FLUSH]};
    for (int i = 0; i < c.count; i++) {
        c.operands[i] = tw_c_operand(text, op, i);
        c.from = tw_operand(op, i)->type.dtype;
    }
    if (op->opcode == TW_OP_SHUFFLE) {
        emit_shuffle(&c, op);
        return;
    }
    const form *f = idiom == TW_DIVIDES_BY_POSITIVE ? &plain_division : find_form(&c, op);
    if (idiom == TW_ROUNDS_TO_BF16) {
        f = &round_to_bf16;
        c.operands[0] = tw_c_operand(text, tw_operand(op, 0)->op, 0);
        c.from = TW_F32;
    }
    tw_c_define(text, op);
    if (type->rank == 0) {
        write_scalar(c, f);
    } else {
        expand(&c, f->vector);
        tw_write(text, ";");
    }
}
