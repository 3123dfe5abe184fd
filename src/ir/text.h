// The text form of the IR, described in docs/ir.md. Printing what was parsed gives the same text.
#ifndef TW_IR_TEXT_H
#define TW_IR_TEXT_H

#include "ir/ir.h"

enum { TW_IR_VERSION = 1 };

// The text belongs to the function's context.
const char *tw_print(const tw_function *function);

// Likewise, with a comment of one line above each op for which `note` gives one and not NULL.
typedef const char *tw_op_note(const tw_op *op, const void *state);
const char *tw_print_with_notes(const tw_function *function, tw_op_note *note, const void *state);

// Gives a verified function, or fails with the line of `text` at fault.
tw_function *tw_parse(tw_context *context, const char *text);

// Parts of the text form, each of which must be all of `text`. An op's spec is its name, then any
// attributes and type. A parameter's text is its type, then any promises.
tw_type tw_parse_type(tw_context *context, const char *text);
tw_op_spec tw_parse_spec(tw_context *context, const char *text);
tw_value *tw_parse_parameter(tw_function *function, const char *name, const char *text);

#endif
