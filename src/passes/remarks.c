#include "passes/remarks.h"

#include "analysis/alias.h"

void tw_remark(const tw_rewriter *r, const char *format, ...) {
    if (!r->from->remarks) {
        return;
    }
    tw_error remark;
    va_list arguments;
    va_start(arguments, format);
    tw_set_error_list(&remark, TW_OK, TW_NOWHERE, format, arguments);
    va_end(arguments);
    r->from->remarks->add(r->from->remarks->state, r->location, remark.message);
}

const char *tw_array_name(const tw_rewriter *r, const tw_value *array) {
    const tw_value *root = tw_root_array(array);
    bool is_parameter = !root->op && root->block == r->from->body;
    return is_parameter ? r->from->parameters.items[root->index].name : "a local buffer";
}
