#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "server/decode/cache_entry.h"
#include "tests/support/encode.h"
#include "tests/support/suite.h"

// Entries are never written here, so they take almost no real memory.
enum { IMAGE_BYTES = 1 << 20, FITS = 1000, MOST_FILES = 10 * FITS, JOBS = 4 };

static struct cache *cache;
static struct cache_hasher *hasher;
static int outcomes[3];

static void set_up(void) {
    cache = cache_create((size_t)IMAGE_BYTES * FITS * 26 / 25);
    hasher = cache_hasher_create(cache);
}

static void tear_down(void) {
    struct cache_stats stats = cache_stats(cache);
    ck_assert_uint_le(stats.bytes, stats.capacity);
    cache_hasher_destroy(hasher);
    cache_destroy(cache);
}

static void read_file(int set, int index) {
    struct cache_key key;
    struct cache_entry *entry;
    if (!cache_hash(hasher, (const uint8_t *)&index, sizeof index, (uint8_t)set, &key))
        ck_abort();
    enum cache_outcome outcome = cache_lookup(cache, key, IMAGE_BYTES, &entry);
    outcomes[outcome]++;
    if (outcome == CACHE_FILL)
        cache_filled(entry, true);
    if (entry)
        cache_release(entry);
}

// Jobs read the set side by side, each in its own order; seed 0 does not shuffle. Returns the share of hits.
static double epoch(int set, int files, int jobs, unsigned seed) {
    static int order[JOBS][MOST_FILES];
    bool shuffle = seed != 0;
    for (int job = 0; job < jobs; job++)
        for (int i = 0; i < files; i++) {
            int other = shuffle ? rand_r(&seed) % (i + 1) : i;
            order[job][i] = order[job][other];
            order[job][other] = i;
        }
    memset(outcomes, 0, sizeof outcomes);
    for (int i = 0; i < files * jobs; i++)
        read_file(set, order[i % jobs][i / jobs]);
    return (double)outcomes[CACHE_HIT] / files / jobs;
}

static void warm(int set, int files) {
    for (unsigned i = 1; i <= 3; i++)
        epoch(set, files, 1, i);
}

START_TEST(a_small_set_hits_from_its_second_epoch) {
    epoch(0, 200, 1, 1);
    ck_assert_double_eq(epoch(0, 200, 1, 2), 1);
}
END_TEST

START_TEST(a_set_twice_the_size_hits_half_the_time_without_churn) {
    for (unsigned i = 1; i <= 8; i++) {
        double hits = epoch(0, 2 * FITS, 1, _i ? i : 0);
        ck_assert(i < 3 || hits > 0.49);
    }
    ck_assert_uint_eq(cache_stats(cache).evictions, 0);
}
END_TEST

START_TEST(a_new_set_displaces_an_abandoned_one_in_two_epochs) {
    warm(0, 2 * FITS);
    epoch(1, FITS, 1, 1);
    epoch(1, FITS, 1, 2);
    ck_assert_double_gt(epoch(1, FITS, 1, 3), 0.9);
}
END_TEST

START_TEST(a_new_set_displaces_an_abandoned_one_beside_a_live_one) {
    warm(2, 100);
    warm(0, 2 * FITS);
    for (int round = 0; round < 4; round++) {
        memset(outcomes, 0, sizeof outcomes);
        for (int i = 0; i < FITS / 2; i++) {
            read_file(1, i);
            read_file(2, i % 100);
        }
    }
    ck_assert_int_eq(outcomes[CACHE_HIT], FITS);
}
END_TEST

START_TEST(a_set_that_never_repeats_stops_being_kept) {
    epoch(0, MOST_FILES, 1, 1);
    ck_assert_int_le(outcomes[CACHE_FILL], 256);
    epoch(1, MOST_FILES, 1, 1);
    ck_assert_int_eq(outcomes[CACHE_FILL], 0);
}
END_TEST

START_TEST(a_set_that_never_repeats_evicts_nothing) {
    warm(0, FITS);
    epoch(1, MOST_FILES, 1, 1);
    ck_assert_double_eq(epoch(0, FITS, 1, 4), 1);
}
END_TEST

START_TEST(jobs_that_start_together_decode_each_file_about_once) {
    epoch(0, 260, 1, 1); // spends the credit
    epoch(1, 700, JOBS, 1);
    ck_assert_int_le(outcomes[CACHE_FILL] + outcomes[CACHE_BYPASS], 700 * 1.15);
}
END_TEST

START_TEST(digests_differ_between_daemons) {
    struct cache *other = cache_create(1 << 20);
    struct cache_hasher *other_hasher = cache_hasher_create(other);
    struct cache_key keys[2];
    ck_assert(cache_hash(hasher, (const uint8_t *)"file", 4, 0, &keys[0]));
    ck_assert(cache_hash(other_hasher, (const uint8_t *)"file", 4, 0, &keys[1]));
    ck_assert_mem_ne(&keys[0], &keys[1], sizeof *keys);
    cache_hasher_destroy(other_hasher);
    cache_destroy(other);
}
END_TEST

// A bare Poly1305 digest takes only a few different steps as one byte counts up.
START_TEST(keys_of_related_files_are_unrelated) {
    enum { FILES = 64 };
    struct cache_key keys[FILES];
    for (int i = 0; i < FILES; i++)
        ck_assert(cache_hash(hasher, &(uint8_t){(uint8_t)i}, 1, 0, &keys[i]));
    for (int i = 1; i < FILES; i++)
        for (int j = 1; j < i; j++)
            ck_assert_uint_ne(keys[i].words[0] - keys[i - 1].words[0],
                              keys[j].words[0] - keys[j - 1].words[0]);
}
END_TEST

START_TEST(entries_follow_content_mode_and_turn) {
    struct decoder *cached = decoder_create(cache), *plain = decoder_create(NULL);
    struct augd_tensor picture = make_picture(90, 90, 3, 1);
    struct file file = encode_jpeg(&picture, (struct jpeg_options){.sampling = {0x22}, .orientation = 6});
    struct augd_error error;
    for (unsigned i = 0, seed = 1; i < 24; i++) {
        if (i == 12)
            file.bytes[file.size - 200] ^= 1;
        struct encoded encoded = {file.bytes, file.size, (enum decode_mode)(i % 3), i % 2};
        struct rect window = random_window(90, 90, &seed);
        struct image_info info;
        struct decoded actual, expected;
        ck_assert(decode_probe(&encoded, &info, &error));
        ck_assert(decode_window(cached, &encoded, &info, window, &actual, &error));
        ck_assert(decode_window(plain, &encoded, &info, window, &expected, &error));
        assert_same_pixels(&actual.view, &expected.view);
        decoded_release(cached, &actual);
        decoded_release(plain, &expected);
    }
    ck_assert(cache_stats(cache).hits == 12 && cache_stats(cache).misses == 12);
    decoder_destroy(cached);
    decoder_destroy(plain);
    free(file.bytes);
    free(picture.data);
}
END_TEST

enum { FILES = 120, SIDE = 64, THREADS = 6 };

static struct augd_tensor pictures[FILES];
static struct file files[FILES];

// Moves on to a new few files now and then, keeping each image while it reads the next. Every tenth file is
// bad.
static void *read_files(void *shared) {
    struct decoder *decoder = decoder_create(shared);
    struct decoded images[2] = {0};
    struct augd_error error;
    bool right = true;
    for (int i = 0, last = 0; i < FILES * 8; i++) {
        int index = i / 160 * 20 + i % 20;
        struct decoded *held = &images[(i + 1) % 2];
        right &=
            decode_file(decoder, files[index], DECODE_RGB, NULL, &images[i % 2], &error) == (index % 10 > 0);
        right &=
            !held->view.data || memcmp(held->view.data, pictures[last].data, tensor_bytes(&held->view)) == 0;
        decoded_release(NULL, held);
        last = index;
    }
    decoded_release(NULL, &images[1]);
    decoder_destroy(decoder);
    return right ? shared : NULL;
}

START_TEST(threads_share_entries_while_others_are_evicted_or_fail) {
    struct cache *shared = _i ? cache_create(25 * SIDE * SIDE * 3) : cache;
    for (int i = 0; i < FILES; i++) {
        pictures[i] = make_picture(SIDE, SIDE, 3, i);
        files[i] = encode_png(pictures[i].data, SIDE, SIDE, 3, (struct png_options){0});
        files[i].bytes[files[i].size - 40] ^= i % 10 == 0;
    }
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, read_files, shared), 0);
    for (int i = 0; i < THREADS; i++) {
        void *right;
        pthread_join(threads[i], &right);
        ck_assert_ptr_nonnull(right);
    }
    struct cache_stats stats = cache_stats(shared);
    if (_i) {
        ck_assert(stats.evictions > 0 && stats.bytes <= stats.capacity);
        cache_destroy(shared);
    } else { // each good file was decoded once
        ck_assert_uint_eq(stats.hits, FILES * 9 / 10 * (THREADS * 8 - 1));
    }
    for (int i = 0; i < FILES; i++) {
        free(files[i].bytes);
        free(pictures[i].data);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("decode cache");
    TCase *cases = tcase_create("cache");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_small_set_hits_from_its_second_epoch);
    tcase_add_loop_test(cases, a_set_twice_the_size_hits_half_the_time_without_churn, 0, 2);
    tcase_add_test(cases, a_new_set_displaces_an_abandoned_one_in_two_epochs);
    tcase_add_test(cases, a_new_set_displaces_an_abandoned_one_beside_a_live_one);
    tcase_add_test(cases, a_set_that_never_repeats_stops_being_kept);
    tcase_add_test(cases, a_set_that_never_repeats_evicts_nothing);
    tcase_add_test(cases, jobs_that_start_together_decode_each_file_about_once);
    tcase_add_test(cases, digests_differ_between_daemons);
    tcase_add_test(cases, keys_of_related_files_are_unrelated);
    tcase_add_test(cases, entries_follow_content_mode_and_turn);
    tcase_add_loop_test(cases, threads_share_entries_while_others_are_evicted_or_fail, 0, 2);
    suite_add_tcase(suite, cases);
    return suite;
}
