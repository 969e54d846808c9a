#include "server/net/regions.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/clock.h"
#include "proto/error.h"

void regions_init(struct regions *regions, struct outbox *outbox) {
    *regions = (struct regions){.outbox = outbox, .lock = PTHREAD_MUTEX_INITIALIZER};
}

static bool is_idle(const struct region *region) {
    return region->mapping.bytes && !region->lent && !region->users;
}

static region_set bit_of(const struct regions *regions, const struct region *region) {
    return (region_set)1 << (region - regions->slots);
}

static struct region *find(struct regions *regions, uint32_t id) {
    for (struct region *region = regions->slots; region < regions->slots + LIMIT_REGIONS; region++)
        if (region->id == id && region->mapping.bytes && !region->dropped)
            return region;
    return NULL;
}

static bool reserve(const struct outbox *outbox, size_t size) {
    struct hub *hub = outbox->hub;
    if (++hub->regions <= hub->limits.regions && sched_reserve_shared(outbox->client, size))
        return true;
    hub->regions--;
    return false;
}

static void unreserve(const struct outbox *outbox, size_t size) {
    outbox->hub->regions--;
    sched_release(outbox->client, POOL_SHARED, size);
}

static size_t bytes_held(const struct regions *regions) {
    size_t bytes = 0;
    for (const struct region *region = regions->slots; region < regions->slots + LIMIT_REGIONS; region++)
        bytes += region->mapping.capacity;
    return bytes;
}

// Mappings taken out of their slots, to be unmapped once the lock is free.
struct removed {
    struct buffer mappings[LIMIT_REGIONS];
    int count;
};

static void remove_region(struct region *region, struct removed *removed) {
    removed->mappings[removed->count++] = region->mapping;
    *region = (struct region){0};
}

static void unlock_and_discard(struct regions *regions, uv_loop_t *loop, const struct removed *removed,
                               bool erase) {
    pthread_mutex_unlock(&regions->lock);
    for (int i = 0; i < removed->count; i++) {
        mapping_discard(loop, removed->mappings[i], erase);
        unreserve(regions->outbox, removed->mappings[i].capacity);
    }
}

// After a region has lost a user or come back from the client.
static void settle(struct region *region, struct removed *removed) {
    if (region->dropped && !region->users)
        remove_region(region, removed);
    else
        region->idle_since_ns = clock_ns();
}

void regions_free(struct regions *regions, uv_loop_t *loop) {
    struct removed removed = {0};
    pthread_mutex_lock(&regions->lock);
    for (struct region *region = regions->slots; region < regions->slots + LIMIT_REGIONS; region++)
        if (region->mapping.bytes)
            remove_region(region, &removed);
    unlock_and_discard(regions, loop, &removed, false);
}

bool regions_retire(struct regions *regions, uv_loop_t *loop, int64_t idle_before_ns) {
    struct removed removed = {0};
    bool idle_left = false;
    pthread_mutex_lock(&regions->lock);
    for (struct region *region = regions->slots; region < regions->slots + LIMIT_REGIONS; region++) {
        if (is_idle(region) && region->idle_since_ns < idle_before_ns) {
            struct reply retire = {REPLY_RETIRE, .region = {region->id, region->mapping.capacity}};
            outbox_reply(regions->outbox, &retire, -1);
            remove_region(region, &removed);
        }
        idle_left |= is_idle(region);
    }
    // Erased, because a client that is busy elsewhere will not unmap them soon.
    unlock_and_discard(regions, loop, &removed, true);
    return idle_left;
}

// The seals keep a client from shrinking the file under the server, which would raise SIGBUS.
static int create_sealed(struct buffer *mapping) {
    int file = memfd_create("augd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0)
        return -1;
    if (ftruncate(file, (off_t)mapping->capacity) == 0 &&
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        mapping->bytes = mmap(NULL, mapping->capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (mapping->bytes != MAP_FAILED)
            return file;
    }
    close(file);
    return -1;
}

// Fills in `region`, and returns its bit or else 0. Its reply is posted before anyone else can name it.
static region_set try_to_add(struct regions *regions, struct region *region, uint64_t call,
                             struct augd_error *error) {
    struct outbox *outbox = regions->outbox;
    size_t size = region->mapping.capacity;
    region_set bit = 0;
    int file;
    pthread_mutex_lock(&regions->lock);
    struct region *slot = regions->slots;
    while (slot < regions->slots + LIMIT_REGIONS && slot->mapping.bytes)
        slot++;
    if (slot == regions->slots + LIMIT_REGIONS || regions->last_id == UINT32_MAX) {
        fail(error, AUGD_OVER_LIMIT, "a client is limited to %d shared regions", LIMIT_REGIONS);
    } else if (!reserve(outbox, size)) {
        // Other clients' idle regions are of no help to one that has used up its own quota.
        if (bytes_held(regions) + size <= sched_largest(outbox->hub->sched))
            outbox->hub->region_shortage_ns = clock_ns();
        fail(error, AUGD_OVER_LIMIT, "%zu more bytes are over the limit on shared memory", size);
    } else if ((file = create_sealed(&region->mapping)) < 0) {
        fail(error, AUGD_NO_MEMORY, "the server cannot make shared memory: %s", strerror(errno));
        unreserve(outbox, size);
    } else {
        region->id = ++regions->last_id;
        *slot = *region;
        bit = bit_of(regions, slot);
        outbox->hub->regions_created++;
        outbox_reply(outbox, &(struct reply){REPLY_REGION, call, .region = {region->id, size}}, file);
    }
    pthread_mutex_unlock(&regions->lock);
    return bit;
}

static region_set add_in_place_of_idle(struct regions *regions, uv_loop_t *loop, struct region *region,
                                       uint64_t call, struct augd_error *error) {
    regions_retire(regions, loop, INT64_MAX);
    return try_to_add(regions, region, call, error);
}

// Spare room is a convenience, and no reason to refuse what would fit without it.
static bool choose_capacity(const struct regions *regions, size_t size, struct region *region,
                            struct augd_error *error) {
    size_t quota = sched_largest(regions->outbox->hub->sched);
    if (size > quota)
        return fail(error, AUGD_OVER_LIMIT, "a region of %zu bytes is over the limit of %zu for one client",
                    size, quota);
    size_t roomy = mapping_size(size ? size : 1);
    region->mapping.capacity = roomy <= quota ? roomy : size;
    return true;
}

bool regions_add_input(struct regions *regions, uv_loop_t *loop, uint64_t call, size_t size,
                       struct augd_error *error) {
    struct region region = {.lent = true};
    return choose_capacity(regions, size, &region, error) &&
           (try_to_add(regions, &region, call, error) ||
            add_in_place_of_idle(regions, loop, &region, call, error));
}

// Of equals it takes the one used last, which may still be in cache, and lets the others expire.
static struct region *smallest_idle(struct regions *regions, size_t size) {
    struct region *best = NULL;
    for (struct region *region = regions->slots; region < regions->slots + LIMIT_REGIONS; region++) {
        if (!is_idle(region) || region->mapping.capacity < size)
            continue;
        if (!best || region->mapping.capacity < best->mapping.capacity ||
            (region->mapping.capacity == best->mapping.capacity &&
             region->idle_since_ns > best->idle_since_ns))
            best = region;
    }
    return best;
}

// Fills in `region`, and returns its bit or else 0.
static region_set take_idle(struct regions *regions, size_t size, bool however_large, struct region *region) {
    region_set bit = 0;
    pthread_mutex_lock(&regions->lock);
    struct region *idle = smallest_idle(regions, size);
    if (idle && (however_large || mapping_suits(idle->mapping.capacity, size))) {
        idle->users++;
        *region = *idle;
        bit = bit_of(regions, idle);
    }
    pthread_mutex_unlock(&regions->lock);
    return bit;
}

// A result may be kept for long, so a region that is mostly waste comes third. It still beats fresh pages in
// place of those that the next results would have used.
bool regions_find_output(struct regions *regions, size_t size, region_set *used,
                         struct output_memory *memory) {
    struct region region = {.output = true, .users = 1};
    struct augd_error ignored;
    region_set bit;
    if (!choose_capacity(regions, size, &region, &ignored) ||
        !((bit = take_idle(regions, size, false, &region)) ||
          (bit = try_to_add(regions, &region, 0, &ignored)) ||
          (bit = take_idle(regions, size, true, &region)) ||
          (bit = add_in_place_of_idle(regions, NULL, &region, 0, &ignored))))
        return false;
    *used |= bit;
    *memory = (struct output_memory){region.mapping.bytes, size, region.id};
    return true;
}

void regions_lend(struct regions *regions, uint32_t id) {
    pthread_mutex_lock(&regions->lock);
    struct region *region = find(regions, id);
    if (region)
        region->lent = true;
    pthread_mutex_unlock(&regions->lock);
}

struct buffer regions_use(struct regions *regions, uint32_t id, region_set *used) {
    struct buffer mapping = {0};
    pthread_mutex_lock(&regions->lock);
    struct region *region = find(regions, id);
    if (region && region->lent) {
        region->users += !(*used & bit_of(regions, region));
        *used |= bit_of(regions, region);
        mapping = region->mapping;
    }
    pthread_mutex_unlock(&regions->lock);
    return mapping;
}

void regions_unuse(struct regions *regions, uv_loop_t *loop, region_set used) {
    struct removed removed = {0};
    pthread_mutex_lock(&regions->lock);
    for (; used; used &= used - 1) {
        struct region *region = &regions->slots[__builtin_ctzll(used)];
        region->users--;
        settle(region, &removed);
    }
    unlock_and_discard(regions, loop, &removed, false);
}

void regions_release(struct regions *regions, uv_loop_t *loop, struct region_list ids, bool drop) {
    struct removed removed = {0};
    pthread_mutex_lock(&regions->lock);
    for (size_t i = 0; i < ids.count; i++) {
        struct region *region = find(regions, ids.ids[i]);
        if (!region || !(drop || region->output))
            continue;
        region->lent = false;
        region->dropped = drop;
        settle(region, &removed);
    }
    unlock_and_discard(regions, loop, &removed, false);
}
