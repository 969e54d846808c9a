// From Python objects to a request, with no copy of any pixels.
#include "client/python/native/native.h"

#include <string.h>

#include "proto/error.h"

enum {
    MOST_TELLING_CHANNELS = 4, // an end axis up to this long is taken for the channels
    TARGET_KINDS = 4,          // mask, boxes, keypoints and region: a buffer each
};

static bool refuse(Py_ssize_t index, const char *cause) {
    struct augd_error error;
    fail(&error, AUGD_BAD_REQUEST, "sample %zd: %s", index, cause);
    return raise_error(&error);
}

// Takes over a new reference, or NULL.
static PyObject *hold(struct borrowed *borrowed, PyObject *object) {
    bool held = object && PyList_Append(borrowed->held, object) == 0;
    Py_XDECREF(object);
    return held ? object : NULL;
}

static const Py_buffer *borrow(struct borrowed *borrowed, PyObject *object, int flags) {
    Py_buffer *buffer = &borrowed->buffers[borrowed->buffer_count];
    if (PyObject_GetBuffer(object, buffer, flags) < 0)
        return NULL;
    borrowed->buffer_count++;
    return buffer;
}

static bool read_type(const Py_buffer *buffer, enum augd_type *type) {
    static const char CODES[] = "feBHid";
    static const enum augd_type TYPES[] = {AUGD_FLOAT32, AUGD_FLOAT16, AUGD_UINT8,
                                           AUGD_UINT16,  AUGD_INT32,   AUGD_FLOAT64};
    const char *format = buffer->format + strspn(buffer->format, "@=<");
    const char *code = format[0] && !format[1] ? strchr(CODES, format[0]) : NULL;
    if (code)
        *type = TYPES[code - CODES];
    return code;
}

// The server refuses a side over its limit by name, so one too long for the field need only stay too long.
static int32_t side(Py_ssize_t length) {
    return length > INT32_MAX ? INT32_MAX : (int32_t)length;
}

// Reads the two or three axes from `first` on.
static void read_axes(const Py_buffer *buffer, int first, int layout, struct augd_tensor *tensor) {
    const Py_ssize_t *shape = buffer->shape + first, *strides = buffer->strides + first;
    bool flat = buffer->ndim - first == 2;
    int row = !flat && layout == AUGD_CHW, channel = row ? 0 : 2;
    tensor->data = buffer->buf;
    tensor->height = side(shape[row]);
    tensor->width = side(shape[row + 1]);
    tensor->channels = flat ? 1 : side(shape[channel]);
    tensor->row_stride = strides[row];
    tensor->pixel_stride = strides[row + 1];
    tensor->channel_stride = flat ? buffer->itemsize : strides[channel];
}

static bool read_pixels(const Py_buffer *buffer, int first, int layout, Py_ssize_t index,
                        struct augd_tensor *tensor) {
    int axes = buffer->ndim - first;
    if (axes != 2 && axes != 3)
        return refuse(index, "an image is an array of 2 or 3 axes, or the bytes of a file");
    if (!read_type(buffer, &tensor->type) || tensor->type == AUGD_INT32)
        return refuse(index, "an image's type must be uint8, uint16, float16, bfloat16, float32 or float64, "
                             "in this machine's byte order");
    if (axes == 3 && layout < 0) {
        bool leading = buffer->shape[first] <= MOST_TELLING_CHANNELS;
        if (leading == (buffer->shape[first + 2] <= MOST_TELLING_CHANNELS))
            return refuse(index, "its shape does not tell which axis holds the channels: pass "
                                 "input_layout=\"hwc\" or \"chw\"");
        layout = leading ? AUGD_CHW : AUGD_HWC;
    }
    read_axes(buffer, first, layout, tensor);
    return true;
}

static bool read_path(struct borrowed *borrowed, PyObject *text, struct augd_image *image) {
    PyObject *bytes = hold(borrowed, PyUnicode_EncodeFSDefault(text));
    return bytes && PyBytes_AsStringAndSize(bytes, (char **)&image->path, NULL) == 0;
}

static bool read_encoded(const Py_buffer *buffer, struct augd_image *image) {
    if (buffer->ndim != 1 || buffer->itemsize != 1 || !PyBuffer_IsContiguous(buffer, 'C'))
        return false;
    image->encoded = buffer->len ? buffer->buf : "";
    image->encoded_size = (size_t)buffer->len;
    return true;
}

struct source {
    PyObject *object;
    int layout;
    int is_bfloat16; // which the buffer protocol cannot say
};

static bool find_source(struct borrowed *borrowed, PyObject *object, Py_ssize_t index,
                        struct source *source) {
    *source = (struct source){object, borrowed->input_layout, false};
    if (PyUnicode_Check(object) || PyObject_CheckBuffer(object))
        return true;
    PyObject *converted =
        hold(borrowed, PyObject_CallFunction(borrowed->convert, "Oni", object, index, source->layout));
    return converted &&
           PyArg_ParseTuple(converted, "Oip", &source->object, &source->layout, &source->is_bfloat16);
}

static bool read_source(struct borrowed *borrowed, const struct source *source, int first, Py_ssize_t index,
                        struct augd_image *image) {
    if (PyUnicode_Check(source->object))
        return read_path(borrowed, source->object, image);
    const Py_buffer *buffer = borrow(borrowed, source->object, PyBUF_RECORDS_RO);
    if (!buffer)
        return false;
    if (read_encoded(buffer, image))
        return true;
    if (!read_pixels(buffer, first, source->layout, index, &image->tensor))
        return false;
    if (source->is_bfloat16)
        image->tensor.type = AUGD_BFLOAT16;
    return true;
}

// `images` is a tuple, or one array with the samples along its first axis.
static bool read_images(struct borrowed *borrowed, PyObject *images) {
    struct augd_sample *samples = borrowed->samples;
    Py_ssize_t count = (Py_ssize_t)borrowed->request.count;
    struct source source;
    if (PyTuple_Check(images)) {
        for (Py_ssize_t i = 0; i < count; i++)
            if (!find_source(borrowed, PyTuple_GetItem(images, i), i, &source) ||
                !read_source(borrowed, &source, 0, i, &samples[i].image))
                return false;
        return true;
    }
    if (count == 0)
        return true;
    if (!find_source(borrowed, images, 0, &source) ||
        !read_source(borrowed, &source, 1, 0, &samples[0].image))
        return false;
    Py_ssize_t stride = borrowed->buffers[borrowed->buffer_count - 1].strides[0];
    for (Py_ssize_t i = 1; i < count; i++) {
        samples[i].image = samples[0].image;
        samples[i].image.tensor.data = (char *)samples[0].image.tensor.data + i * stride;
    }
    return true;
}

// augd/_inputs.py has already given each entry of these columns its type and shape.
typedef bool entry_reader(struct borrowed *borrowed, PyObject *entry, struct augd_sample *sample);

static bool read_name(struct borrowed *borrowed, PyObject *entry, struct augd_sample *sample) {
    PyObject *bytes = hold(borrowed, PyUnicode_EncodeFSDefault(entry));
    return bytes && (sample->name = PyBytes_AsString(bytes));
}

static bool read_drawn(struct borrowed *Py_UNUSED(borrowed), PyObject *entry, struct augd_sample *sample) {
    return (sample->drawn = PyUnicode_AsUTF8AndSize(entry, NULL));
}

static bool read_mask(struct borrowed *borrowed, PyObject *entry, struct augd_sample *sample) {
    sample->mask_kind = AUGD_SEMANTIC_MASK;
    if (PyUnicode_Check(entry))
        return read_path(borrowed, entry, &sample->mask);
    const Py_buffer *buffer = borrow(borrowed, entry, PyBUF_RECORDS_RO);
    if (!buffer)
        return false;
    if (read_encoded(buffer, &sample->mask))
        return true;
    if (buffer->ndim < 2 || buffer->ndim > 3 || !read_type(buffer, &sample->mask.tensor.type))
        return refuse(sample - borrowed->samples, "a mask is H x W labels, or N x H x W for N instances");
    if (buffer->ndim == 3)
        sample->mask_kind = AUGD_INSTANCE_MASKS;
    read_axes(buffer, 0, AUGD_CHW, &sample->mask.tensor);
    return true;
}

static bool read_boxes(struct borrowed *borrowed, PyObject *entry, struct augd_sample *sample) {
    const Py_buffer *buffer = borrow(borrowed, entry, PyBUF_C_CONTIGUOUS);
    if (buffer) {
        sample->boxes = buffer->buf;
        sample->box_count = side(buffer->shape[0]);
    }
    return buffer;
}

static bool read_keypoints(struct borrowed *borrowed, PyObject *entry, struct augd_sample *sample) {
    const Py_buffer *buffer = borrow(borrowed, entry, PyBUF_C_CONTIGUOUS);
    if (buffer) {
        sample->keypoints = buffer->buf;
        sample->keypoint_sets = side(buffer->shape[0]);
        sample->keypoints_per_set = side(buffer->shape[1]);
    }
    return buffer;
}

static bool read_region(struct borrowed *borrowed, PyObject *entry, struct augd_sample *sample) {
    const Py_buffer *buffer = borrow(borrowed, entry, PyBUF_C_CONTIGUOUS);
    if (buffer) {
        memcpy(sample->region, buffer->buf, sizeof sample->region);
        sample->has_region = true;
    }
    return buffer;
}

static entry_reader *const READERS[] = {read_name,  read_drawn,     read_mask,
                                        read_boxes, read_keypoints, read_region};

static bool read_columns(struct borrowed *borrowed, PyObject *columns) {
    for (size_t kind = 0; kind < sizeof READERS / sizeof *READERS; kind++) {
        PyObject *column = PyTuple_GetItem(columns, (Py_ssize_t)kind);
        if (!column)
            return false;
        for (size_t i = 0; column != Py_None && i < borrowed->request.count; i++) {
            PyObject *entry = PyTuple_GetItem(column, (Py_ssize_t)i);
            if (!entry || (entry != Py_None && !READERS[kind](borrowed, entry, &borrowed->samples[i])))
                return false;
        }
    }
    return true;
}

static bool read_options(struct borrowed *borrowed, PyObject *options) {
    struct augd_request *request = &borrowed->request;
    int type, layout, decode, exif, has_mask_fill, record, matrices;
    if (!PyArg_ParseTuple(options, "iiiiiiipipp", &borrowed->input_layout, &type, &layout, &decode, &exif,
                          &request->frames, &request->deadline_ms, &has_mask_fill, &request->mask_fill,
                          &record, &matrices))
        return false;
    request->type = type;
    request->layout = layout;
    request->decode = decode;
    request->exif = exif;
    request->has_mask_fill = has_mask_fill;
    request->record = record;
    request->matrices = matrices;
    return true;
}

static bool read_seeds(struct borrowed *borrowed, PyObject *seeds) {
    const Py_buffer *buffer = borrow(borrowed, seeds, PyBUF_C_CONTIGUOUS);
    if (buffer)
        borrowed->request.seeds = buffer->buf;
    return buffer;
}

bool borrowed_fill(struct borrowed *borrowed, PyObject *arguments) {
    *borrowed = (struct borrowed){0};
    PyObject *images, *seeds, *columns, *options;
    if (!PyArg_ParseTuple(arguments, "OOzOOO", &images, &borrowed->convert, &borrowed->request.recipe, &seeds,
                          &columns, &options))
        return false;
    Py_ssize_t count = PyObject_Length(images);
    if (count < 0 || !(borrowed->held = PyList_New(0)))
        return false;
    borrowed->request.count = (size_t)count;
    borrowed->request.samples = borrowed->samples = PyMem_Calloc((size_t)count, sizeof *borrowed->samples);
    borrowed->buffers = PyMem_Malloc(((size_t)count * (1 + TARGET_KINDS) + 1) * sizeof *borrowed->buffers);
    if (!borrowed->samples || !borrowed->buffers)
        return PyErr_NoMemory();
    return read_options(borrowed, options) && read_images(borrowed, images) &&
           read_columns(borrowed, columns) && (seeds == Py_None || read_seeds(borrowed, seeds));
}

void borrowed_release(struct borrowed *borrowed) {
    for (size_t i = 0; i < borrowed->buffer_count; i++)
        PyBuffer_Release(&borrowed->buffers[i]);
    PyMem_Free(borrowed->buffers);
    PyMem_Free(borrowed->samples);
    Py_XDECREF(borrowed->held);
}
