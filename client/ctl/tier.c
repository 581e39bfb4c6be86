#include "client/ctl/tier.h"

#include <inttypes.h>

json_t *tier_json(const Kcache__Tier *tier)
{
    if (!tier)
        return json_null();
    json_t *servers = json_array();
    for (size_t i = 0; i < tier->n_servers; i++) {
        const Kcache__TierServer *server = tier->servers[i];
        json_array_append_new(servers, json_pack("{s:o, s:o, s:o}", "url", output_json_text(server->url), "state",
                                                 output_json_text(server->state), "problem",
                                                 output_json_optional(server->problem)));
    }
    return json_pack("{s:o, s:o, s:b, s:I}", "servers", servers, "keys", output_json_texts(tier->keys, tier->n_keys),
                     "read_only", tier->read_only, "rejected", (json_int_t)tier->rejected);
}

void tier_print(const Kcache__Tier *tier)
{
    if (!tier)
        return;
    for (size_t i = 0; i < tier->n_servers; i++) {
        const Kcache__TierServer *server = tier->servers[i];
        output_printf(stdout, "Tier:      %s, %s%s\n", server->url, server->state,
                      tier->read_only ? ", read-only" : "");
        if (*server->problem)
            output_printf(stdout, "           %s\n", server->problem);
    }
    if (tier->rejected)
        printf("           Values that failed their check, and were ignored: %" PRIu64 "\n", tier->rejected);
    for (size_t i = 0; i < tier->n_keys; i++)
        output_printf(stdout, "%s%s", i == 0 ? "Key:       " : i == 1 ? ", and for reading " : ", ", tier->keys[i]);
    putchar('\n');
}
