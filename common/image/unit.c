#include "common/image/unit.h"

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[] = {
        [OUTCOME_MACHINE_CODE] = "machine-code",     [OUTCOME_JIT] = "ptx-jit",
        [OUTCOME_JIT_DISABLED] = "jit-disabled",     [OUTCOME_JIT_FORCED] = "jit-forced",
        [OUTCOME_DRIVER_TOO_OLD] = "driver-too-old", [OUTCOME_NEEDS_LINK] = "needs-link",
        [OUTCOME_WRONG_GPU] = "wrong-gpu",
    };
    return names[outcome];
}

static bool is_switched_on(const char *variable)
{
    const char *value = getenv(variable);
    return value && streq(value, "1");
}

struct jit_policy jit_policy_of_environment(void)
{
    return (struct jit_policy){is_switched_on("CUDA_FORCE_PTX_JIT"), is_switched_on("CUDA_DISABLE_PTX_JIT")};
}

/* The higher, the closer to any GPU that the code fits. */
static int closeness(struct arch arch)
{
    return arch.sm * 3 + (arch.suffix == 'a' ? 2 : arch.suffix == 'f');
}

/* The driver goes by the GPU alone. Whether it can read what it picked, it finds out afterwards. */
static const struct code *pick(const struct unit *unit, kcache_kind kind, int sm)
{
    const struct code *best = NULL;
    for (const struct code *code = unit->codes; code < unit->codes + unit->count; code++)
        if (code->kind == kind && compat_fits_gpu(code, sm) && (!best || closeness(code->arch) > closeness(best->arch)))
            best = code;
    return best;
}

static struct ruling rule_on(const struct code *code, const struct target *target, enum outcome if_it_loads)
{
    return (struct ruling){compat_judge(code, target) == VERDICT_LOADS ? if_it_loads : OUTCOME_DRIVER_TOO_OLD, code};
}

static struct ruling judge_code(const struct unit *unit, const struct target *target, struct jit_policy policy)
{
    const struct code *cubin = pick(unit, KCACHE_KIND_CUBIN, target->gpu.sm);
    const struct code *ptx = pick(unit, KCACHE_KIND_PTX, target->gpu.sm);
    if (cubin && !(policy.forced && unit->is_fatbin))
        return rule_on(cubin, target, OUTCOME_MACHINE_CODE);

    struct ruling ruling = {OUTCOME_WRONG_GPU, NULL};
    if (ptx)
        ruling = rule_on(ptx, target, policy.disabled ? OUTCOME_JIT_DISABLED : OUTCOME_JIT);
    if (cubin && !outcome_runs(ruling.outcome))
        return rule_on(cubin, target, OUTCOME_JIT_FORCED);

    const struct code *ltoir = ptx ? NULL : pick(unit, KCACHE_KIND_LTOIR, target->gpu.sm);
    return ltoir ? (struct ruling){OUTCOME_NEEDS_LINK, ltoir} : ruling;
}

struct ruling unit_judge(const struct unit *unit, const struct target *target, struct jit_policy policy)
{
    struct ruling ruling = judge_code(unit, target, policy);
    if (unit->is_unlinked && ruling.outcome < OUTCOME_NEEDS_LINK)
        ruling.outcome = OUTCOME_NEEDS_LINK;
    return ruling;
}

int code_compare(const struct code *a, const struct code *b)
{
    const int differences[] = {
        (int)a->kind - (int)b->kind,
        closeness(a->arch) - closeness(b->arch),
        a->toolkit - b->toolkit,
        a->ptx - b->ptx,
        (int)a->compression - (int)b->compression,
    };
    for (size_t i = 0; i < ARRAY_SIZE(differences); i++)
        if (differences[i])
            return differences[i];
    return 0;
}
