/* A child process that runs a tool for this one, and dies with it. */
#pragma once

#include "common/util/buf.h"

#include <sys/types.h>

/* As fork(). */
pid_t child_fork(void);

/*
 * Between these two, a signal that asks the process to end ends its child instead, and the process gets it at the
 * second. So it can remove the child's files first.
 */
void child_defer_signals(void);
void child_resume_signals(void);

/* The status that wait() gives. -1 if there is none, or if `child` is -1. */
int child_wait(pid_t child);

struct child_program {
    const char *path;
    const char *const *words; /* These two end with NULL. */
    const char *const *environment;
    const char *directory;   /* NULL for the working directory. */
    void (*meanwhile)(void); /* What this process does while the program runs. May be NULL. */
};

/* Runs it to its end, and appends what it printed on each stream. Returns as child_wait() does. */
int child_run(const struct child_program *program, struct buf *printed, struct buf *log);

/*
 * Runs a command, whose words end with NULL, in this environment. If it succeeds, this process prints what it printed.
 * `is_silent` may be NULL.
 */
bool child_try(const char *const *words, void (*meanwhile)(void), bool *is_silent);
