#include "daemon/user.h"

#include "common/tree.h"
#include "daemon/server.h"

static int compare_uids(const void *left, const void *right)
{
    uid_t a = *(const uid_t *)left, b = *(const uid_t *)right;
    return (a > b) - (a < b);
}

struct user *user_get(struct server *server, uid_t uid)
{
    struct users *users = &server->users;
    struct user **known = tfind(&uid, &users->by_uid, compare_uids);
    if (known)
        return *known;

    AUTO_FREE struct user *user = calloc(1, sizeof *user);
    if (!user)
        return NULL;
    user->uid = uid;
    if (!tsearch(user, &users->by_uid, compare_uids))
        return NULL;
    lane_init(&user->lane, &server->rota, server->settings->user_buffer);
    share_init(&user->share);
    SLIST_INSERT_HEAD(&users->all, user, link);
    return TAKE(user);
}

void users_free(struct users *users)
{
    tdestroy(users->by_uid, free);
    *users = (struct users){0};
}
