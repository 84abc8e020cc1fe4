/* The part of CPython's stable ABI, as of 3.11, that binding.c uses. Later versions keep it as it is.
 *
 * It is declared here so that a build needs none of Python's headers. After <Python.h>, this file only repeats the
 * prototypes, and so the compiler can check them. */
#ifndef RNNGEN_PYTHON_ABI_H
#define RNNGEN_PYTHON_ABI_H

#include <stddef.h>
#include <stdint.h>

#include "system.h"

#ifndef Py_PYTHON_H
typedef intptr_t Py_ssize_t;
typedef struct python_type PyTypeObject;
typedef struct python_thread PyThreadState;
typedef enum { PyGILState_LOCKED, PyGILState_UNLOCKED } PyGILState_STATE;

typedef struct {
    Py_ssize_t ob_refcnt;
    PyTypeObject *ob_type;
} PyObject;

typedef struct {
    void *buf;
    PyObject *obj;
    Py_ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    Py_ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

typedef PyObject *(*PyCFunction)(PyObject *, PyObject *);

typedef struct {
    const char *ml_name;
    PyCFunction ml_meth;
    int ml_flags;
    const char *ml_doc;
} PyMethodDef;

enum { PyBUF_WRITABLE = 0x1, PyBUF_FORMAT = 0x4, PyBUF_C_CONTIGUOUS = 0x38, METH_FASTCALL = 0x80 };

IMPORTED PyObject _Py_NoneStruct, _Py_TrueStruct;
#define Py_None (&_Py_NoneStruct)
#define Py_True (&_Py_TrueStruct)
#endif

IMPORTED PyTypeObject PyDict_Type, PyLong_Type;
IMPORTED PyObject *PyExc_TypeError, *PyExc_ValueError;

IMPORTED PyObject *(Py_NewRef)(PyObject *);
IMPORTED void Py_DecRef(PyObject *); /* takes NULL too */
IMPORTED int PyType_IsSubtype(PyTypeObject *, PyTypeObject *);

IMPORTED PyObject *(PyObject_CallFunction)(PyObject *, const char *, ...);
IMPORTED PyObject *PyObject_CallFunctionObjArgs(PyObject *, ...);
IMPORTED PyObject *PyObject_CallNoArgs(PyObject *);
IMPORTED PyObject *PyObject_GetAttrString(PyObject *, const char *);
IMPORTED int PyObject_IsTrue(PyObject *);
IMPORTED Py_ssize_t PyObject_Size(PyObject *);
IMPORTED int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
IMPORTED void PyBuffer_Release(Py_buffer *);
IMPORTED PyObject *(PyCFunction_NewEx)(PyMethodDef *, PyObject *, PyObject *);

IMPORTED PyObject *PyBool_FromLong(long);
IMPORTED PyObject *PyLong_FromLongLong(long long);
IMPORTED long PyLong_AsLong(PyObject *);
IMPORTED long PyLong_AsLongAndOverflow(PyObject *, int *);
IMPORTED long long PyLong_AsLongLong(PyObject *);
IMPORTED char *PyBytes_AsString(PyObject *);
IMPORTED Py_ssize_t PyBytes_Size(PyObject *);

IMPORTED PyObject *PyTuple_New(Py_ssize_t);
IMPORTED PyObject *PyTuple_GetItem(PyObject *, Py_ssize_t);
IMPORTED int PyTuple_SetItem(PyObject *, Py_ssize_t, PyObject *);
IMPORTED Py_ssize_t PyTuple_Size(PyObject *);
IMPORTED int PyList_Append(PyObject *, PyObject *);
IMPORTED PyObject *PyList_GetItem(PyObject *, Py_ssize_t);
IMPORTED Py_ssize_t PyList_Size(PyObject *);
IMPORTED PyObject *PyDict_New(void);
IMPORTED PyObject *PyDict_GetItem(PyObject *, PyObject *);
IMPORTED int PyDict_SetItem(PyObject *, PyObject *, PyObject *);
IMPORTED Py_ssize_t PyDict_Size(PyObject *);

IMPORTED int PyErr_CheckSignals(void);
IMPORTED void PyErr_Clear(void);
IMPORTED PyObject *PyErr_NoMemory(void);
IMPORTED PyObject *PyErr_Occurred(void);
IMPORTED void PyErr_SetString(PyObject *, const char *);

IMPORTED void *PyMem_Malloc(size_t);
IMPORTED void *PyMem_Calloc(size_t, size_t);
IMPORTED void PyMem_Free(void *);

IMPORTED PyThreadState *PyEval_SaveThread(void);
IMPORTED void PyEval_RestoreThread(PyThreadState *);
IMPORTED PyGILState_STATE PyGILState_Ensure(void);
IMPORTED void PyGILState_Release(PyGILState_STATE);

#endif
