#include "client/ctl/inspect/holding.h"

/* Room for several hundred shapes, where the largest libraries have a few dozen. It bounds the searches below. */
#define SHAPES_MEMORY (256 * KIB)

static bool is_alike(const struct unit *a, const struct unit *b)
{
    if (a->count != b->count || a->is_fatbin != b->is_fatbin)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (code_compare(&a->codes[i], &b->codes[i]) != 0)
            return false;
    return true;
}

static struct shape *make_shape(struct arena *arena, const struct unit *unit)
{
    arena->limit = SHAPES_MEMORY;
    struct shape *shape = arena_alloc(arena, sizeof *shape);
    struct code *codes = arena_alloc(arena, unit->count * sizeof *codes);
    if (!shape || !codes)
        return NULL;
    shape->unit = *unit;
    shape->unit.codes = memcpy(codes, unit->codes, unit->count * sizeof *codes);
    return shape;
}

bool holding_add(struct holding *holding, const struct unit *unit, struct error *error)
{
    if (unit->count == 0)
        return true;
    struct shape **link = &holding->shapes;
    while (*link && !is_alike(&(*link)->unit, unit))
        link = &(*link)->next;
    if (!*link && !(*link = make_shape(&holding->arena, unit)))
        return error_set(error, KCACHE_ERROR_LIMIT, "It holds more kinds of GPU code than any compiler makes.");
    (*link)->count++;
    holding->units++;
    return true;
}

const struct code *holding_next_code(const struct holding *holding, const struct code *previous, size_t *count)
{
    const struct code *next = NULL;
    for (const struct shape *shape = holding->shapes; shape; shape = shape->next) {
        for (const struct code *code = shape->unit.codes; code < shape->unit.codes + shape->unit.count; code++) {
            int order = next ? code_compare(code, next) : -1;
            if (order > 0 || (previous && code_compare(code, previous) <= 0))
                continue;
            *count = (order == 0 ? *count : 0) + shape->count;
            next = code;
        }
    }
    return next;
}

static int least_driver_of(struct ruling ruling)
{
    return ruling.code ? compat_least_driver(ruling.code) : 0;
}

/* Of units that fail alike, the one that needs the newest driver gives the remedy for all; then the commonest. */
static bool is_worse(struct ruling a, size_t a_count, struct ruling b, size_t b_count)
{
    if (a.outcome != b.outcome)
        return a.outcome > b.outcome;
    if (least_driver_of(a) != least_driver_of(b))
        return least_driver_of(a) > least_driver_of(b);
    return a_count > b_count;
}

struct judgement holding_judge(const struct holding *holding, const struct target *target, struct jit_policy policy)
{
    struct judgement judgement = {0};
    size_t worst_count = 0;
    for (const struct shape *shape = holding->shapes; shape; shape = shape->next) {
        struct ruling ruling = unit_judge(&shape->unit, target, policy);
        judgement.failing += outcome_runs(ruling.outcome) ? 0 : shape->count;
        judgement.jit += ruling.outcome == OUTCOME_JIT ? shape->count : 0;
        if (least_driver_of(ruling) > judgement.least_driver)
            judgement.least_driver = least_driver_of(ruling);
        if (!worst_count || is_worse(ruling, shape->count, judgement.worst.ruling, worst_count)) {
            judgement.worst = (struct failure){&shape->unit, ruling, target, holding->maker};
            worst_count = shape->count;
        }
    }
    return judgement;
}

void holding_explain(const struct holding *holding, const struct judgement *judgement, struct error *error)
{
    size_t failing = judgement->failing;
    *error = (struct error){.code = KCACHE_ERROR_INCOMPATIBLE};
    if (failing < holding->units)
        error_append(error, "%zu of its %zu translation units (source files) will not load, so the kernels in %s fail. ",
                     failing, holding->units, failing == 1 ? "it" : "them");
    else if (failing > 1)
        error_append(error, "%zu of its %zu translation units (source files) will not load. ", failing, failing);
    explain_cause(&judgement->worst, holding->units == 1 ? "It" : failing == 1 ? "That one" : "One of them", error);
    explain_remedy(&judgement->worst, error);
}

void holding_free(struct holding *holding)
{
    arena_free(&holding->arena);
    holding->shapes = NULL;
    holding->units = 0;
}
