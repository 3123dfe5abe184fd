#include "ir/ops.h"

#include <string.h>

#define OP_ROW(name, spelling, op_class, ...) {spelling, TW_##op_class, __VA_ARGS__},
const tw_op_info tw_ops[TW_OP_COUNT] = {TW_OPS(OP_ROW)};

#define ATTR_ROW(name, spelling, kind) {spelling, TW_KIND_##kind},
const tw_attr_info tw_attrs[TW_ATTR_COUNT] = {TW_ATTRS(ATTR_ROW)};

int tw_opcode_named(const char *name) {
    for (int opcode = 0; opcode < TW_OP_COUNT; opcode++) {
        if (strcmp(tw_ops[opcode].name, name) == 0) {
            return opcode;
        }
    }
    return -1;
}

int tw_attr_named(const char *name) {
    for (int attr = 0; attr < TW_ATTR_COUNT; attr++) {
        if (strcmp(tw_attrs[attr].name, name) == 0) {
            return attr;
        }
    }
    return -1;
}

const char *const tw_rounding_names[TW_ROUNDING_COUNT] = {"default", "nearest", "zero", "down",
                                                          "up",      "away",    "odd"};

int tw_rounding_named(const char *name) {
    for (int rounding = 0; rounding < TW_ROUNDING_COUNT; rounding++) {
        if (strcmp(tw_rounding_names[rounding], name) == 0) {
            return rounding;
        }
    }
    return -1;
}
