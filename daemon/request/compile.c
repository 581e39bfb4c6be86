#include "daemon/request/compile.h"

#include "common/limits.h"
#include "daemon/request/flight.h"
#include "daemon/request/landing.h"
#include "daemon/request/proof.h"
#include "daemon/server.h"

#define NS_PER_MS 1000000

static uint64_t ran_ns(const struct compile *compile, uint64_t now)
{
    bool counts = compile->phase == PHASE_RUNNING || compile->phase == PHASE_READING_TOOLKIT;
    return compile->ran_ns + (counts ? now - compile->phase_start_ns : 0);
}

static uint64_t waited_ns(const struct compile *compile, uint64_t now)
{
    return compile->waited_ns + (compile->phase == PHASE_ASKING_CLIENT ? now - compile->phase_start_ns : 0);
}

uint64_t compile_ran_ms(const struct compile *compile)
{
    return ran_ns(compile, uv_hrtime()) / NS_PER_MS;
}

uint64_t compile_waited_ms(const struct compile *compile)
{
    return waited_ns(compile, uv_hrtime()) / NS_PER_MS;
}

static void enter_phase(struct compile *compile, enum compile_phase phase)
{
    uint64_t now = uv_hrtime();
    compile->ran_ns = ran_ns(compile, now);
    compile->waited_ns = waited_ns(compile, now);
    compile->phase = phase;
    compile->phase_start_ns = now;
}

static bool check_header_limits(const struct compile *compile, size_t more_bytes, struct error *error)
{
    const struct request *request = compile->request;
    const Kcache__Compile *message = request_message(request);
    uint64_t in_memory = request->frame.payload_size - message->source_size - message->n_header_names - 1;
    return limits_check(&(struct request_size){.headers = message->n_header_names + compile->evidence.file_count,
                                               .header_bytes = in_memory + compile->header_bytes + more_bytes},
                        error);
}

/* Records the lookup, and gives the worker its answer. */
static void deliver(struct compile *compile)
{
    Kcache__Header header = KCACHE__HEADER__INIT;
    header.file = evidence_add(&compile->evidence, &compile->sighting);
    header.mtime = compile->evidence.real_times ? compile->sighting.mtime : 0;
    buf_append(&compile->paths, buf_text(&compile->path), compile->path.size + 1);
    struct slice content = slice_of(header.file ? compile->content : NULL);
    compile->header_bytes += content.size;
    enter_phase(compile, PHASE_RUNNING);

    struct error *error = &compile->error;
    bool sent = (!(compile->paths.failed || compile->evidence.bytes.failed) || error_no_memory(error)) &&
                check_header_limits(compile, 0, error) &&
                worker_send(compile->worker, &TO_WORKER(HEADER, header, &header), content, error);
    blob_unref(TAKE(compile->content));
    if (!sent)
        request_fail(compile->request, error);
}

/* In the thread pool. */
static void read_toolkit(uv_work_t *work)
{
    struct compile *compile = CONTAINER_OF(work, struct compile, work);
    const struct request *request = compile->request;
    const struct index_query query = {compile->place.root->real, compile->place.rest, &compile->sighting};
    compile->error.code = KCACHE_OK;
    index_read(request->toolkit->index, &query, request->user->uid, &compile->content, &compile->error);
}

static void on_toolkit_read(uv_work_t *work, int status)
{
    (void)status;
    struct compile *compile = CONTAINER_OF(work, struct compile, work);
    struct request *request = compile->request;
    if (request->state != REQUEST_FINISHED && compile->error.code)
        request_fail(request, &compile->error);
    else if (request->state != REQUEST_FINISHED)
        deliver(compile);
    request_unref(request);
}

static bool look_up(struct compile *compile, const char *path, struct error *error)
{
    struct request *request = compile->request;
    if (++compile->lookups > LIMIT_LOOKUPS || compile->paths.size + strlen(path) >= LIMIT_LOOKUP_BYTES) {
        error_set(error, KCACHE_ERROR_LIMIT, "The compile looks for more than %d files, or %zu MiB of paths.",
                  LIMIT_LOOKUPS, LIMIT_LOOKUP_BYTES / MIB);
        return error_remedy(error, "Give fewer include folders.");
    }
    buf_truncate(&compile->path, 0);
    buf_puts(&compile->path, path);
    if (compile->path.failed)
        return error_no_memory(error);
    compile->place = roots_locate(&request->recipe.roots, buf_text(&compile->path));
    compile->is_private |= compile->place.outside;
    if (place_is_toolkits(&compile->place)) {
        enter_phase(compile, PHASE_READING_TOOLKIT);
        request_ref(request);
        uv_queue_work(&request->server->loop, &compile->work, read_toolkit, on_toolkit_read);
        return true;
    }

    AUTO_BUF real = {0};
    place_real_path(&compile->place, &real);
    Kcache__ReadFile question = KCACHE__READ_FILE__INIT;
    question.path = wire_text(real.data);
    enter_phase(compile, PHASE_ASKING_CLIENT);
    return real.failed ? error_no_memory(error)
                       : call_ask(&request->call, &DAEMON_MESSAGE(READ_FILE, read_file, &question), error);
}

bool compile_admit_file(const struct request *request, const struct frame *frame, struct error *error)
{
    const struct compile *compile = request->compile;
    if (!compile || compile->phase != PHASE_ASKING_CLIENT || !check_header_limits(compile, frame->payload_size, error))
        return false;
    return lane_has_room(&request->user->lane, frame->payload_size) ||
           error_set(error, KCACHE_ERROR_UNAVAILABLE, "This user's requests hold all the memory that they may.");
}

void compile_receive_file(struct request *request, struct frame *frame)
{
    struct compile *compile = request->compile;
    const Kcache__File *file = client_message(frame)->file;
    compile->sighting = (struct sighting){0};
    if (file->found)
        compile->sighting =
            (struct sighting){SOURCE_CLIENT, file->device, file->inode, frame->payload_digest, file->mtime};
    compile->content = TAKE(frame->payload);
    if (request->ticket.state == TICKET_RUNNING) {
        deliver(compile);
        return;
    }
    enter_phase(compile, PHASE_AWAITING_SLOT);
    scheduler_enqueue(&request->server->scheduler, &request->ticket);
}

void compile_resume(struct request *request)
{
    request->compile->waited_before_slot_ms = compile_waited_ms(request->compile);
    deliver(request->compile);
}

void compile_lose_client(struct request *request)
{
    if (request->compile->phase == PHASE_ASKING_CLIENT || !flight_needs(request))
        request_finish(request);
}

static void on_worker_ready(void *owner, const Kcache__Ready *ready)
{
    struct compile *compile = owner;
    if (!*ready->problem)
        return;
    struct error error;
    error_set(&error, KCACHE_ERROR_UNAVAILABLE, "The daemon can no longer load its toolkit. %s", ready->problem);
    error_remedy(&error, "Try again.");
    if (ready->may_pass)
        toolkit_suspect(compile->request->toolkit);
    request_fail(compile->request, &error);
}

static void on_worker_gone(void *owner, const struct error *error)
{
    landing_fail(((struct compile *)owner)->request, error);
}

static void on_worker_message(void *owner, struct frame *frame)
{
    struct compile *compile = owner;
    const Kcache__FromWorker *message = frame->message;
    struct error error;
    bool in_turn = compile->phase == PHASE_RUNNING;
    if (in_turn && message->body_case == KCACHE__FROM_WORKER__BODY_OUTCOME) {
        landing_succeed(compile->request, frame);
        return;
    }
    if (in_turn && message->body_case == KCACHE__FROM_WORKER__BODY_LOOKUP) {
        if (look_up(compile, message->lookup->path, &error))
            return;
    } else if (!in_turn || message->body_case != KCACHE__FROM_WORKER__BODY_ABORT) {
        error_set(&error, KCACHE_ERROR_CRASH, "The compiler's answer is out of turn.");
    } else if (message->abort->out_of_memory) {
        worker_blame_memory(compile->worker, &error);
    } else {
        error_set(&error, KCACHE_ERROR_CRASH, "The compiler gave up. %s", message->abort->message);
    }
    landing_fail(compile->request, &error);
}

static bool send_job(const struct request *request, struct error *error)
{
    const struct recipe *recipe = &request->recipe;
    const struct program *program = &recipe->program;
    const Kcache__Compile *message = request_message(request);
    Kcache__Job job = KCACHE__JOB__INIT;
    job.name = wire_text(program->name);
    job.working_folder = wire_text(recipe->working_folder);
    job.n_options = program->options.count;
    job.options = wire_texts(&program->options);
    job.n_header_names = program->header_names.count;
    job.header_names = wire_texts(&program->header_names);
    job.n_header_sizes = message->n_header_sizes;
    job.header_sizes = message->header_sizes;
    job.n_name_expressions = program->name_expressions.count;
    job.name_expressions = wire_texts(&program->name_expressions);
    job.source_size = message->source_size;
    job.forgive_bom = !recipe->exact;
    job.real_times = recipe->real_times;
    return worker_send(request->compile->worker, &TO_WORKER(JOB, job, &job), slice_of(request->frame.payload), error);
}

struct compile *compile_new(struct request *request)
{
    struct compile *compile = malloc(sizeof *compile);
    if (compile)
        *compile = (struct compile){.request = request,
                                    .joinable = true,
                                    .phase_start_ns = uv_hrtime(),
                                    .evidence = {.real_times = request->recipe.real_times}};
    return compile;
}

void compile_start(struct request *request)
{
    static const struct worker_events events = {on_worker_ready, on_worker_message, on_worker_gone};
    struct compile *compile = request->compile;
    request->state = REQUEST_COMPILING;
    compile->worker = pool_take(request->toolkit, &compile->error);
    if (compile->worker) {
        compile->worker->events = &events;
        compile->worker->owner = compile;
        watch_add(&request->server->watch, compile);
    }
    if (!compile->worker || !send_job(request, &compile->error)) {
        request_fail(request, &compile->error);
        return;
    }
    request_count(request, COUNTER_COMPILES, 1);
    pool_refill(request->toolkit);
}

void compile_stop(struct request *request)
{
    struct compile *compile = request->compile;
    if (!compile || !compile->worker)
        return;
    request_count(request, COUNTER_COMPILE_MS, compile_ran_ms(compile));
    watch_remove(&request->server->watch, compile);
    worker_close(TAKE(compile->worker));
}

void compile_free(struct compile *compile)
{
    if (!compile)
        return;
    buf_free(&compile->paths);
    buf_free(&compile->path);
    evidence_free(&compile->evidence);
    blob_unref(compile->content);
    free(compile);
}
