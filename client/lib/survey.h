/*
 * Takes the stamps of the paths in one proof. Most are absent, since every header is looked for in every include
 * folder, and most of those lie under a few folders that are absent too. One stat() of such a folder answers for all of
 * them.
 */
#pragma once

#include "common/file.h"

#define SURVEY_FOLDERS 128

/* Zero is new. It points into the paths that it was given. */
struct survey {
    size_t count;
    struct known_folder {
        const char *path;
        size_t length;
        bool exists;
    } folders[SURVEY_FOLDERS];
};

/* False, with errno set, unless it is a regular file. */
bool survey_stamp(struct survey *survey, const char *path, struct stamp *stamp);
