/* The messages that ask about the daemon and change nothing. */
#pragma once

#include "daemon/session.h"

void query_plan(struct session *session, struct frame *frame);
void query_status(struct session *session, struct frame *frame);
void query_stats(struct session *session, struct frame *frame);
void query_toolkits(struct session *session, struct frame *frame);
