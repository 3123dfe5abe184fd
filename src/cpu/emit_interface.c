#include "cpu/emit_interface.h"

#include <inttypes.h>
#include <string.h>

#include "passes/memory.h"

bool tw_is_identifier(const char *name) {
    static const char allowed[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return *name > '9' && name[strspn(name, allowed)] == '\0';
}

// A float that C lacks goes as its bits.
static const char *standard_type(tw_context *context, tw_dtype dtype) {
    if (tw_dtype_in(dtype, TW_FLOATS) && tw_bytes(dtype) >= 4) {
        return dtype == TW_F64 ? "double" : "float";
    }
    return tw_format(context, "%sint%d_t", tw_dtype_in(dtype, TW_SIGNED) ? "" : "u",
                     8 * tw_bytes(dtype));
}

static bool is_dense_row(const tw_function *function, int index) {
    return function->body->arguments.items[index]->type.rank == 1 &&
           function->parameters.items[index].unit_axis == 0;
}

// The parameters are numbered, since their own names could be anything.
static void emit_signature(tw_text *text, const tw_function *function, const char *name) {
    const bool *written = tw_written_parameters(function);
    int count = function->parameters.count;
    tw_write(text, "int %s(%s", name, count ? "" : "void");
    text->depth++;
    for (int i = 0; i < count; i++) {
        const tw_type *type = &function->body->arguments.items[i]->type;
        tw_line(text, "%s%s %sa%d", type->is_array && !written[i] ? "const " : "",
                standard_type(text->context, type->dtype), type->is_array ? "*" : "", i);
        if (type->is_array && is_dense_row(function, i)) {
            tw_write(text, ", int64_t count%d", i);
        } else if (type->is_array) {
            tw_write(text, ", const int64_t *extents%d, const int64_t *byte_strides%d", i, i);
        }
        tw_write(text, "%s // %s ", i + 1 < count ? "," : "", tw_dtypes[type->dtype].name);
        tw_write_quoted(text, function->parameters.items[i].name);
    }
    text->depth--;
    tw_line(text, ")");
}

static void emit_argument(tw_text *text, const tw_function *function, int i) {
    const tw_type *type = &function->body->arguments.items[i]->type;
    if (!type->is_array) {
        tw_line(text, "__builtin_memcpy(&arguments[%d].bits, &a%d, sizeof a%d);", i, i, i);
    } else if (is_dense_row(function, i)) {
        tw_line(text, "arguments[%d].array = (tw_view){(char *)a%d, {count%d}, {sizeof *a%d}};", i,
                i, i, i);
    } else {
        tw_line(text, "arguments[%d].array.data = (char *)a%d;", i, i);
        for (int axis = 0; axis < type->rank; axis++) {
            tw_line(text, "arguments[%d].array.dim[%d] = extents%d[%d];", i, axis, i, axis);
            tw_line(text, "arguments[%d].array.stride[%d] = byte_strides%d[%d];", i, axis, i, axis);
        }
    }
}

static void emit_descriptor(tw_text *text, const tw_function *function, const tw_interface *in,
                            const char *descriptor) {
    const bool *written = tw_written_parameters(function);
    tw_line(text, "static tw_entry tw_choose_entry;");
    tw_line(text, "static const tw_exported_parameter tw_parameters[] = {");
    for (int i = 0; i < function->parameters.count; i++) {
        const tw_type *type = &function->body->arguments.items[i]->type;
        tw_write(text, "{%d, %d, %d}, ", type->is_array ? type->rank : -1, tw_bytes(type->dtype),
                 written[i]);
    }
    tw_write(text, "{0}};");
    tw_line(text, "static const tw_exported tw_self = {\"%s\", \"%s\", tw_choose_entry, ", in->isa,
            in->abi);
    tw_write(text, "%" PRId64 ", %d, tw_parameters};", in->scratch_bytes,
             function->parameters.count);
    tw_line(text, "extern const tw_exported %s __attribute__((alias(\"tw_self\")));\n", descriptor);
    tw_line(text, "static int tw_choose_entry(tw_worker *worker, const tw_argument *arguments)");
    tw_open_brace(text);
    tw_line(text,
            "return (tw_arguments_overlap(&tw_self, arguments) ? %s : %s)(worker, arguments);",
            in->entries[1], in->entries[0]);
    tw_close_brace(text);
}

void tw_emit_interface(tw_text *source, const tw_function *function,
                       const tw_interface *interface) {
    const char *symbol = interface->symbol;
    emit_descriptor(source, function, interface,
                    tw_format(source->context, "%s" TW_DESCRIPTOR_SUFFIX, symbol));
    tw_write(source, "\n\n");
    emit_signature(source, function, symbol);
    tw_open_brace(source);
    // Ahead of any work that the compiler might do with vectors.
    tw_line(source, "if (tw_check_exported(&tw_self)) return 1;");
    tw_line(source, "tw_argument arguments[%d] = {0};", function->parameters.count + 1);
    for (int i = 0; i < function->parameters.count; i++) {
        emit_argument(source, function, i);
    }
    tw_line(source, "return tw_call_exported(&tw_self, arguments);");
    tw_close_brace(source);
    tw_write(source, "\n");
}

void tw_emit_header(tw_text *header, const tw_function *function, const char *symbol,
                    const char *isa) {
    tw_write(
        header,
        "// A kernel that Tilewright built for the host CPU, with the instruction set %s.\n"
        "// Link its object with -lm -ldl -pthread, or its shared library.\n"
        "#ifndef TILEWRIGHT_%s_H\n#define TILEWRIGHT_%s_H\n\n#include <stdint.h>\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
        "// Runs the kernel to its end, and returns 0 unless it failed. A count is of elements,\n"
        "// and no memory past it is touched. Any thread may call this.\n",
        isa, symbol, symbol);
    emit_signature(header, function, symbol);
    tw_write(header, ";\n\n// Why this thread's latest call of a kernel failed.\n"
                     "const char *tilewright_kernel_error(void);\n\n"
                     "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
