// Reads the pieces of the IR's text form. Each reader first skips blanks and a comment, but not the
// end of the line: that ends an op.
#ifndef TW_IR_SCANNER_H
#define TW_IR_SCANNER_H

#include "ir/ir.h"

typedef struct {
    tw_context *context;
    const char *cursor;
    int line;
    const char *part; // the whole text, if it is less than a function
} tw_scanner;

_Noreturn void tw_refuse_text(const tw_scanner *in, const char *problem, const char *detail);

char tw_peek(tw_scanner *in);
void tw_skip_lines(tw_scanner *in);
bool tw_accept(tw_scanner *in, const char *token);
void tw_expect(tw_scanner *in, const char *token);
void tw_expect_end(tw_scanner *in);

const char *tw_scan_word(tw_scanner *in);
uint64_t tw_scan_unsigned(tw_scanner *in, int base);
int tw_scan_int(tw_scanner *in);
const char *tw_scan_string(tw_scanner *in);

// parse_spec.c
tw_type tw_scan_type(tw_scanner *in);
tw_opcode tw_scan_opcode(tw_scanner *in);
void tw_scan_attrs_and_type(tw_scanner *in, tw_op_spec *spec);

#endif
