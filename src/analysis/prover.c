#include "analysis/prover.h"

// The substitutions in one proof, each of which may try two limits.
enum { MAX_SUBSTITUTIONS = 8, BUCKETS = 4093 };
enum { LOWER, UPPER };

// Each form over the divisor bounds an unknown, or if `is_choice`, at least one does. The forms
// have only older unknowns.
typedef struct {
    int count;
    tw_linear_form const *forms[2];
    int64_t divisor;
    bool is_choice;
} limits;

typedef struct {
    tw_value value; // its id is its age
    limits sides[2];
} unknown;

// A form that is looked up by its terms, or if it has an opcode, by what it is the result of.
typedef struct entry {
    tw_opcode opcode;
    tw_form a, b, form;
    struct entry *next;
} entry;

static entry **bucket_of(tw_prover *p, uint64_t hash) {
    return (entry **)tw_table_at(p->context, &p->buckets, (int)(hash % BUCKETS), sizeof(entry *));
}

static tw_form remember(tw_prover *p, entry **bucket, entry found) {
    found.next = *bucket;
    *bucket = TW_NEW(p->context, entry, 1);
    **bucket = found;
    return found.form;
}

static uint64_t mixed(uint64_t a, uint64_t b) {
    return (a * UINT64_C(0x9e3779b97f4a7c15) + b) * UINT64_C(0xbf58476d1ce4e5b9) >> 16;
}

static tw_form interned(tw_prover *p, const tw_linear_form *sum) {
    uint64_t hash = (uint64_t)sum->constant;
    for (int i = 0; i < sum->count; i++) {
        hash += mixed((uint64_t)sum->terms[i].value->id + 1, (uint64_t)sum->terms[i].factor);
    }
    entry **bucket = bucket_of(p, hash);
    for (const entry *e = *bucket; e; e = e->next) {
        const tw_linear_form *other = tw_linear_of(p, e->form);
        if (other->constant == sum->constant && tw_have_same_terms(other, sum)) {
            return e->form;
        }
    }
    tw_linear_form *kept = TW_NEW(p->context, tw_linear_form, 1);
    *kept = *sum;
    TW_PUSH(p->context, &p->forms, kept);
    return remember(p, bucket, (entry){TW_OP_CONST, .form = p->forms.count - 1});
}

static bool add_product(int64_t *total, int64_t a, int64_t b) {
    int64_t product = 0;
    return !__builtin_mul_overflow(a, b, &product) &&
           !__builtin_add_overflow(*total, product, total);
}

// False if a number overflows, or there are too many terms.
static bool add_multiple(tw_linear_form *sum, const tw_linear_form *x, int64_t factor) {
    bool fits = add_product(&sum->constant, x->constant, factor);
    for (int i = 0; fits && i < x->count; i++) {
        int64_t total = tw_factor_of(sum, x->terms[i].value);
        fits = add_product(&total, x->terms[i].factor, factor) &&
               tw_add_term(sum, x->terms[i].value, (uint64_t)(x->terms[i].factor * factor));
    }
    return fits;
}

static unknown *unknown_at(tw_prover *p, int id) {
    return tw_table_at(p->context, &p->unknowns, id, sizeof(unknown));
}

// Replaces the newest unknown by its limits, until none is left.
static int64_t greatest(tw_prover *p, const tw_linear_form *sum, int budget) {
    if (sum->count == 0 || budget == 0) {
        return sum->count == 0 ? sum->constant : INT64_MAX;
    }
    int newest = 0;
    for (int i = 1; i < sum->count; i++) {
        newest = sum->terms[i].value->id > sum->terms[newest].value->id ? i : newest;
    }
    int64_t factor = sum->terms[newest].factor;
    const limits *side = &unknown_at(p, sum->terms[newest].value->id)->sides[factor > 0];
    tw_linear_form rest = *sum;
    rest.terms[newest] = rest.terms[--rest.count];
    int64_t best = side->is_choice ? INT64_MIN : INT64_MAX;
    for (int i = 0; i < side->count; i++) {
        tw_linear_form scaled = {0};
        bool fits = add_multiple(&scaled, &rest, side->divisor) &&
                    add_multiple(&scaled, side->forms[i], factor);
        int64_t bound = fits ? greatest(p, &scaled, budget - 1) : INT64_MAX;
        bound = bound == INT64_MAX ? bound : bound / side->divisor - (bound % side->divisor < 0);
        best = side->is_choice ? tw_max(best, bound) : tw_min(best, bound);
    }
    return best;
}

int64_t tw_greatest_difference(tw_prover *prover, tw_form a, tw_form b) {
    tw_linear_form difference = *tw_linear_of(prover, a);
    return add_multiple(&difference, tw_linear_of(prover, b), -1)
               ? greatest(prover, &difference, MAX_SUBSTITUTIONS)
               : INT64_MAX;
}

static limits limit(const tw_prover *p, tw_form form, int64_t divisor) {
    return form == TW_NO_FORM ? (limits){0} : (limits){1, {tw_linear_of(p, form)}, divisor};
}

static tw_form new_unknown(tw_prover *p, limits lower, limits upper) {
    unknown *made = unknown_at(p, p->unknown_count);
    *made =
        (unknown){{tw_scalar_type(TW_I64), p->unknown_count++}, {[LOWER] = lower, [UPPER] = upper}};
    return interned(p, &(tw_linear_form){.count = 1, .terms = {{&made->value, 1}}});
}

tw_form tw_constant_form(tw_prover *prover, int64_t number) {
    return interned(prover, &(tw_linear_form){number});
}

tw_form tw_unknown_form(tw_prover *prover, tw_form low, tw_form high) {
    return new_unknown(prover, limit(prover, low, 1), limit(prover, high, 1));
}

static tw_form nonlinear_result(tw_prover *p, tw_opcode opcode, tw_form a, tw_form b) {
    if (opcode == TW_OP_MIN || opcode == TW_OP_MAX) {
        limits both = {2, {tw_linear_of(p, a), tw_linear_of(p, b)}, 1};
        limits either = both;
        either.is_choice = true;
        return opcode == TW_OP_MIN ? new_unknown(p, either, both) : new_unknown(p, both, either);
    }
    tw_form zero = tw_constant_form(p, 0);
    int64_t divisor = tw_linear_of(p, b)->count == 0 ? tw_linear_of(p, b)->constant : 0;
    if (divisor > 0 && opcode == TW_OP_FLOORDIV) {
        tw_form lowest = tw_result_form(p, TW_OP_SUB, a, tw_constant_form(p, divisor - 1));
        return new_unknown(p, limit(p, lowest, divisor), limit(p, a, divisor));
    }
    if (divisor > 0 && opcode == TW_OP_MOD) {
        return tw_unknown_form(p, zero, tw_constant_form(p, divisor - 1));
    }
    bool is_natural = (opcode == TW_OP_MUL || opcode == TW_OP_FLOORDIV) &&
                      tw_greatest_difference(p, zero, a) <= 0 &&
                      tw_greatest_difference(p, zero, b) <= 0;
    return tw_unknown_form(p, is_natural ? zero : TW_NO_FORM, TW_NO_FORM);
}

static bool find_linear_result(tw_opcode opcode, const tw_linear_form *x, const tw_linear_form *y,
                               tw_linear_form *sum) {
    if (opcode == TW_OP_ADD || opcode == TW_OP_SUB) {
        return add_multiple(sum, x, 1) && add_multiple(sum, y, opcode == TW_OP_ADD ? 1 : -1);
    }
    return opcode == TW_OP_MUL &&
           (y->count == 0 ? add_multiple(sum, x, y->constant)
                          : x->count == 0 && add_multiple(sum, y, x->constant));
}

tw_form tw_result_form(tw_prover *prover, tw_opcode opcode, tw_form a, tw_form b) {
    tw_linear_form sum = {0};
    if (find_linear_result(opcode, tw_linear_of(prover, a), tw_linear_of(prover, b), &sum)) {
        return interned(prover, &sum);
    }
    entry **bucket = bucket_of(prover, mixed(mixed((uint64_t)a + 1, (uint64_t)b), opcode));
    for (const entry *e = *bucket; e; e = e->next) {
        if (e->opcode == opcode && e->a == a && e->b == b) {
            return e->form;
        }
    }
    return remember(prover, bucket, (entry){opcode, a, b, nonlinear_result(prover, opcode, a, b)});
}
