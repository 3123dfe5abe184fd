#include "interp/stepper.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "interp/check/watch.h"
#include "interp/machine.h"

// A block that passes so many fences in `while` loops gives way, if there is room for another.
enum { PATIENCE = 256, MOST_WAITING_BLOCKS = 1024 };

typedef struct {
    tw_machine *machine;
    int64_t number;
    int64_t mark; // where it last stopped
    bool is_finished;
} block;

struct tw_stepper {
    tw_context context;
    tw_printer printer;
    const tw_function *function;
    tw_argument *arguments;
    tw_checker *checker; // or NULL
    int findings_taken;
    bool has_ended;
    tw_machine *outside; // runs all but the outermost parallel loops
    tw_op_list marks;
    uint64_t *when_passed, marks_passed;
    int64_t grid[TW_MAX_RANK];
    int grid_rank;
    int fences;        // that the current block has passed since its turn began
    const tw_op *loop; // the parallel loop that is running, or NULL
    int64_t block_count;
    int64_t lowest_unfinished;
    // Those from `lowest_unfinished` on that have started. Any other entry is free, and keeps its
    // machine for the next block.
    struct {
        block **items;
        int count, capacity;
    } blocks;
    block *current;
};

// One call of the API.
typedef struct {
    tw_stepper *stepper;
    const tw_argument *arguments;
    tw_stops stops;
    tw_watch watch;
    int64_t block, mark;
    const tw_check_options *options;
} request;

static void note_mark(tw_op *op, void *state) {
    tw_stepper *s = state;
    if (op->opcode == TW_OP_MARK) {
        while (s->marks.count <= op->attrs[TW_ATTR_NUMBER]) {
            TW_PUSH(&s->context, &s->marks, NULL);
        }
        s->marks.items[op->attrs[TW_ATTR_NUMBER]] = op;
    }
}

static void start(void *argument) {
    request *r = argument;
    tw_stepper *s = r->stepper;
    s->arguments = TW_NEW(&s->context, tw_argument, s->function->parameters.count);
    for (int i = 0; i < s->function->parameters.count; i++) {
        s->arguments[i] = r->arguments[i];
    }
    s->outside = tw_new_machine(&s->context, s->function, &s->printer);
    tw_begin_function(s->outside, s->function, s->arguments);
    tw_walk(s->function->body, note_mark, s);
    s->when_passed = TW_NEW(&s->context, uint64_t, s->marks.count);
}

static void start_checking(void *argument) {
    request *r = argument;
    tw_stepper *s = r->stepper;
    if (s->outside->frames[0].next != s->function->body->first || s->checker) {
        tw_fail(&s->context, TW_ERROR_ARGUMENT, TW_NOWHERE, "the run has already begun");
    }
    tw_machine *machine = tw_new_machine(&s->context, s->function, &s->printer);
    tw_checker *checker = tw_new_checker(machine, s->function, s->arguments, r->options);
    tw_begin_function(machine, s->function, s->arguments);
    s->outside = machine;
    s->checker = checker;
}

tw_status tw_start_checking(tw_stepper *stepper, const tw_check_options *options, tw_error *error) {
    return tw_try(&stepper->context, error, start_checking,
                  &(request){stepper, .options = options});
}

static bool has_finding(const tw_stepper *s) {
    return s->checker && s->findings_taken < s->checker->findings.count;
}

const tw_finding *tw_next_finding(tw_stepper *stepper) {
    return has_finding(stepper) ? &stepper->checker->findings.items[stepper->findings_taken++]
                                : NULL;
}

tw_status tw_new_stepper(const tw_function *function, const tw_argument *arguments,
                         tw_stepper **stepper, tw_error *error) {
    tw_stepper *s = *stepper = calloc(1, sizeof *s);
    if (!s) {
        return tw_out_of_memory(error);
    }
    s->function = function;
    tw_status status = tw_try(&s->context, error, start, &(request){s, arguments});
    if (status != TW_OK) {
        tw_free_stepper(s);
        *stepper = NULL;
    }
    return status;
}

void tw_free_stepper(tw_stepper *stepper) {
    if (stepper) {
        tw_context_release(&stepper->context);
        tw_release_printer(&stepper->printer);
        free(stepper);
    }
}

static block *find_block(const tw_stepper *s, int64_t number) {
    for (int i = 0; i < s->blocks.count; i++) {
        if (s->blocks.items[i]->number == number) {
            return s->blocks.items[i];
        }
    }
    return NULL;
}

static void enter_block(tw_stepper *s, int64_t number) {
    block *b = find_block(s, number);
    if (!b) {
        b = find_block(s, TW_NO_BLOCK);
        if (!b) {
            b = TW_NEW(&s->context, block, 1);
            b->machine = tw_new_machine(&s->context, s->function, &s->printer);
            b->machine->outer = s->outside;
            TW_PUSH(&s->context, &s->blocks, b);
        }
        *b = (block){b->machine, number, TW_NO_MARK};
        if (s->checker) {
            tw_watch_block(b->machine, s->checker, number);
        }
        tw_begin_block(b->machine, s->loop, (uint64_t)number);
    }
    s->current = b;
    s->fences = 0;
}

static void enter_lowest_block(tw_stepper *s) {
    block *b = find_block(s, s->lowest_unfinished);
    for (; b && b->is_finished; b = find_block(s, ++s->lowest_unfinished)) {
        b->number = TW_NO_BLOCK;
    }
    if (s->lowest_unfinished < s->block_count) {
        enter_block(s, s->lowest_unfinished);
    } else {
        s->current = NULL;
        s->loop = NULL;
        s->block_count = 0;
    }
}

static tw_machine *current_machine(const tw_stepper *s) {
    return s->current ? s->current->machine : s->outside;
}

static void begin_loop(tw_stepper *s, const tw_op *loop) {
    if (s->checker) {
        tw_check_before(s->outside, loop);
        tw_watch_loop(s->checker);
    }
    s->loop = loop;
    s->block_count = (int64_t)tw_count_trips(s->outside, loop);
    s->grid_rank = (int)tw_min(loop->operands.count, TW_MAX_RANK);
    for (int axis = 0; axis < s->grid_rank; axis++) {
        s->grid[axis] = tw_integer_of(s->outside, tw_operand(loop, axis));
    }
    s->lowest_unfinished = 0;
    enter_lowest_block(s);
}

static void give_way(tw_stepper *s) {
    int64_t end = tw_min(s->block_count, s->lowest_unfinished + MOST_WAITING_BLOCKS);
    int64_t next = s->current->number + 1;
    s->current->mark = TW_NO_MARK;
    while (next < end && tw_state_of_block(s, next) == TW_FINISHED) {
        next++;
    }
    enter_block(s, next < end ? next : s->lowest_unfinished);
}

// Runs one op and gives it; NULL at the end.
static const tw_op *advance(tw_stepper *s) {
    tw_machine *machine = current_machine(s);
    tw_frame *frame = &machine->frames[machine->depth];
    const tw_op *op = frame->next;
    if (op && !s->current && op->opcode == TW_OP_PARALLEL) {
        frame->next = op->next;
        begin_loop(s, op);
    } else if (s->current && op == s->loop->regions[0]->last) {
        s->current->is_finished = true;
        enter_lowest_block(s);
    } else if (op) {
        tw_step(machine);
        s->fences += op->opcode == TW_OP_FENCE && s->fences < PATIENCE;
        bool ends_trip = op->opcode == TW_OP_YIELD && op->block->owner->opcode == TW_OP_WHILE;
        if (s->current && ends_trip && s->fences == PATIENCE) {
            give_way(s);
        }
    } else if (s->checker && !s->has_ended) {
        s->has_ended = true;
        tw_check_results(s->checker);
    }
    return op;
}

static void run_to_mark(void *argument) {
    request *r = argument;
    tw_stepper *s = r->stepper;
    for (unsigned steps = 1; !has_finding(s); steps++) {
        const tw_op *op = advance(s);
        if (!op) {
            break;
        }
        int64_t number = op->attrs[TW_ATTR_NUMBER];
        if (op->opcode == TW_OP_MARK) {
            s->when_passed[number] = ++s->marks_passed;
            if (number < r->stops.count && r->stops.is_wanted[number]) {
                r->mark = number;
                break;
            }
        }
        if (steps % 64 == 0 && tw_is_interrupted(&r->watch)) {
            tw_fail(&s->context, TW_ERROR_INTERRUPTED, TW_NOWHERE, "interrupted");
        }
    }
    if (s->current) {
        s->current->mark = r->mark;
    }
    r->mark = has_finding(s) ? TW_AT_FINDING : r->mark;
}

tw_status tw_resume(tw_stepper *stepper, tw_stops stops, const tw_interrupt *interrupt,
                    int64_t *mark, tw_error *error) {
    request r = {stepper, .stops = stops, .watch = {interrupt}, .mark = TW_NO_MARK};
    tw_status status = tw_try(&stepper->context, error, run_to_mark, &r);
    *mark = r.mark;
    return status;
}

int64_t tw_block_count(const tw_stepper *stepper) {
    return stepper->block_count;
}

int tw_grid(const tw_stepper *stepper, const int64_t **extents) {
    *extents = stepper->grid;
    return stepper->grid_rank;
}

int64_t tw_current_block(const tw_stepper *stepper) {
    return stepper->current ? stepper->current->number : TW_NO_BLOCK;
}

tw_block_state tw_state_of_block(const tw_stepper *stepper, int64_t number) {
    const block *b = find_block(stepper, number);
    if (number < stepper->lowest_unfinished || (b && b->is_finished)) {
        return TW_FINISHED;
    }
    return !b ? TW_NOT_STARTED : b == stepper->current ? TW_CURRENT : TW_STOPPED;
}

static void switch_block(void *argument) {
    request *r = argument;
    tw_stepper *s = r->stepper;
    if (r->block >= s->block_count || tw_state_of_block(s, r->block) == TW_FINISHED) {
        tw_fail(&s->context, TW_ERROR_ARGUMENT, TW_NOWHERE,
                "block %" PRId64 " is not one of those that have yet to finish", r->block);
    }
    enter_block(s, r->block);
    r->mark = s->current->mark;
}

tw_status tw_switch_block(tw_stepper *stepper, int64_t number, int64_t *mark, tw_error *error) {
    request r = {stepper, .block = number, .mark = TW_NO_MARK};
    tw_status status = tw_try(&stepper->context, error, switch_block, &r);
    *mark = r.mark;
    return status;
}

const tw_op *tw_find_mark(const tw_stepper *stepper, int64_t number) {
    return number >= 0 && number < stepper->marks.count ? stepper->marks.items[number] : NULL;
}

uint64_t tw_when_passed(const tw_stepper *stepper, int64_t number) {
    return tw_find_mark(stepper, number) ? stepper->when_passed[number] : 0;
}

tw_elements_in_memory tw_inspect(const tw_stepper *stepper, const tw_value *value) {
    tw_elements_in_memory found = {0};
    void *storage = tw_existing_storage(current_machine(stepper), value);
    if (storage && value->type.is_array) {
        const tw_array *array = storage;
        found = (tw_elements_in_memory){array->buffer, array->buffer_bytes, (int64_t)array->offset};
        memcpy(found.dim, array->dim, sizeof found.dim);
        memcpy(found.stride, array->stride, sizeof found.stride);
    } else if (storage) {
        const tw_tensor *tensor = value->type.is_tensor ? storage : NULL;
        found =
            (tw_elements_in_memory){tensor ? (char *)tensor->elements : storage, sizeof(uint64_t)};
        for (int axis = value->type.rank - 1; axis >= 0; axis--) {
            found.dim[axis] = (tensor ? &tensor->type : &value->type)->shape[axis];
            found.stride[axis] = found.buffer_bytes;
            found.buffer_bytes *= found.dim[axis];
        }
    }
    return found;
}
