// From a finished result to NumPy arrays. Pixels stay where they are; small targets are copied, so that
// keeping a few boxes does not keep a batch of images.
#include "client/python/native/native.h"

#include "proto/tensor.h"

static PyObject *ndarray, *pixels_type;

static const char *const DTYPES[] = {
    [AUGD_FLOAT32] = "f", [AUGD_FLOAT16] = "e", [AUGD_BFLOAT16] = "H", [AUGD_UINT8] = "B",
    [AUGD_UINT16] = "H",  [AUGD_INT32] = "i",   [AUGD_FLOAT64] = "d"};

// The base object of a pixel array.
struct pixels {
    PyObject head;
    PyObject *owner;
    void *data;
    size_t size;
};

static int pixels_lend(PyObject *self, Py_buffer *buffer, int flags) {
    struct pixels *pixels = (struct pixels *)self;
    return PyBuffer_FillInfo(buffer, self, pixels->data, (Py_ssize_t)pixels->size, false, flags);
}

static void pixels_free(PyObject *self) {
    Py_XDECREF(((struct pixels *)self)->owner);
    PyObject_Free(self);
    Py_DECREF(pixels_type);
}

PyObject *pixels_create(PyObject *owner, void *data, size_t size) {
    struct pixels *pixels = PyObject_New(struct pixels, (PyTypeObject *)pixels_type);
    if (pixels) {
        pixels->owner = Py_NewRef(owner);
        pixels->data = data;
        pixels->size = size;
    }
    return (PyObject *)pixels;
}

bool outputs_start(void) {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, pixels_lend}, {Py_tp_dealloc, pixels_free}, {0, NULL}};
    static PyType_Spec spec = {"augd._native.Pixels", sizeof(struct pixels), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    PyObject *numpy = PyImport_ImportModule("numpy");
    ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    return ndarray && (pixels_type = PyType_FromSpec(&spec));
}

struct shape {
    int count;
    Py_ssize_t axes[4];
};

static size_t shape_bytes(const struct shape *shape, enum augd_type type) {
    size_t bytes = type_size(type);
    for (int axis = 0; axis < shape->count; axis++)
        bytes *= (size_t)shape->axes[axis];
    return bytes;
}

// Takes over the reference to `memory`, which may be NULL.
static PyObject *array_over(PyObject *memory, enum augd_type type, const struct shape *shape) {
    static const char *const FORMATS[] = {"Ns()", "Ns(n)", "Ns(nn)", "Ns(nnn)", "Ns(nnnn)"};
    const Py_ssize_t *axes = shape->axes;
    PyObject *parts =
        Py_BuildValue(FORMATS[shape->count], memory, DTYPES[type], axes[0], axes[1], axes[2], axes[3]);
    if (!parts)
        return NULL;
    PyObject *array = PyObject_CallFunctionObjArgs(ndarray, PyTuple_GetItem(parts, 2),
                                                   PyTuple_GetItem(parts, 1), memory, NULL);
    Py_DECREF(parts);
    return array;
}

static PyObject *copy(const void *values, enum augd_type type, struct shape shape) {
    if (!values)
        Py_RETURN_NONE;
    return array_over(PyByteArray_FromStringAndSize(values, (Py_ssize_t)shape_bytes(&shape, type)), type,
                      &shape);
}

struct collection {
    augd_result *result;
    PyObject *owner;
    enum augd_layout layout;
    int32_t view;
};

// Of one image or mask, or with `batch` of that many in a row.
static PyObject *view_pixels(const struct collection *from, const struct augd_tensor *tensor,
                             enum augd_mask_kind kind, size_t batch) {
    struct shape shape = {0};
    bool channels_last = kind == AUGD_NO_MASK && from->layout == AUGD_HWC;
    if (batch)
        shape.axes[shape.count++] = (Py_ssize_t)batch;
    if (!channels_last && kind != AUGD_SEMANTIC_MASK)
        shape.axes[shape.count++] = tensor->channels;
    shape.axes[shape.count++] = tensor->height;
    shape.axes[shape.count++] = tensor->width;
    if (channels_last)
        shape.axes[shape.count++] = tensor->channels;
    size_t size = shape_bytes(&shape, tensor->type);
    if (size == 0)
        return copy("", tensor->type, shape);
    return array_over(pixels_create(from->owner, tensor->data, size), tensor->type, &shape);
}

enum field {
    IMAGES,
    MASKS,
    BOXES,
    KEYPOINTS,
    KEPT,
    KEPT_FROM,
    MATRICES,
    PARTNERS,
    LAMBDAS,
    ANGLES,
    LETTERBOX,
    FIELD_COUNT
};
static const char *const FIELD_NAMES[FIELD_COUNT] = {"images",  "masks",     "boxes",    "keypoints",
                                                     "kept",    "kept_from", "matrices", "partners",
                                                     "lambdas", "angles",    "letterbox"};

// None where the field does not apply to this sample.
static PyObject *entry_of(const struct collection *from, const struct augd_output *out, enum field field) {
    switch (field) {
    case IMAGES: return view_pixels(from, &out->image, AUGD_NO_MASK, 0);
    case MASKS: return out->mask_kind ? view_pixels(from, &out->mask, out->mask_kind, 0) : Py_NewRef(Py_None);
    case BOXES: return copy(out->boxes, AUGD_FLOAT32, (struct shape){2, {out->box_count, 4}});
    case KEYPOINTS:
        return copy(out->keypoints, AUGD_FLOAT32,
                    (struct shape){3, {out->keypoint_sets, out->keypoints_per_set, 3}});
    case KEPT: return copy(out->kept, AUGD_INT32, (struct shape){1, {out->kept_count}});
    case KEPT_FROM: return copy(out->kept_from, AUGD_INT32, (struct shape){1, {out->kept_count}});
    case MATRICES: return copy(out->matrix, AUGD_FLOAT64, (struct shape){2, {3, 3}});
    case PARTNERS: return copy(out->partners, AUGD_INT32, (struct shape){1, {out->partner_count}});
    case LAMBDAS: return out->lambda ? PyFloat_FromDouble(*out->lambda) : Py_NewRef(Py_None);
    case ANGLES: return copy(out->angles, AUGD_FLOAT64, (struct shape){1, {out->angle_count}});
    default: return copy(out->letterbox, AUGD_FLOAT64, (struct shape){1, {3}});
    }
}

// A bit for each field that some sample has. Sets `semantic` if all their masks are of that kind.
static unsigned fields_present(const struct collection *from, bool *semantic) {
    const struct augd_outcome *outcomes = augd_outcomes(from->result);
    unsigned present = 1U << IMAGES;
    *semantic = true;
    for (size_t i = 0, count = augd_count(from->result); i < count; i++) {
        if (from->view >= outcomes[i].view_count)
            continue;
        const struct augd_output *out = &outcomes[i].views[from->view];
        *semantic &= out->mask_kind == AUGD_SEMANTIC_MASK;
        present |= !!out->mask_kind << MASKS | !!out->boxes << BOXES | !!out->keypoints << KEYPOINTS |
                   !!out->kept << KEPT | !!out->kept_from << KEPT_FROM | !!out->matrix << MATRICES |
                   !!out->lambda << PARTNERS | !!out->lambda << LAMBDAS | !!out->angles << ANGLES |
                   !!out->letterbox << LETTERBOX;
    }
    return present;
}

PyObject *appended(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

// Like appended().
static PyObject *with_item(PyObject *dict, const char *key, PyObject *item) {
    if (!item || PyDict_SetItemString(dict, key, item) < 0)
        Py_CLEAR(dict);
    Py_XDECREF(item);
    return dict;
}

static PyObject *list_field(const struct collection *from, enum field field) {
    const struct augd_outcome *outcomes = augd_outcomes(from->result);
    PyObject *list = PyList_New(0);
    for (size_t i = 0, count = augd_count(from->result); list && i < count; i++)
        if (outcomes[i].status == AUGD_OK)
            list = appended(list, from->view < outcomes[i].view_count
                                      ? entry_of(from, &outcomes[i].views[from->view], field)
                                      : Py_NewRef(Py_None));
    return list;
}

static PyObject *collect_view(const struct collection *from) {
    bool semantic;
    unsigned present = fields_present(from, &semantic);
    PyObject *fields = PyDict_New();
    for (enum field field = 0; fields && field < FIELD_COUNT; field++) {
        if (!(present >> field & 1))
            continue;
        struct augd_tensor first;
        bool stacks = field == IMAGES || (field == MASKS && semantic);
        size_t batch = stacks ? augd_batch(from->result, from->view, field == MASKS, &first) : 0;
        enum augd_mask_kind kind = field == MASKS ? AUGD_SEMANTIC_MASK : AUGD_NO_MASK;
        fields = with_item(fields, FIELD_NAMES[field],
                           batch ? view_pixels(from, &first, kind, batch) : list_field(from, field));
    }
    return fields;
}

static PyObject *collect_views(struct collection *from) {
    const struct augd_outcome *outcomes = augd_outcomes(from->result);
    int32_t view_count = 1;
    for (size_t i = 0, count = augd_count(from->result); i < count; i++)
        if (view_count < outcomes[i].view_count)
            view_count = outcomes[i].view_count;
    PyObject *views = PyList_New(0);
    for (from->view = 0; views && from->view < view_count; from->view++)
        views = appended(views, collect_view(from));
    return views;
}

// (index, cause, for_partner) of each bad sample.
static PyObject *collect_failures(const augd_result *result) {
    const struct augd_outcome *outcomes = augd_outcomes(result);
    PyObject *list = PyList_New(0);
    for (size_t i = 0, count = augd_count(result); list && i < count; i++)
        if (outcomes[i].status != AUGD_OK)
            list = appended(list, Py_BuildValue("nNN", (Py_ssize_t)i, text_of(outcomes[i].cause),
                                                PyBool_FromLong(outcomes[i].for_partner)));
    return list;
}

static PyObject *collect_drawn(const augd_result *result) {
    const struct augd_outcome *outcomes = augd_outcomes(result);
    PyObject *list = PyList_New(0);
    for (size_t i = 0, count = augd_count(result); list && i < count; i++)
        if (outcomes[i].drawn)
            list = appended(list, text_of(outcomes[i].drawn));
    return list;
}

PyObject *outputs_collect(augd_result *result, PyObject *owner, enum augd_layout layout) {
    struct collection from = {result, owner, layout, 0};
    const char *seeds = (const char *)augd_seeds(result);
    Py_ssize_t seed_bytes = (Py_ssize_t)(augd_count(result) * sizeof(uint64_t));
    PyObject *parts = PyList_New(0);
    parts = parts ? appended(parts, collect_views(&from)) : NULL;
    parts = parts ? appended(parts, PyByteArray_FromStringAndSize(seeds, seed_bytes)) : NULL;
    parts = parts ? appended(parts, collect_failures(result)) : NULL;
    parts = parts ? appended(parts, collect_drawn(result)) : NULL;
    PyObject *tuple = parts ? PyList_AsTuple(parts) : NULL;
    Py_XDECREF(parts);
    return tuple;
}
