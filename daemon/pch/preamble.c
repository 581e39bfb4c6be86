#include "daemon/pch/preamble.h"

#define BLANKS " \t\r"
#define MOST_BYTES (64 * KIB)

static bool holds(const char *start, const char *end, const char *text)
{
    return memmem(start, (size_t)(end - start), text, strlen(text)) != NULL;
}

/* Where the line ends, with those that a backslash joins to it. */
static const char *end_of_line(const char *start)
{
    for (const char *end = strchrnul(start, '\n');; end = strchrnul(end + 1, '\n')) {
        const char *last = end;
        while (last > start && strchr(BLANKS, last[-1]))
            last--;
        if (!*end || last == start || last[-1] != '\\')
            return end;
    }
}

/* NULL if no comment or blank starts here. */
static const char *skip_space(const char *text)
{
    if (skip_prefix(text, "//"))
        return end_of_line(text);
    const char *close = skip_prefix(text, "/*") ? strstr(text + 2, "*/") : NULL;
    if (close)
        return close + 2;
    size_t length = strspn(text, BLANKS "\n");
    return length ? text + length : NULL;
}

/* NULL if no directive that is taken starts here. One with a comment or raw string might go on beyond its line. */
static const char *skip_directive(const char *text, bool *is_include)
{
    if (*text != '#')
        return NULL;
    const char *end = end_of_line(text), *word = text + 1 + strspn(text + 1, BLANKS);
    const char *rest = skip_prefix(word, "include");
    rest = rest ? rest + strspn(rest, BLANKS) : NULL;
    *is_include = rest && (*rest == '<' || *rest == '"');
    if (!*is_include && !skip_prefix(word, "define") && !skip_prefix(word, "undef"))
        return NULL;
    return holds(text, end, "/*") || holds(text, end, "R\"") || holds(text, end, "??") ? NULL : end;
}

bool preamble_extract(const char *source, struct buf *preamble)
{
    const size_t start = preamble->size;
    size_t kept = start;
    for (const char *next = source, *end; (size_t)(next - source) < MOST_BYTES; next = end) {
        bool is_include;
        if ((end = skip_space(next))) {
            for (; next < end && (next = memchr(next, '\n', (size_t)(end - next))); next++)
                buf_puts(preamble, "\n");
        } else if ((end = skip_directive(next, &is_include))) {
            buf_append(preamble, next, (size_t)(end - next));
            kept = is_include ? preamble->size : kept;
        } else {
            break;
        }
    }
    buf_truncate(preamble, kept);
    if (kept > start)
        buf_puts(preamble, "\n");
    return kept > start && !preamble->failed;
}
