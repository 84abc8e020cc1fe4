/* The one way in from Python. It checks every array against the program's ports before any is used.
 *
 * Handing arrays over one by one through cffi would cost more than a small call's whole computation,
 * so this takes them as a list, through the buffer protocol. It only says yes or no: converting an
 * array, or saying what is wrong with it, is left to Python. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include "api.h"
#include "job.h"

extern const struct program PROGRAMS(/* no prefix */);
static const struct program *const programs[] = {PROGRAMS(&)};

enum argument { PROGRAM, MODE, BATCH, STEPS, THREADS, BUDGET, NUMBERS, ARRAYS = NUMBERS, LENGTHS, TAPE, SCRATCH, ARGUMENTS };

#define FEW_VIEWS 48 /* up to this many are kept on the stack */

struct views {
    Py_buffer *held;
    int64_t count;
};

static const Py_buffer *borrow(struct views *views, PyObject *object, bool writable) {
    Py_buffer *view = &views->held[views->count];
    if (PyObject_GetBuffer(object, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0)) < 0) {
        PyErr_Clear();
        return NULL;
    }
    views->count++;
    return view;
}

/* A batch or a number of steps of -1 means that arrays have no such axis. */
static bool fits(const Py_buffer *view, const struct port *port, int64_t batch, int64_t steps) {
    if (!view || !view->format || view->format[0] == 0 || view->format[1] != 0) return false;
    const char type = view->format[0];
    const bool right_type = port->classes ? view->itemsize == 8 && (type == 'l' || type == 'q') : type == (REAL_BITS == 32 ? 'f' : 'd');
    if (!right_type || (view->len && (uintptr_t)view->buf % (uintptr_t)view->itemsize)) return false;
    int64_t shape[5];
    int rank = 0;
    if (port->axes >= 1 && batch >= 0) shape[rank++] = batch;
    if (port->axes == 2 && steps >= 0) shape[rank++] = steps;
    for (int axis = 0; axis < port->rank; axis++) shape[rank++] = port->shape[axis];
    bool same = view->ndim == rank;
    for (int axis = 0; same && axis < rank; axis++) same = view->shape[axis] == shape[axis];
    return same;
}

static bool all_below(const int64_t *values, int64_t count, int64_t limit) {
    bool below = true;
    for (int64_t index = 0; index < count; index++) below &= (uint64_t)values[index] < (uint64_t)limit;
    return below;
}

static bool labels_in_range(const struct job *job, const struct port *port, const int64_t *labels) {
    const int64_t steps = port->axes == 2 ? job->division.steps : 1;
    for (int64_t row = 0; row < job->division.batch; row++) {
        const int64_t length = job->lengths ? job->lengths[row] : job->division.steps;
        if (!all_below(labels + row * steps, length < steps ? length : steps, port->classes)) return false;
    }
    return true;
}

static bool is_required(const struct job *job, enum role role) {
    switch (role) {
    case PARAM: return prepares(job->mode);
    case INPUT: return runs_forward(job->mode) || job->division.segment;
    case FINAL_STATE: return runs_forward(job->mode);
    case PARAM_GRADIENT:
    case STATE_GRADIENT: return runs_backward(job->mode);
    default: return false;
    }
}

static bool borrow_arrays(const struct job *job, struct views *views, PyObject *list, void **arrays, int64_t batch, int64_t steps) {
    const Py_ssize_t given = PyList_Size(list);
    for (int64_t index = 0; index < job->program->port_count; index++) {
        const struct port *port = &job->program->ports[index];
        PyObject *object = index < given ? PyList_GetItem(list, index) : Py_None;
        arrays[index] = NULL;
        if (object == Py_None && !is_required(job, port->role)) continue;
        const bool written = port->role >= OUTPUT && port->role != COTANGENT && port->role != STATE_COTANGENT;
        const Py_buffer *view = borrow(views, object, written);
        if (!fits(view, port, batch, steps)) return false;
        if (port->classes && runs_forward(job->mode) && !labels_in_range(job, port, view->buf)) return false;
        arrays[index] = view->buf;
    }
    return true;
}

/* The block's first cache line, or NULL if fewer than `size` bytes follow it. */
static char *room(const Py_buffer *block, int64_t size) {
    return block && block->len >= size + 64 ? (char *)block->buf + -(uintptr_t)block->buf % 64 : NULL;
}

static PyObject *attempt(PyObject *const *args, const int64_t *number, struct views *views, void **arrays) {
    struct job job = {.program = programs[number[PROGRAM]], .mode = (enum mode)number[MODE], .arrays = arrays};
    const int64_t batch = number[BATCH] < 0 ? 1 : number[BATCH], steps = number[STEPS] < 0 ? 1 : number[STEPS];
    if (args[LENGTHS] != Py_None) {
        const Py_buffer *lengths = borrow(views, args[LENGTHS], false);
        if (!fits(lengths, &(struct port){.axes = 1, .classes = 1}, batch, steps)) Py_RETURN_FALSE;
        if (!all_below(lengths->buf, batch, steps + 1)) Py_RETURN_FALSE;
        /* A copy, since memory is sized by them and another thread could change the array. */
        job.lengths = memcpy(arrays + job.program->port_count, lengths->buf, (size_t)batch * sizeof(int64_t));
    }
    const Py_buffer *tape = args[TAPE] == Py_None ? NULL : borrow(views, args[TAPE], true);
    const Py_buffer *scratch = args[SCRATCH] == Py_None ? NULL : borrow(views, args[SCRATCH], true);
    if (job.mode == PULL || job.mode == PULL_INPUTS) {
        if (!room(tape, sizeof job.division)) Py_RETURN_FALSE;
        memcpy(&job.division, room(tape, 0), sizeof job.division);
        if (job.division.batch != batch || job.division.steps != steps) Py_RETURN_FALSE;
    } else {
        divide_batch(&job, batch, steps, number[THREADS], number[BUDGET]);
    }
    /* An empty list only asks for the sizes. */
    const bool asking = !scratch && PyList_Size(args[ARRAYS]) == 0;
    if (!asking && !borrow_arrays(&job, views, args[ARRAYS], arrays, number[BATCH], number[STEPS])) Py_RETURN_FALSE;
    measure_job(&job, number[THREADS]);
    if (!room(scratch, job.scratch_size) || (has_tape(job.mode) && !room(tape, job.tape_size))) {
        return Py_BuildValue("LLO", (long long)job.tape_size + 64, (long long)job.scratch_size + 64, job.division.segment ? Py_True : Py_False);
    }
    place_job(&job, room(tape, 0), room(scratch, 0));
    Py_BEGIN_ALLOW_THREADS
    run_job(&job);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *call(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    (void)self;
    if (count != ARGUMENTS || !PyList_Check(args[ARRAYS])) return PyErr_Format(PyExc_TypeError, "wrong arguments");
    int64_t number[NUMBERS];
    for (int index = 0; index < NUMBERS; index++) number[index] = PyLong_AsLongLong(args[index]);
    if (PyErr_Occurred()) return NULL;
    const size_t ports = (size_t)programs[number[PROGRAM]]->port_count;
    const size_t lengths = args[LENGTHS] == Py_None ? 0 : (size_t)(number[BATCH] < 0 ? 1 : number[BATCH]);
    Py_buffer few[FEW_VIEWS];
    struct views views = {ports + 3 <= FEW_VIEWS ? few : PyMem_Calloc(ports + 3, sizeof(Py_buffer)), 0};
    void **arrays = PyMem_Calloc(ports + lengths + 1, sizeof(int64_t));
    PyObject *result = views.held && arrays ? attempt(args, number, &views, arrays) : PyErr_NoMemory();
    while (views.count > 0) PyBuffer_Release(&views.held[--views.count]);
    if (views.held != few) PyMem_Free(views.held);
    PyMem_Free(arrays);
    return result;
}

static PyMethodDef definition = {
    "call", (PyCFunction)(void (*)(void))call, METH_FASTCALL,
    "call(program, mode, batch, steps, threads, budget, arrays, lengths, tape, scratch)\n\n"
    "Returns None when done, False if an array does not fit, or, if a block is too small,\n"
    "(tape bytes, scratch bytes, whether the backward pass will recompute)."};

void rnngen_bind(uintptr_t list) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *function = PyCFunction_NewEx(&definition, NULL, NULL);
    if (function) PyList_Append((PyObject *)list, function);
    Py_XDECREF(function);
    PyGILState_Release(state);
}
