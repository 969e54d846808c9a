// Frames, messages, addresses and keys. tests/python/test_protocol.py checks the same bytes from outside.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/address.h"
#include "proto/bounds.h"
#include "proto/tensor.h"
#include "proto/tls.h"
#include "tests/support/messages.h"
#include "tests/support/suite.h"

#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1

static struct augd_error error;

static void assert_says(enum augd_status status, const char *words) {
    ck_assert_msg(error.status == status && strstr(error.message, words), "got %d: %s", error.status,
                  error.message);
}

static bool scans(const uint8_t *body, size_t size) {
    size_t values;
    return frame_scan(body, size, &values, &error);
}

START_TEST(frame_size_at_and_past_its_limit) {
    size_t size;
    ck_assert(frame_size((uint8_t[]){0x40, 0, 0, 0}, &size, &error));
    ck_assert_uint_eq(size, LIMIT_FRAME_BYTES);
    ck_assert(!frame_size((uint8_t[]){0x40, 0, 0, 1}, &size, &error));
    assert_says(AUGD_OVER_LIMIT, "frame size limit");
}
END_TEST

START_TEST(the_scan_takes_every_form_whole_and_none_cut) {
    static const uint8_t body[] =
        "\xdc\x00\x17\x01\xff\xc0\xc2\xc3\xa1x\xd9\x01x\xda\x00\x01x\xdb\x00\x00\x00\x01x"
        "\xc4\x01x\xc5\x00\x01x\xc6\x00\x00\x00\x01x\xcawxyz\xcbstuvwxyz\xccz\xcdyz\xcewxyz"
        "\xcfstuvwxyz\xd0z\xd1yz\xd2wxyz\xd3stuvwxyz"
        "\xdf\x00\x00\x00\x01\x90\xde\x00\x01\x80\xdd\x00\x00\x00\x01\x81\x01\x02";
    size_t values;
    ck_assert_msg(frame_scan(body, sizeof body - 1, &values, &error), "%s", error.message);
    ck_assert_uint_eq(values, 31);
    for (size_t size = 0; size < sizeof body - 1; size++)
        ck_assert(!scans(body, size));
    ck_assert(!scans(body, sizeof body));
    assert_says(AUGD_BAD_REQUEST, "1 bytes after");
    ck_assert(!scans(BYTES("\xc1")) && !scans(BYTES("\xd4\x01\x01")));
}
END_TEST

START_TEST(values_at_and_past_their_limit) {
    uint8_t *body = calloc(LIMIT_FRAME_VALUES + 5, 1);
    memcpy(body, (uint8_t[]){0xdd, 0x00, 0x3f, 0xff, 0xff}, 5);
    ck_assert(scans(body, LIMIT_FRAME_VALUES + 4));
    memcpy(body, (uint8_t[]){0xdd, 0x00, 0x40, 0x00, 0x00}, 5);
    ck_assert(!scans(body, LIMIT_FRAME_VALUES + 5));
    assert_says(AUGD_OVER_LIMIT, "values");
    free(body);
    // Five bytes that make msgpack-c ask for 128 GiB.
    struct call call;
    ck_assert(!call_unpack(&call, BYTES("\xdd\xff\xff\xff\xff"), NULL, &error));
    assert_says(AUGD_OVER_LIMIT, "values");
}
END_TEST

START_TEST(nesting_at_and_past_its_limit) {
    uint8_t body[LIMIT_FRAME_DEPTH + 1];
    memset(body, 0x91, sizeof body);
    body[LIMIT_FRAME_DEPTH] = 0x90;
    struct call call;
    ck_assert(!call_unpack(&call, body + 1, LIMIT_FRAME_DEPTH, NULL, &error));
    assert_says(AUGD_BAD_REQUEST, "must be a map");
    ck_assert(!scans(body, sizeof body));
    assert_says(AUGD_OVER_LIMIT, "nesting");
}
END_TEST

START_TEST(a_small_call_has_the_documented_bytes) {
    struct packer packer = {0};
    call_pack(&packer, &(struct call){.kind = CALL_CANCEL, .id = 300}, NULL);
    struct frames frame = frames_of(&packer);
    static const char expected[] = "\x00\x00\x00\x13\x82\xa4type\xa6"
                                   "cancel\xa2id\xcd\x01\x2c";
    ck_assert_uint_eq(frame.size, sizeof expected - 1);
    ck_assert_mem_eq(frame.bytes, expected, frame.size);
    free(frame.bytes);
}
END_TEST

static void assert_same_form(const struct augd_tensor *a, const struct augd_tensor *b) {
    ck_assert(a->type == b->type && a->height == b->height && a->width == b->width &&
              a->channels == b->channels);
    ck_assert(a->row_stride == b->row_stride && a->pixel_stride == b->pixel_stride);
}

static void assert_same_tensor(const struct augd_tensor *a, const struct augd_tensor *b) {
    assert_same_form(a, b);
    ck_assert_mem_eq(a->data, b->data, tensor_bytes(a));
}

START_TEST(a_request_arrives_whole) {
    struct call sent = example_call(), got;
    struct region_map regions = example_regions();
    struct packer packer = {0};
    call_pack(&packer, &sent, &regions);
    ck_assert_uint_eq(packer_pieces(&packer), 3); // only the large tensor is borrowed
    struct frames frame = frames_of(&packer);
    ck_assert_msg(call_unpack(&got, frame.bytes + 4, frame.size - 4, &regions, &error), "%s", error.message);

    const struct augd_request *a = &sent.request.asked, *b = &got.request.asked;
    ck_assert(got.kind == CALL_AUGMENT && got.id == 1 && b->count == 3 && got.request.shared_inputs);
    ck_assert(b->type == AUGD_BFLOAT16 && b->layout == AUGD_HWC && b->decode == AUGD_DECODE_RGBA &&
              b->exif == AUGD_EXIF_IGNORE);
    ck_assert(b->frames == 3 && b->deadline_ms == 500 && b->has_mask_fill && b->mask_fill == -100 &&
              b->record && b->matrices);
    ck_assert_mem_eq(a->seeds, b->seeds, 3 * sizeof *a->seeds);
    ck_assert_str_eq(got.request.recipes[0].bytes, "basic");
    ck_assert_str_eq(got.request.recipes[1].bytes, "[]");
    ck_assert_ptr_eq(got.request.recipes[2].bytes, got.request.recipe.bytes);

    const struct augd_sample *first = &b->samples[0], *second = &b->samples[1];
    ck_assert_str_eq(first->name, "first");
    assert_same_tensor(&first->image.tensor, &a->samples[0].image.tensor);
    assert_same_tensor(&first->mask.tensor, &a->samples[0].mask.tensor);
    ck_assert(first->box_count == 2 && first->boxes[7] == 3 && first->keypoints_per_set == 2 &&
              first->keypoints[4] == 4);
    ck_assert(first->has_region && first->region[3] == 4);
    ck_assert(second->image.encoded == a->samples[1].image.encoded && second->image.encoded_size == 100);
    ck_assert(second->mask_kind == AUGD_INSTANCE_MASKS && second->mask.tensor.channels == 0);
    ck_assert(second->boxes && !second->box_count && !second->keypoints && !b->samples[2].boxes);
    assert_same_tensor(&b->samples[2].image.tensor, &a->samples[2].image.tensor);
    call_free(&got);

    ck_assert(!call_unpack(&got, frame.bytes + 4, frame.size - 4, NULL, &error));
    assert_says(AUGD_BAD_REQUEST, "sample 1: 'shared' is not inside");
    free(frame.bytes);
}
END_TEST

START_TEST(a_faulty_call_keeps_its_id) {
    struct call call;
    ck_assert(!call_unpack(&call, BYTES("\x83\xa4seed\x01\xa4type\xa5stats\xa2id\x09"), NULL, &error));
    assert_says(AUGD_BAD_REQUEST, "unknown key 'seed'");
    ck_assert_uint_eq(call.id, 9);
    ck_assert(!call_unpack(&call, BYTES("\x83\xa2id\x09\xa4type\xa5stats\xa4type\xa3ops"), NULL, &error));
    assert_says(AUGD_BAD_REQUEST, "'type' is given twice");
    ck_assert(!call_unpack(&call, BYTES("\x81\xa4type\xa5stats"), NULL, &error));
    assert_says(AUGD_BAD_REQUEST, "'id'");
}
END_TEST

START_TEST(results_arrive_whole_with_valid_text) {
    struct reply sent = example_results(), got;
    struct packer packer = {0};
    reply_pack(&packer, &sent);
    struct frames frame = frames_of(&packer);
    ck_assert_msg(reply_unpack(&got, frame.bytes + 4, frame.size - 4, &error), "%s", error.message);
    const struct augd_outcome *outcomes = got.results.outcomes;
    const struct augd_output *view = outcomes[0].views, *plain = outcomes[2].views;
    ck_assert(got.results.done && got.results.count == 3 && got.results.memory.size == 22);
    assert_same_form(&view->image, &sent.results.outcomes[0].views->image);
    ck_assert_mem_eq(got.results.places[0]->image.pixels, "\1\2\3\4\5\6", 6);
    ck_assert(got.results.places[0]->mask.offset == 18 && got.results.places[2]->image.offset == 12);
    ck_assert(view->mask_kind == AUGD_INSTANCE_MASKS && view->box_count == 2 && view->keypoint_sets == 2);
    ck_assert(view->kept_count == 2 && view->kept[0] == 1 && view->kept_from[1] == 2 && view->matrix[5] == 6);
    ck_assert(view->partners[0] == 2 && *view->lambda == 0.25 && view->angles[0] == -30 &&
              view->letterbox[2] == 4);
    ck_assert(!plain->boxes && !plain->kept && !plain->matrix && !plain->lambda && !plain->mask_kind);
    ck_assert_int_eq(outcomes[1].status, AUGD_BAD_SAMPLE);
    ck_assert_str_eq(outcomes[1].cause, "caf\xc3\xa9 ???? ??");
    reply_free(&got);
    free(frame.bytes);

    sent.results.memory.size = 21;
    reply_pack(&packer, &sent);
    frame = frames_of(&packer);
    ck_assert(!reply_unpack(&got, frame.bytes + 4, frame.size - 4, &error));
    assert_says(AUGD_BAD_REQUEST, "'instances' does not fit");
    free(frame.bytes);
}
END_TEST

START_TEST(a_frame_past_the_limit_can_be_taken_back) {
    struct packer packer = {0};
    call_pack(&packer, &(struct call){.kind = CALL_STATS, .id = 1}, NULL);
    size_t before = packer_total(&packer);
    struct augd_sample sample = {
        .image = {.encoded = "borrowed, so never read", .encoded_size = LIMIT_FRAME_BYTES}};
    call_pack(&packer,
              &(struct call){CALL_AUGMENT, 2, .request.asked = {&sample, 1, "[]", .seeds = &(uint64_t){0}}},
              NULL);
    ck_assert_int_eq(packer.failure, AUGD_OVER_LIMIT);
    packer_undo(&packer);
    ck_assert(!packer.failure && packer_total(&packer) == before && packer_pieces(&packer) == 1);
    packer_free(&packer);
}
END_TEST

START_TEST(addresses) {
    struct address address;
    ck_assert(address_parse(&address, "unix:a:b", &error) && !address.tcp && !strcmp(address.path, "a:b"));
    ck_assert(address_parse(&address, "/run/s", &error) && !strcmp(address.path, "/run/s"));
    ck_assert(address_parse(&address, "tcp:[::1]:65535", &error) && address.tcp);
    ck_assert(!strcmp(address.host, "::1") && !strcmp(address.port, "65535"));
    const char *bad[] = {"",          "unix:",         "box:80",     "tcp:box",   "tcp::80",
                         "tcp:[]:80", "tcp:box:65536", "tcp:box:-1", "tcp:::1:80"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        ck_assert_msg(!address_parse(&address, bad[i], &error), "%s", bad[i]);
    char path[109] = {0};
    memset(path, '/', 107);
    ck_assert(address_parse(&address, path, &error));
    path[107] = 'x';
    ck_assert(!address_parse(&address, path, &error));
    assert_says(AUGD_BAD_REQUEST, "107");
}
END_TEST

static bool takes_key(const char *path, const char *before, const char *digits, const char *after) {
    FILE *file = fopen(path, "w");
    fprintf(file, "%s%s%s", before, digits, after);
    fclose(file);
    SSL_CTX *context = tls_context(path, false, &error);
    bool taken = context != NULL;
    SSL_CTX_free(context);
    return taken;
}

START_TEST(key_files) {
    char folder[] = "/tmp/augd-key-XXXXXX", path[64], digits[65] = {0};
    snprintf(path, sizeof path, "%s/key", mkdtemp(folder));
    struct stat status;
    ck_assert(key_file_create(path, &error) && stat(path, &status) == 0);
    ck_assert(status.st_size == 65 && (status.st_mode & 0777) == 0600);
    ck_assert(!key_file_create(path, &error));
    assert_says(AUGD_DENIED, "exists");
    memset(digits, 'a', 64);
    ck_assert(takes_key(path, "", digits, "") && takes_key(path, "\xef\xbb\xbf ", digits, "\r\n\r\n"));
    ck_assert(!takes_key(path, "", digits + 2, "\n") && !takes_key(path, "", digits, "00") &&
              !takes_key(path, "", "", ""));
    ck_assert(!takes_key(path, "x", digits + 1, ""));
    assert_says(AUGD_DENIED, "augctl keygen");
    ck_assert(unlink(path) == 0 && rmdir(folder) == 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("proto");
    TCase *tests = tcase_create("proto");
    tcase_add_test(tests, frame_size_at_and_past_its_limit);
    tcase_add_test(tests, the_scan_takes_every_form_whole_and_none_cut);
    tcase_add_test(tests, values_at_and_past_their_limit);
    tcase_add_test(tests, nesting_at_and_past_its_limit);
    tcase_add_test(tests, a_small_call_has_the_documented_bytes);
    tcase_add_test(tests, a_request_arrives_whole);
    tcase_add_test(tests, a_faulty_call_keeps_its_id);
    tcase_add_test(tests, results_arrive_whole_with_valid_text);
    tcase_add_test(tests, a_frame_past_the_limit_can_be_taken_back);
    tcase_add_test(tests, addresses);
    tcase_add_test(tests, key_files);
    suite_add_tcase(suite, tests);
    return suite;
}
