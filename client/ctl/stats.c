/* kcachectl stats */
#include <inttypes.h>

#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "client/lib/admin.h"

static enum exit_status run(const struct arguments *arguments)
{
    Kcache__Empty nothing = KCACHE__EMPTY__INIT;
    CLEANUP(query_free) struct query query;
    struct error error;
    const Kcache__DaemonMessage *reply =
        admin_ask(&query, arguments_value(arguments, "socket"), CLIENT_MESSAGE(STATS, stats, &nothing),
                  KCACHE__DAEMON_MESSAGE__BODY_STATS, &error);
    if (!reply)
        return output_failure(arguments, &error);

    json_t *object = arguments->json ? json_object() : NULL;
    for (size_t i = 0; i < reply->stats->n_counters; i++) {
        const Kcache__Counter *counter = reply->stats->counters[i];
        if (arguments->json)
            json_object_set_new(object, counter->name, json_integer((json_int_t)counter->value));
        else
            output_printf(stdout, "%-16s %" PRIu64 "\n", counter->name, counter->value);
    }
    return arguments->json ? output_json(object, EXIT_YES) : EXIT_YES;
}

const struct command stats_command = {
    .name = "stats",
    .synopsis = "[OPTION...]",
    .summary = "Print the daemon's counters and the size of its store",
    .flags = (const struct flag[]){FLAG_SOCKET, {0}},
    .run = run,
};
