#include "client/lib/survey.h"

#include <errno.h>
#include <limits.h>

/* What is known of the folder that is the first `length` bytes of `path`. */
static const struct known_folder *find(const struct survey *survey, const char *path, size_t length)
{
    for (const struct known_folder *folder = survey->folders + survey->count; folder-- > survey->folders;) {
        bool fits = folder->exists ? folder->length == length : folder->length <= length && path[folder->length] == '/';
        if (fits && path[folder->length - 1] == folder->path[folder->length - 1] &&
            memcmp(folder->path, path, folder->length) == 0)
            return folder;
    }
    return NULL;
}

static size_t folder_length(const char *path, size_t length)
{
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) : 0;
}

/* Notes the outermost folder of an absent path that is absent too, and the one that holds that. */
static void climb(struct survey *survey, const char *path, size_t length)
{
    char folder[PATH_MAX];
    struct stat status;
    size_t absent = 0;
    if (length >= sizeof folder || survey->count + 2 > SURVEY_FOLDERS)
        return;
    memcpy(folder, path, length);
    for (; length > 0 && !find(survey, path, length); length = folder_length(path, length)) {
        folder[length] = '\0';
        if (stat(folder, &status) == 0 || errno != ENOENT) {
            survey->folders[survey->count++] = (struct known_folder){path, length, true};
            break;
        }
        absent = length;
    }
    if (absent)
        survey->folders[survey->count++] = (struct known_folder){path, absent, false};
}

bool survey_stamp(struct survey *survey, const char *path, struct stamp *stamp)
{
    size_t length = folder_length(path, strlen(path));
    const struct known_folder *folder = find(survey, path, length);
    struct stat status;
    if (folder && !folder->exists) {
        errno = ENOENT;
    } else if (stat(path, &status) == 0) {
        errno = EISDIR;
        if (S_ISREG(status.st_mode))
            *stamp = stamp_of(&status);
        return S_ISREG(status.st_mode);
    } else if (errno == ENOENT && !folder) {
        climb(survey, path, length);
        errno = ENOENT;
    }
    return false;
}
