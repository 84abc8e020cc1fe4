/* The one way in from Python. It checks every array against the program's ports before any is used.
 *
 * Gathering arrays in Python and handing them over one by one would cost several times a small call's
 * computation, so this takes the caller's dicts and makes the results. To an array it only says yes or
 * no: converting it, or saying what is wrong with it, is left to Python. */
#include <stdlib.h>

#include "delays.h"
#include "group.h"
#include "python_abi.h"

extern const struct program outputs_program, loss_program;
static const struct program *const programs[] = {&outputs_program, &loss_program};

/* The items of the tuple that links a program to Python; see _program.py. */
enum link {
    NUMBER, NAMES, DTYPE, NDARRAY, EMPTY, THREAD_COUNT, WORKER_CORES, SAVED_BYTES,
    TAPES, SCRATCH, NEW_BLOCK, NEW_WEIGHTS, IN_INT8, MAIN_THREAD,
};
enum argument { MODE, BATCH, STEPS, THREADS, GIVEN, LENGTHS, TAPE, BUDGET, TURN, ARGUMENTS };

/* Where each role's dict is, among the five that are given or the five that are made. */
enum { DICTS = 5, MADE_TAPE = DICTS, MADE_RECOMPUTES, RESULTS };
static const int dict_of[] = {
    [PARAM] = 0,  [INPUT] = 1,       [STATE] = 2,          [COTANGENT] = 3,      [STATE_COTANGENT] = 4,
    [OUTPUT] = 0, [FINAL_STATE] = 1, [PARAM_GRADIENT] = 2, [STATE_GRADIENT] = 3, [INPUT_GRADIENT] = 4,
};

enum outcome { FAILED, REFUSED, FINE }; /* FAILED comes with a Python exception */

struct call {
    struct job job;
    PyObject *link;
    int64_t batch, steps; /* -1 if arrays have no such axis, which then counts as 1 */
    void **arrays;
    int64_t *lengths;
    Py_buffer *views;
    int64_t view_count;
    PyObject *results[RESULTS], *scratch, *cores;
    PyThreadState *thread; /* while the GIL is released */
    uint64_t main_thread;
};

/* ---- Arrays ---- */

enum { MOST_AXES = 2 + MOST_PORT_RANK }; /* with the batch and the steps */

static const Py_buffer *borrow(struct call *call, PyObject *object, int flags) {
    Py_buffer *view = &call->views[call->view_count];
    if (!object || PyObject_GetBuffer(object, view, flags) < 0) return NULL;
    call->view_count++;
    return view;
}

static int shape_of(const struct call *call, const struct port *port, int64_t *shape) {
    int rank = 0;
    if (port->axes >= 1 && call->batch >= 0) shape[rank++] = call->batch;
    if (port->axes == 2 && call->steps >= 0) shape[rank++] = call->steps;
    for (int axis = 0; axis < port->rank; axis++) shape[rank++] = port->shape[axis];
    return rank;
}

/* The object's memory, if it is just what the port takes. A subclass of arrays may hold more, such as a mask. */
static const Py_buffer *borrow_fitting(struct call *call, PyObject *object, const struct port *port) {
    PyTypeObject *plain = (PyTypeObject *)PyTuple_GetItem(call->link, NDARRAY);
    if (object && object->ob_type != plain && PyType_IsSubtype(object->ob_type, plain)) return NULL;
    const Py_buffer *view = borrow(call, object, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
    if (!view) PyErr_Clear();
    if (!view || !view->format || view->format[0] == 0 || view->format[1] != 0) return NULL;
    const char type = view->format[0];
    const bool integers = view->itemsize == 8 && (type == 'l' || type == 'q');
    bool fits = holds_integers(port) ? integers : type == VEC_BY_PRECISION('f', 'd');
    int64_t shape[MOST_AXES];
    fits = fits && view->ndim == shape_of(call, port, shape);
    for (int axis = 0; fits && axis < view->ndim; axis++) fits = view->shape[axis] == shape[axis];
    return fits && (view->len == 0 || (uintptr_t)view->buf % (uintptr_t)view->itemsize == 0) ? view : NULL;
}

static bool all_within(const int64_t *values, int64_t count, int64_t first, int64_t end) {
    bool within = true;
    for (int64_t index = 0; index < count; index++)
        within &= (uint64_t)values[index] - (uint64_t)first < (uint64_t)(end - first);
    return within;
}

static bool labels_in_range(const struct call *call, const struct port *port, const int64_t *labels) {
    const int64_t longest = llabs(call->steps), steps = port->axes == 2 ? longest : 1;
    for (int64_t row = 0; row < llabs(call->batch); row++) {
        const int64_t length = call->job.lengths ? call->job.lengths[row] : longest;
        const int64_t count = length < steps ? length : steps;
        if (!all_within(labels + row * steps, count, port->has_gaps ? -1 : 0, port->classes)) return false;
    }
    return true;
}

static bool is_history(const struct call *call, enum role role) {
    return call->job.streams && (role == STATE || role == FINAL_STATE);
}

static const Py_buffer *borrow_history(struct call *call, PyObject *object, const struct port *port) {
    const int64_t size = ((int64_t)sizeof(struct history) + 2 * port_bytes(port)) / (int64_t)sizeof(real);
    return borrow_fitting(call, object, &(struct port){.role = STATE, .rank = 1, .shape = {size}});
}

static bool is_made(const struct call *call, enum role role) {
    return role >= OUTPUT && role != COTANGENT && role != STATE_COTANGENT && !is_history(call, role);
}

static bool is_used(const struct job *job, enum role role) {
    switch (role) {
    case PARAM: return prepares(job->mode);
    case INPUT: return runs_forward(job->mode) || job->division.segment;
    case STATE: return runs_forward(job->mode) || job->mode == PREPARE;
    case OUTPUT:
    case FINAL_STATE: return runs_forward(job->mode);
    case INPUT_GRADIENT: return job->mode == PULL_INPUTS;
    default: return runs_backward(job->mode);
    }
}

/* Parameters and inputs must be there. Only the inputs may have entries that the program does not know. */
static bool borrow_given(struct call *call, PyObject *given) {
    const struct job *job = &call->job;
    PyObject *names = PyTuple_GetItem(call->link, NAMES), *dicts[DICTS];
    Py_ssize_t unknown[DICTS];
    for (int index = 0; index < DICTS; index++) {
        dicts[index] = PyTuple_GetItem(given, index);
        if (dicts[index] != Py_None && dicts[index]->ob_type != &PyDict_Type) return false;
        unknown[index] = dicts[index] == Py_None ? 0 : PyDict_Size(dicts[index]);
    }
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if (is_made(call, port->role) || !is_used(job, port->role)) continue;
        PyObject *dict = dicts[dict_of[port->role == FINAL_STATE ? STATE : port->role]];
        PyObject *object = dict == Py_None ? NULL : PyDict_GetItem(dict, PyTuple_GetItem(names, index));
        if (port->role != FINAL_STATE) unknown[dict_of[port->role]] -= object != NULL;
        if ((!object || object == Py_None) && port->role > INPUT) continue;
        const Py_buffer *view = (is_history(call, port->role) ? borrow_history : borrow_fitting)(call, object, port);
        if (!view || (holds_integers(port) && runs_forward(job->mode) && !labels_in_range(call, port, view->buf)))
            return false;
        call->arrays[index] = view->buf;
    }
    unknown[dict_of[INPUT]] = 0;
    for (int index = 0; index < DICTS; index++) {
        if (unknown[index]) return false;
    }
    return true;
}

static PyObject *new_array(const struct call *call, const struct port *port) {
    int64_t shape[MOST_AXES];
    const int rank = shape_of(call, port, shape);
    PyObject *sizes = PyTuple_New(rank);
    for (int axis = 0; sizes && axis < rank; axis++) PyTuple_SetItem(sizes, axis, PyLong_FromLongLong(shape[axis]));
    PyObject *empty = PyTuple_GetItem(call->link, EMPTY), *dtype = PyTuple_GetItem(call->link, DTYPE);
    PyObject *array = PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(empty, sizes, dtype, NULL);
    Py_DecRef(sizes);
    return array;
}

static bool make_results(struct call *call) {
    const struct job *job = &call->job;
    for (int index = 0; index < DICTS; index++) {
        const bool used = index < dict_of[PARAM_GRADIENT] ? runs_forward(job->mode) : runs_backward(job->mode);
        if (!(call->results[index] = used ? PyDict_New() : Py_NewRef(Py_None))) return false;
    }
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        if (!is_made(call, port->role) || !is_used(job, port->role)) continue;
        PyObject *array = new_array(call, port), *name = PyTuple_GetItem(PyTuple_GetItem(call->link, NAMES), index);
        const Py_buffer *view = borrow(call, array, PyBUF_WRITABLE);
        Py_DecRef(array); /* the view holds it */
        if (!view || PyDict_SetItem(call->results[dict_of[port->role]], name, array) < 0) return false;
        call->arrays[index] = view->buf;
    }
    return true;
}

/* ---- Threads and memory ---- */

static int64_t ask_number(const struct call *call, enum link function, PyObject *argument) {
    PyObject *answer = PyObject_CallFunctionObjArgs(PyTuple_GetItem(call->link, function), argument, NULL);
    const int64_t number = answer ? PyLong_AsLongLong(answer) : -1;
    Py_DecRef(answer);
    return number;
}

/* Python knows the settings, and is asked only if they can matter. */
static int64_t thread_count(const struct call *call, PyObject *threads) {
    const bool matters = is_worth_threads(&call->job, llabs(call->batch), llabs(call->steps));
    const bool is_whole = threads != Py_None && PyType_IsSubtype(threads->ob_type, &PyLong_Type);
    int overflow;
    if (!matters && is_whole && PyLong_AsLongAndOverflow(threads, &overflow) > 0) return 1;
    if (threads == Py_None && !matters && !is_set("RNNGEN_THREADS")) return 1;
    return ask_number(call, THREAD_COUNT, threads);
}

/* A count of threads may say whose to use, in an attribute that holds the bytes of a struct openmp. */
static void borrow_threads(struct job *job, PyObject *threads) {
    if (job->threads < 2 || threads == Py_None || threads->ob_type == &PyLong_Type) return;
    PyObject *lent = PyObject_GetAttrString(threads, "openmp");
    struct openmp *openmp = &job->crew.lent;
    if (lent && PyBytes_Size(lent) == sizeof *openmp) memcpy(openmp, PyBytes_AsString(lent), sizeof *openmp);
    Py_DecRef(lent);
    PyErr_Clear();
}

static bool find_cores(struct call *call) {
    struct crew *crew = &call->job.crew;
    if (call->job.threads < 2 || crew->lent.parallel) return true;
    if (!(call->cores = PyObject_CallNoArgs(PyTuple_GetItem(call->link, WORKER_CORES)))) return false;
    if (PyBytes_Size(call->cores) >= CORE_BYTES) crew->cores = (unsigned char *)PyBytes_AsString(call->cores);
    return true;
}

static int64_t saved_bytes(const struct call *call, PyObject *budget) {
    if (budget != Py_None) return PyLong_AsLongLong(budget);
    return is_set("RNNGEN_SAVED_BYTES") ? ask_number(call, SAVED_BYTES, NULL) : DEFAULT_SAVED_BYTES;
}

/* A block of the pool is free when only the pool refers to it. A tape may be held for long, so it is a close fit. */
static PyObject *take_block(const struct call *call, enum link kind, int64_t size) {
    PyObject *pool = PyTuple_GetItem(call->link, kind);
    size += 64;
    for (Py_ssize_t index = PyList_Size(pool); index-- > 0;) {
        PyObject *block = PyList_GetItem(pool, index);
        const int64_t room = block->ob_refcnt == 1 ? PyObject_Size(block) : 0;
        if (room >= size && (kind == SCRATCH || room <= 2 * size)) return Py_NewRef(block);
    }
    return PyObject_CallFunction(PyTuple_GetItem(call->link, NEW_BLOCK), "OL", pool, (long long)size);
}

static PyObject *take_tape(const struct call *call, PyObject *given) {
    const struct job *job = &call->job;
    if (job->mode == RECORD) return take_block(call, TAPES, job->tape_size);
    if (job->mode != PREPARE) return Py_NewRef(given);
    return PyObject_CallFunction(PyTuple_GetItem(call->link, NEW_WEIGHTS), "L", (long long)job->tape_size + 64);
}

/* The block's first whole cache line, which `size` bytes must follow. */
static char *start_of(struct call *call, PyObject *block, int64_t size) {
    const Py_buffer *view = borrow(call, block, PyBUF_WRITABLE);
    if (view && view->len >= size + 64) return (char *)view->buf + -(uintptr_t)view->buf % 64;
    if (view) PyErr_SetString(PyExc_ValueError, "a block of working memory is too small");
    return NULL;
}

/* ---- Signals ---- */

/* Runs Python's signal handlers, and says whether one raised. Other threads have none, and leave the GIL alone. */
static bool handle_signals(void *context) {
    struct call *call = context;
    if (!is_main_thread(call->main_thread)) return false;
    PyEval_RestoreThread(call->thread);
    const bool raised = PyErr_CheckSignals() < 0;
    call->thread = PyEval_SaveThread();
    return raised;
}

/* ---- The call ---- */

static enum outcome attempt(struct call *call, PyObject *const *args) {
    struct job *job = &call->job;
    const int64_t batch = llabs(call->batch), steps = llabs(call->steps), threads = thread_count(call, args[THREADS]);
    if (threads < 0) return FAILED;
    job->crew.gives_way = args[THREADS] == Py_None;
    job->crew.interrupted = handle_signals;
    job->crew.caller = call;
    if (args[LENGTHS] != Py_None) {
        const struct port like_labels = {.role = INPUT, .axes = 1, .classes = 1};
        const Py_buffer *lengths = borrow_fitting(call, args[LENGTHS], &like_labels);
        if (!lengths) return REFUSED;
        /* A copy, since memory is sized by them and another thread could change the array. */
        if (!(job->lengths = call->lengths = PyMem_Malloc((size_t)lengths->len))) return PyErr_NoMemory(), FAILED;
        memcpy(call->lengths, lengths->buf, (size_t)lengths->len);
        if (!all_within(job->lengths, batch, 0, steps + 1)) return REFUSED;
    }
    const bool pulls = job->mode == PULL || job->mode == PULL_INPUTS;
    if (pulls) {
        const char *head = start_of(call, args[TAPE], sizeof job->division);
        if (!head) return FAILED;
        memcpy(&job->division, head, sizeof job->division);
        if (job->division.batch != batch || job->division.steps != steps) return REFUSED;
    }
    if (!borrow_given(call, args[GIVEN])) return REFUSED;
    if (!make_results(call)) return FAILED;
    if (!pulls) {
        const int64_t budget = wants_gradients(job->mode) ? saved_bytes(call, args[BUDGET]) : 0;
        if (budget < 0) return FAILED;
        divide_batch(job, batch, steps, threads, budget);
    }
    measure_job(job, threads);
    borrow_threads(job, args[THREADS]);
    if (!find_cores(call)) return FAILED;

    call->results[MADE_RECOMPUTES] = PyBool_FromLong(job->division.segment > 0);
    call->results[MADE_TAPE] = take_tape(call, args[TAPE]);
    char *tape = NULL, *scratch = NULL;
    if (has_tape(job->mode) && !(tape = start_of(call, call->results[MADE_TAPE], job->tape_size))) return FAILED;
    call->scratch = take_block(call, SCRATCH, job->scratch_size);
    if (!(scratch = start_of(call, call->scratch, job->scratch_size))) return FAILED;
    place_job(job, tape, scratch);
    call->thread = PyEval_SaveThread(); /* releases the GIL */
    const bool finished = run_job(job);
    PyEval_RestoreThread(call->thread);
    return finished ? FINE : FAILED;
}

static PyObject *run(PyObject *link, PyObject *const *args, Py_ssize_t count) {
    if (count < TURN || count > ARGUMENTS || PyTuple_Size(args[GIVEN]) != DICTS)
        return PyErr_SetString(PyExc_TypeError, "wrong arguments"), NULL;
    struct call call = {.link = link, .batch = PyLong_AsLongLong(args[BATCH]), .steps = PyLong_AsLongLong(args[STEPS])};
    call.job.streams = count > TURN && args[TURN] != Py_None;
    call.job.turn = call.job.streams && PyObject_IsTrue(args[TURN]);
    call.job.mode = (enum mode)PyLong_AsLong(args[MODE]);
    call.job.program = programs[PyLong_AsLong(PyTuple_GetItem(link, NUMBER))];
    call.job.int8 = PyTuple_GetItem(link, IN_INT8) == Py_True;
    call.main_thread = (uint64_t)PyLong_AsLongLong(PyTuple_GetItem(link, MAIN_THREAD));
    if (PyErr_Occurred()) return NULL;
    const size_t ports = (size_t)call.job.program->port_count;
    call.views = PyMem_Malloc((ports + 4) * sizeof *call.views); /* and the lengths, the tape twice and the scratch */
    call.job.arrays = call.arrays = PyMem_Calloc(ports, sizeof *call.arrays);
    const enum outcome outcome = call.views && call.arrays ? attempt(&call, args) : (PyErr_NoMemory(), FAILED);

    PyObject *result = outcome == FINE ? PyTuple_New(RESULTS) : outcome == REFUSED ? Py_NewRef(Py_None) : NULL;
    for (int index = 0; index < RESULTS; index++) {
        if (outcome == FINE && result) PyTuple_SetItem(result, index, Py_NewRef(call.results[index]));
        Py_DecRef(call.results[index]);
    }
    while (call.view_count > 0) PyBuffer_Release(&call.views[--call.view_count]);
    Py_DecRef(call.scratch);
    Py_DecRef(call.cores);
    PyMem_Free(call.views);
    PyMem_Free(call.arrays);
    PyMem_Free(call.lengths);
    return result;
}

static PyMethodDef definition = {
    "run", (PyCFunction)(void (*)(void))run, METH_FASTCALL,
    "run(mode, batch, steps, threads, given, lengths, tape, budget, turn=None)\n\n"
    "`given` is (params, inputs, state, cotangents, state cotangents). Returns None if an array does not fit, and\n"
    "else (outputs, state, the gradients by the params, by the state and by the inputs, tape, whether the backward\n"
    "pass will recompute). With a stream's `turn`, the state holds histories, which the call adds to; see delays.h."};

/* What rnngen_bind does: see api.h. */
void bind_program(uintptr_t address) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *list = (PyObject *)address, *function = PyCFunction_NewEx(&definition, PyList_GetItem(list, 0), NULL);
    if (function) PyList_Append(list, function);
    Py_DecRef(function);
    PyGILState_Release(state);
}
