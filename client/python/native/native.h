// augd._native: libaugd for Python, on the stable ABI. augd/_native.pyi has the signatures.
// Every function here needs the GIL; those that fail return NULL or false with an exception set.
#pragma once

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <augd.h>

// A message as a str, also if it holds a file name that is not UTF-8.
PyObject *text_of(const char *text);
// Takes over `item`, which may be NULL. Returns the list, or drops it and fails.
PyObject *appended(PyObject *list, PyObject *item);
// Raises the augd.Error that goes with the status.
PyObject *raise_error(const struct augd_error *error);

// A request that points into Python objects, which it keeps alive and in place until borrowed_release().
struct borrowed {
    struct augd_request request;
    struct augd_sample *samples;
    Py_buffer *buffers;
    size_t buffer_count;
    PyObject *held;    // a list
    PyObject *convert; // turns an image that is no array, bytes or text into one
    int input_layout;  // an augd_layout, or negative to tell from the shape
};

// Takes the arguments after the client in _native.submit(). Release it after a failure too.
bool borrowed_fill(struct borrowed *borrowed, PyObject *arguments);
void borrowed_release(struct borrowed *borrowed);

bool outputs_start(void);
// A writable buffer over memory that `owner` keeps alive.
PyObject *pixels_create(PyObject *owner, void *data, size_t size);
// `owner` keeps the finished result alive; the pixel arrays returned refer to it.
PyObject *outputs_collect(augd_result *result, PyObject *owner, enum augd_layout layout);
