#include "client/lib/survey.h"

#include <errno.h>
#include <fcntl.h>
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

static bool is_absent(const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 && errno == ENOENT;
}

/* Notes the folder or, if it is absent, the outermost one around it that is too. NULL if there is no room. */
static const struct known_folder *learn(struct survey *survey, const char *path, size_t length)
{
    if (length == 0 || survey->count == SURVEY_FOLDERS)
        return NULL;
    char name[PATH_MAX];
    *(char *)mempcpy(name, path, length) = '\0';
    struct known_folder folder = {path, length, true, -1};
    if (survey->open_count < SURVEY_OPEN_FOLDERS) {
        folder.fd = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        folder.exists = folder.fd >= 0 || errno != ENOENT;
        survey->open_count += folder.fd >= 0;
    } else {
        folder.exists = !is_absent(name);
    }
    while (!folder.exists && (length = folder_length(path, length)) > 0 && !find(survey, path, length)) {
        name[length] = '\0';
        if (!is_absent(name))
            break;
        folder.length = length;
    }
    survey->folders[survey->count] = folder;
    return &survey->folders[survey->count++];
}

bool survey_stamp(struct survey *survey, const char *path, struct stamp *stamp)
{
    const size_t whole = strlen(path), length = folder_length(path, whole);
    const struct known_folder *folder =
        whole < PATH_MAX ? find(survey, path, length) ?: learn(survey, path, length) : NULL;
    if (folder && !folder->exists) {
        errno = ENOENT;
        return false;
    }
    struct stat status;
    if ((folder && folder->fd >= 0 ? fstatat(folder->fd, path + length + 1, &status, 0) : stat(path, &status)) != 0)
        return false;
    errno = EISDIR;
    if (S_ISREG(status.st_mode))
        *stamp = stamp_of(&status);
    return S_ISREG(status.st_mode);
}

void survey_free(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        close_descriptor(&survey->folders[i].fd);
}
