#include "server/net/buffers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    GRANULE = 64 << 10, // a whole number of pages everywhere; malloc serves anything smaller
    SPARE_LIFE_MS = 3000,
};

size_t mapping_size(size_t size) {
    size_t step = GRANULE;
    while (step <= size / 16)
        step *= 2;
    return (size + step - 1) & ~(step - 1);
}

bool mapping_suits(size_t capacity, size_t size) {
    return capacity >= size && capacity / 2 <= mapping_size(size);
}

struct unmapping {
    uv_work_t work;
    struct buffer mapping;
    bool erase;
};

static void unmap(struct buffer mapping, bool erase) {
    if (erase)
        madvise(mapping.bytes, mapping.capacity, MADV_REMOVE);
    munmap(mapping.bytes, mapping.capacity);
}

static void run_unmapping(uv_work_t *work) {
    struct unmapping *unmapping = (struct unmapping *)work;
    unmap(unmapping->mapping, unmapping->erase);
}

static void free_unmapping(uv_work_t *work, int status) {
    (void)status;
    free(work);
}

void mapping_discard(uv_loop_t *loop, struct buffer mapping, bool erase) {
    struct unmapping *unmapping = loop ? malloc(sizeof *unmapping) : NULL;
    if (!unmapping) {
        unmap(mapping, erase);
        return;
    }
    *unmapping = (struct unmapping){.mapping = mapping, .erase = erase};
    uv_queue_work(loop, &unmapping->work, run_unmapping, free_unmapping);
}

static struct buffer remove_spare(struct buffers *buffers, int index) {
    struct buffer spare = buffers->spares[index];
    buffers->count--;
    buffers->spare_bytes -= spare.capacity;
    memmove(&buffers->spares[index], &buffers->spares[index + 1],
            (size_t)(buffers->count - index) * sizeof spare);
    return spare;
}

static void discard_spares(uv_timer_t *expiry) {
    struct buffers *buffers = expiry->data;
    while (buffers->count)
        mapping_discard(expiry->loop, remove_spare(buffers, 0), false);
}

void buffers_init(struct buffers *buffers, uv_loop_t *loop, size_t most_spare_bytes) {
    *buffers = (struct buffers){.most_spare_bytes = most_spare_bytes};
    uv_timer_init(loop, &buffers->expiry);
    buffers->expiry.data = buffers;
}

void buffers_close(struct buffers *buffers) {
    while (buffers->count)
        unmap(remove_spare(buffers, 0), false);
    uv_close((uv_handle_t *)&buffers->expiry, NULL);
}

struct buffer buffers_take(struct buffers *buffers, size_t size) {
    if (size < GRANULE)
        return (struct buffer){malloc(size ? size : 1), size};
    for (int i = buffers->count - 1; i >= 0; i--)
        if (mapping_suits(buffers->spares[i].capacity, size))
            return remove_spare(buffers, i);
    size_t capacity = mapping_size(size);
    void *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return (struct buffer){0};
    madvise(bytes, capacity, MADV_HUGEPAGE);
    return (struct buffer){bytes, capacity};
}

void buffers_give(struct buffers *buffers, struct buffer buffer) {
    uv_loop_t *loop = buffers->expiry.loop;
    if (buffer.capacity < GRANULE) {
        free(buffer.bytes);
    } else if (buffer.capacity > buffers->most_spare_bytes) {
        mapping_discard(loop, buffer, false);
    } else {
        while (buffers->count == MOST_SPARE_BUFFERS ||
               buffers->spare_bytes + buffer.capacity > buffers->most_spare_bytes)
            mapping_discard(loop, remove_spare(buffers, 0), false);
        buffers->spares[buffers->count++] = buffer;
        buffers->spare_bytes += buffer.capacity;
        uv_timer_start(&buffers->expiry, discard_spares, SPARE_LIFE_MS, 0);
    }
}
