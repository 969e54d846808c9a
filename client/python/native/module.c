// The module's functions: each one call into libaugd, made without the GIL.
#include "client/python/native/native.h"

#include <stdlib.h>
#include <string.h>

#include "proto/clock.h"

// A signal that another thread took interrupts no wait, so waits look for one this often.
enum { SIGNAL_CHECK_MS = 100 };

static const char CLIENT[] = "augd_client", RESULT[] = "augd_result", SERVER[] = "augd_server",
                  MEMORY[] = "augd_alloc";

PyObject *text_of(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *raise_error(const struct augd_error *error) {
    PyObject *errors = PyErr_Occurred() ? NULL : PyImport_ImportModule("augd._errors");
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "from_status", "iN", error->status, text_of(error->message))
               : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(errors);
    return NULL;
}

// Runs `call` without the GIL until it succeeds, truly fails, or a signal's Python handler raises.
#define BLOCKING(value, call, error)                                                                         \
    do {                                                                                                     \
        PyThreadState *thread = PyEval_SaveThread();                                                         \
        (value) = (call);                                                                                    \
        PyEval_RestoreThread(thread);                                                                        \
    } while (!(value) && (error).status == AUGD_INTERRUPTED && PyErr_CheckSignals() == 0)

// A client closes with its last reference, which is never while another thread is using it.
static void close_client(PyObject *capsule) {
    augd_close(PyCapsule_GetPointer(capsule, CLIENT));
}

static void free_result(PyObject *capsule) {
    augd_free(PyCapsule_GetPointer(capsule, RESULT));
}

static int as_client(PyObject *capsule, void *client) {
    return (*(augd_client **)client = PyCapsule_GetPointer(capsule, CLIENT)) != NULL;
}

static PyObject *json_text(char *text, const struct augd_error *error) {
    PyObject *object = text ? text_of(text) : raise_error(error);
    free(text);
    return object;
}

static PyObject *native_connect(PyObject *Py_UNUSED(module), PyObject *arguments) {
    struct augd_options options = {0};
    int shared_memory;
    if (!PyArg_ParseTuple(arguments, "zzip", &options.address, &options.key_file, &options.reconnect_ms,
                          &shared_memory))
        return NULL;
    options.no_shared_memory = !shared_memory;
    struct augd_error error;
    augd_client *client;
    BLOCKING(client, augd_connect(&options, &error), error);
    if (!client)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(client, CLIENT, close_client);
    if (!capsule) {
        augd_close(client);
        return NULL;
    }
    return Py_BuildValue("NN", capsule, PyUnicode_DecodeFSDefault(augd_address(client)));
}

static PyObject *submit(augd_client *client, const struct augd_request *request) {
    struct augd_error error;
    augd_result *result;
    BLOCKING(result, augd_submit(client, request, &error), error);
    PyObject *capsule = result ? PyCapsule_New(result, RESULT, free_result) : raise_error(&error);
    if (result && !capsule)
        augd_free(result);
    return capsule;
}

static PyObject *explain(augd_client *client, const struct augd_request *request) {
    struct augd_error error;
    char *text;
    BLOCKING(text, augd_explain(client, request, &error), error);
    return json_text(text, &error);
}

static PyObject *with_request(PyObject *arguments,
                              PyObject *(*call)(augd_client *, const struct augd_request *)) {
    augd_client *client;
    PyObject *request;
    if (!PyArg_ParseTuple(arguments, "O&O", as_client, &client, &request))
        return NULL;
    struct borrowed borrowed;
    PyObject *answer = borrowed_fill(&borrowed, request) ? call(client, &borrowed.request) : NULL;
    borrowed_release(&borrowed);
    return answer;
}

static PyObject *native_submit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return with_request(arguments, submit);
}

static PyObject *native_explain(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return with_request(arguments, explain);
}

static PyObject *native_wait(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "Od", &capsule, &seconds))
        return NULL;
    augd_result *result = PyCapsule_GetPointer(capsule, RESULT);
    double left_ms = seconds * 1e3, end_ms = (double)clock_ns() / 1e6 + left_ms;
    while (result) {
        struct augd_error error;
        int slice_ms = left_ms > SIGNAL_CHECK_MS ? SIGNAL_CHECK_MS : left_ms > 0 ? (int)left_ms + 1 : 0;
        PyThreadState *thread = PyEval_SaveThread();
        enum augd_progress progress = augd_wait(result, slice_ms, &error);
        PyEval_RestoreThread(thread);
        if (progress == AUGD_FINISHED)
            Py_RETURN_TRUE;
        if (PyErr_CheckSignals() < 0 || (progress == AUGD_FAILED && error.status != AUGD_INTERRUPTED))
            return raise_error(&error);
        left_ms = end_ms - (double)clock_ns() / 1e6;
        if (left_ms <= 0)
            Py_RETURN_FALSE;
    }
    return NULL;
}

static PyObject *native_collect(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule;
    int layout;
    if (!PyArg_ParseTuple(arguments, "Oi", &capsule, &layout))
        return NULL;
    augd_result *result = PyCapsule_GetPointer(capsule, RESULT);
    return result ? outputs_collect(result, capsule, layout) : NULL;
}

static void free_memory(PyObject *capsule) {
    PyObject *client = PyCapsule_GetContext(capsule);
    augd_dealloc(PyCapsule_GetPointer(client, CLIENT), PyCapsule_GetPointer(capsule, MEMORY));
    Py_DECREF(client);
}

static PyObject *native_alloc(PyObject *Py_UNUSED(module), PyObject *arguments) {
    augd_client *client;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&n", as_client, &client, &size))
        return NULL;
    struct augd_error error;
    void *memory;
    BLOCKING(memory, augd_alloc(client, (size_t)size, &error), error);
    if (!memory)
        return raise_error(&error);
    PyObject *capsule = PyCapsule_New(memory, MEMORY, free_memory);
    if (!capsule) {
        augd_dealloc(client, memory);
        return NULL;
    }
    PyCapsule_SetContext(capsule, Py_NewRef(PyTuple_GetItem(arguments, 0))); // closing would free the memory
    PyObject *buffer = pixels_create(capsule, memory, (size_t)size);
    Py_DECREF(capsule);
    return buffer;
}

static PyObject *native_peak_angles(PyObject *Py_UNUSED(module), PyObject *arguments) {
    augd_client *client;
    Py_buffer histograms, angles;
    Py_ssize_t rows, bins;
    if (!PyArg_ParseTuple(arguments, "O&y*nnw*", as_client, &client, &histograms, &rows, &bins, &angles))
        return NULL;
    struct augd_error error;
    bool done;
    BLOCKING(done, augd_peak_angles(client, histograms.buf, (size_t)rows, (size_t)bins, angles.buf, &error),
             error);
    PyBuffer_Release(&histograms);
    PyBuffer_Release(&angles);
    return done ? Py_NewRef(Py_None) : raise_error(&error);
}

static PyObject *ask(PyObject *capsule, char *(*question)(augd_client *, struct augd_error *)) {
    augd_client *client;
    if (!as_client(capsule, &client))
        return NULL;
    struct augd_error error;
    char *text;
    BLOCKING(text, question(client, &error), error);
    return json_text(text, &error);
}

static PyObject *native_stats(PyObject *Py_UNUSED(module), PyObject *client) {
    return ask(client, augd_stats);
}

static PyObject *native_ops(PyObject *Py_UNUSED(module), PyObject *client) {
    return ask(client, augd_ops);
}

static PyObject *native_presets(PyObject *Py_UNUSED(module), PyObject *client) {
    return ask(client, augd_presets);
}

// The capsule has no destructor: a daemon lives until stop(), or as long as this process.
static PyObject *describe_server(augd_server *server) {
    PyObject *addresses = PyList_New(0);
    const char *address;
    for (size_t i = 0; addresses && (address = augd_server_address(server, i)); i++)
        addresses = appended(addresses, PyUnicode_DecodeFSDefault(address));
    return Py_BuildValue("NiN", PyCapsule_New(server, SERVER, NULL), augd_server_pid(server), addresses);
}

static PyObject *native_serve(PyObject *Py_UNUSED(module), PyObject *words) {
    Py_ssize_t count = PyTuple_Size(words);
    const char **texts = (const char **)PyMem_Calloc((size_t)count + 1, sizeof *texts);
    if (!texts)
        return PyErr_NoMemory();
    struct augd_error error = {0};
    augd_server *server = NULL;
    Py_ssize_t read = 0;
    while (read < count && PyArg_Parse(PyTuple_GetItem(words, read), "y", &texts[read]))
        read++;
    if (read == count)
        BLOCKING(server, augd_serve(texts[0], texts + 1, &error), error);
    PyMem_Free((void *)texts);
    return server ? describe_server(server) : raise_error(&error);
}

static PyObject *native_stop(PyObject *Py_UNUSED(module), PyObject *capsule) {
    augd_server *server = PyCapsule_GetPointer(capsule, SERVER);
    if (!server)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int status = augd_server_stop(server);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(status);
}

static PyMethodDef FUNCTIONS[] = {
    {"connect", native_connect, METH_VARARGS, NULL},
    {"submit", native_submit, METH_VARARGS, NULL},
    {"explain", native_explain, METH_VARARGS, NULL},
    {"wait", native_wait, METH_VARARGS, NULL},
    {"collect", native_collect, METH_VARARGS, NULL},
    {"alloc", native_alloc, METH_VARARGS, NULL},
    {"peak_angles", native_peak_angles, METH_VARARGS, NULL},
    {"stats", native_stats, METH_O, NULL},
    {"ops", native_ops, METH_O, NULL},
    {"presets", native_presets, METH_O, NULL},
    {"serve", native_serve, METH_VARARGS, NULL},
    {"stop", native_stop, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__native(void); // NOLINT(bugprone-reserved-identifier): Python sets the name
PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "augd._native", .m_size = -1,
                                     .m_methods = FUNCTIONS};
    PyObject *module = outputs_start() ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddStringConstant(module, "version", augd_version()) < 0)
        Py_CLEAR(module);
    return module;
}
