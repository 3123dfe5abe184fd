#include "cpu/emit_interface.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/alias.h"
#include "codegen/names.h"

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

static const tw_type *type_of(const tw_interface *in, int index) {
    return &in->function->body->arguments.items[index]->type;
}

static void emit_parameter_comment(tw_text *text, const tw_interface *in, int index) {
    const tw_type *type = type_of(in, index);
    tw_write(text, " // ");
    tw_write_quoted(text, in->function->parameters.items[index].name);
    tw_write(text, ": %s", tw_dtypes[type->dtype].name);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t extent = in->shapes[index].extents[axis];
        tw_write(text, "%s%s", axis ? " x " : ", ",
                 extent == TW_DYNAMIC ? "any" : tw_format(text->context, "%" PRId64, extent));
    }
}

// The parameters are numbered, since their own names could be anything.
static void emit_signature(tw_text *text, const tw_interface *in) {
    const bool *written = tw_written_parameters(in->function);
    int count = in->function->parameters.count;
    tw_write(text, "const char *%s(%s", in->symbol, count ? "" : "void");
    text->depth++;
    for (int i = 0; i < count; i++) {
        const tw_type *type = type_of(in, i);
        tw_line(text, "%s%s %sa%d", type->is_array && !written[i] ? "const " : "",
                standard_type(text->context, type->dtype), type->is_array ? "*" : "", i);
        if (type->rank == 1) {
            tw_write(text, ", int64_t count%d", i);
        } else if (type->rank > 1) {
            tw_write(text, ", const int64_t extents%d[%d]", i, type->rank);
        }
        tw_write(text, "%s", i + 1 < count ? "," : "");
        emit_parameter_comment(text, in, i);
    }
    text->depth--;
    tw_line(text, ")");
}

static void emit_argument(tw_text *text, const tw_type *type, int i) {
    if (type->dtype == TW_I1 && !type->is_array) {
        tw_line(text, "arguments[%d].bits = a%d != 0;", i, i);
    } else if (!type->is_array) {
        tw_line(text, "__builtin_memcpy(&arguments[%d].bits, &a%d, sizeof a%d);", i, i, i);
    } else {
        tw_line(text, "arguments[%d].array.data = (char *)a%d;", i, i);
    }
    if (type->rank > 0) {
        tw_line(text, "__builtin_memcpy(arguments[%d].array.dim, %s%d, %d * sizeof(int64_t));", i,
                type->rank == 1 ? "&count" : "extents", i, type->rank);
    }
}

static void emit_parameter_table(tw_text *text, const tw_interface *in) {
    const bool *written = tw_written_parameters(in->function);
    tw_line(text, "static const tw_exported_parameter tw_parameters[] =");
    tw_open_brace(text);
    for (int i = 0; i < in->function->parameters.count; i++) {
        const tw_type *type = type_of(in, i);
        tw_line(text, "{%s, %d, %d, %d, %d, {",
                tw_c_string(text->context, in->function->parameters.items[i].name),
                type->is_array ? type->rank : -1, tw_bytes(type->dtype), written[i],
                in->shapes[i].is_narrow);
        for (int axis = 0; axis < type->rank; axis++) {
            tw_write(text, "%s%" PRId64, axis ? ", " : "", in->shapes[i].extents[axis]);
        }
        tw_write(text, "}},");
    }
    tw_close_brace(text);
    tw_write(text, ";");
}

static void emit_descriptor(tw_text *text, const tw_interface *in, const tw_entries *entries) {
    emit_parameter_table(text, in);
    tw_line(text, "static tw_entry tw_choose_entry;");
    tw_line(
        text,
        "static const tw_exported tw_self = {\"%s\", TW_PRELUDE_DIGEST, tw_choose_entry, %" PRId64
        ", %d, tw_parameters};",
        in->isa, entries->scratch_bytes, in->function->parameters.count);
    tw_line(text,
            "extern const tw_exported %s" TW_DESCRIPTOR_SUFFIX
            " __attribute__((alias(\"tw_self\")));\n",
            in->symbol);
    tw_line(text, "static int tw_choose_entry(tw_worker *worker, const tw_argument *arguments)");
    tw_open_brace(text);
    tw_line(text,
            "return (tw_arguments_overlap(&tw_self, arguments) ? %s : %s)(worker, arguments);",
            entries->for_any, entries->for_apart);
    tw_close_brace(text);
}

void tw_emit_interface(tw_text *source, const tw_interface *interface, const tw_entries *entries) {
    int count = interface->function->parameters.count;
    emit_descriptor(source, interface, entries);
    // This much runs before the processor has been asked what it can do.
    tw_write(source, "\n\n#ifdef __x86_64__\n__attribute__((target(\"no-avx\")))\n#endif\n");
    emit_signature(source, interface);
    tw_open_brace(source);
    tw_line(source, "tw_argument arguments[%d] = {0};", count + 1);
    for (int i = 0; i < count; i++) {
        emit_argument(source, type_of(interface, i), i);
    }
    tw_line(source, "return tw_call_exported(&tw_self, arguments);");
    tw_close_brace(source);
    tw_write(source, "\n");
}

void tw_emit_header(tw_text *header, const tw_interface *interface) {
    tw_write(header,
             "// A kernel that Tilewright built for the host CPU, with the instruction set %s.\n"
             "// Link its object with -lm -ldl -pthread, or its shared library.\n"
             "#ifndef TILEWRIGHT_%s_H\n#define TILEWRIGHT_%s_H\n\n#include <stdint.h>\n\n"
             "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
             "// Runs the kernel to its end. Arrays are contiguous, in row-major order, and their "
             "counts\n"
             "// and extents are in elements. Any thread may call this. It returns NULL, or else "
             "why it\n"
             "// failed, which lasts until this thread next calls a kernel.\n",
             interface->isa, interface->symbol, interface->symbol);
    emit_signature(header, interface);
    tw_write(header, ";\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
