// Keeps and words the findings.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "interp/check/watch.h"

typedef struct reported {
    int second;
    const char *kind;
    struct reported *next;
} reported;

static bool is_news(tw_checker *checker, const char *kind, int first, int second) {
    reported *head = tw_table_at(checker->context, &checker->reported, first, sizeof *head);
    for (const reported *r = head->next; r; r = r->next) {
        if (r->second == second && strcmp(r->kind, kind) == 0) {
            return false;
        }
    }
    reported *added = TW_NEW(checker->context, reported, 1);
    *added = (reported){second, kind, head->next};
    head->next = added;
    return true;
}

tw_finding *tw_add_finding(tw_checker *checker, const char *kind, const tw_op *first,
                           const tw_op *second) {
    if (first && !is_news(checker, kind, first->id, second ? second->id : -1)) {
        return NULL;
    }
    tw_finding finding = {kind, .rank = -1};
    finding.sides[0] = (tw_side){NULL, first ? first->location : TW_NOWHERE, TW_NO_BLOCK};
    finding.sides[1] = (tw_side){NULL, second ? second->location : TW_NOWHERE, TW_NO_BLOCK};
    TW_PUSH(checker->context, &checker->findings, finding);
    return &checker->findings.items[checker->findings.count - 1];
}

const char *tw_element_name(tw_checker *checker, const tw_finding *finding) {
    tw_text text = {.context = checker->context};
    tw_write(&text, "%s[", finding->array ? finding->array : "element ");
    for (int axis = 0; axis < finding->rank; axis++) {
        tw_write(&text, "%s%" PRId64, axis ? ", " : "", finding->element[axis]);
    }
    tw_write(&text, "]");
    return text.chars;
}

void tw_locate(const tw_given_array *given, const char *address, tw_finding *finding) {
    const tw_type *type = given->type;
    const tw_view *view = given->view;
    finding->array = given->name;
    finding->rank = type->rank;
    int64_t low = 0;
    int64_t high = 0;
    tw_view_span(view, type, &low, &high);
    int64_t rest = address - (view->data + low);
    // The axes are taken from the widest stride to the narrowest.
    bool is_done[TW_MAX_RANK] = {0};
    for (int turn = 0; turn < type->rank; turn++) {
        int axis = 0;
        int64_t widest = -1;
        for (int other = 0; other < type->rank; other++) {
            if (!is_done[other] && llabs(view->stride[other]) > widest) {
                widest = llabs(view->stride[other]);
                axis = other;
            }
        }
        is_done[axis] = true;
        int64_t steps = widest ? tw_min(rest / widest, view->dim[axis] - 1) : 0;
        rest -= steps * widest;
        finding->element[axis] = view->stride[axis] < 0 ? view->dim[axis] - 1 - steps : steps;
    }
}

tw_finding *tw_report_doubt(tw_checker *checker, tw_doubt doubt, const tw_op *op, int64_t block,
                            const char *reached) {
    static const struct {
        char kind[16];
        const char *subject, *deed;
    } wordings[] = {
        [TW_PADDING] = {"padding", "undetermined padding", "loaded"},
        [TW_UNWRITTEN] = {"unwritten", "memory that was never written", "read"},
        [TW_OVERFLOW] = {"arithmetic", "a signed integer that overflowed", "computed"},
        [TW_ZERO_DIVISOR] = {"arithmetic", "an integer division by zero", "computed"},
        [TW_WIDE_SHIFT] = {"arithmetic", "a shift by a count that is out of range", "computed"},
        [TW_OUT_OF_RANGE] = {"arithmetic", "a float that its integer type cannot hold", "cast"},
        [TW_NEW_NAN] = {"nan", "a NaN", "made"},
    };
    tw_cause cause = tw_cause_of(doubt);
    const tw_op *origin = checker->ops[doubt >> TW_ORIGIN_SHIFT];
    tw_finding *finding = tw_add_finding(checker, wordings[cause].kind, origin, op);
    if (finding) {
        const char *maker = cause == TW_NEW_NAN ? tw_format(checker->context, " from %s",
                                                            tw_ops[origin->opcode].name)
                                                : "";
        finding->message =
            tw_format(checker->context, "%s%s reaches %s", wordings[cause].subject, maker, reached);
        finding->sides[0].deed = wordings[cause].deed;
        finding->sides[1].deed = "used";
        finding->sides[1].block = block;
    }
    return finding;
}
