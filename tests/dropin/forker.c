/* Makes another thread fork just while the drop-in is going through the loader's list. The child then loads a library.
 */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef int visitor(struct dl_phdr_info *object, size_t size, void *context);

static pthread_t thread;
static sem_t forked;
static int is_started, status = -1;

static void *fork_and_load(void *unused)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        _exit(!dlopen("libresolv.so.2", RTLD_NOW));
    }
    sem_post(&forked);
    waitpid(child, &status, 0);
    return unused;
}

/* The wait runs out if the fork is held back, as it should be. */
static int linger(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)object, (void)size, (void)context;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    sem_init(&forked, 0, 0);
    is_started = pthread_create(&thread, NULL, fork_and_load, NULL) == 0;
    sem_timedwait(&forked, &limit);
    return 1;
}

int dl_iterate_phdr(visitor *callback, void *data)
{
    int (*next)(visitor *, void *) = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    Dl_info caller;
    if (!is_started && dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libkcache-dropin"))
        next(linger, NULL);
    return next(callback, data);
}

__attribute__((destructor)) static void report(void)
{
    if (is_started && pthread_join(thread, NULL) == 0)
        printf("child: %d\n", status);
}
