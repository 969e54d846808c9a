// The shared maths against libm and the compiler's own conversions.
#include <math.h>

#include "shaders/convert.h"
#include "shaders/reduce.h"
#include "shaders/warp.h"
#include "tests/support/suite.h"

static uint32_t scramble(uint32_t i) {
    return (uint32_t)((i + 1) * 0x9e3779b97f4a7c15u >> 29);
}

START_TEST(functions_match_libm) {
    double worst[6] = {0};
    for (uint32_t i = 0; i < 200000; i++) {
        float wide = bits_float(0x22000000 + scramble(i) % 0x5a000000);
        float unit = (float)(scramble(i + 7) % 100001) / 100000, turns = 4 * unit - 2;
        double angle = 2 * M_PI * turns;
        double errors[6] = {
            fabs((double)reciprocal(wide) * wide - 1),
            fabs(square_root(wide) / sqrt((double)wide) - 1),
            fabs(log_two(wide) - log2((double)wide)) / fmax(1, fabs(log2((double)wide))),
            fabs(step_power(unit, 2.2f) - pow((double)unit, 2.2f)),
            fabs(sine_of_turns(turns) - sin(angle)),
            fabs(remainder((double)direction_in_turns((float)cos(angle), (float)sin(angle)) - turns, 1)) / 10,
        };
        for (int f = 0; f < 6; f++)
            worst[f] = errors[f] <= worst[f] ? worst[f] : errors[f];
    }
    for (int f = 0; f < 6; f++)
        ck_assert_msg(worst[f] < 4e-7, "function %d is off by %g", f, worst[f]);
}
END_TEST

START_TEST(normal_inverts_its_distribution) {
    for (uint32_t top = 0; top < 1 << 23; top += top < (1 << 23) - 2000 ? 997 : 1) {
        double drawn = normal_from_bits(top << 8), tail = 1 - (top + 0.5) / (1 << 23);
        if (fabs(erfc(drawn / sqrt(2)) / tail - 1) > 0.002 + 0.002 * drawn * drawn ||
            normal_from_bits(~(top << 8)) != -drawn)
            ck_abort_msg("bits %u give %g", top, drawn);
    }
}
END_TEST

static double half_value(uint bits) {
    int exponent = (int)(bits >> 10);
    return ldexp((bits & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
}

START_TEST(every_half_converts_and_ties_go_to_even) {
    for (uint bits = 0; bits < 0x7c00; bits++) {
        float value = (float)half_value(bits), tie = (float)((half_value(bits) + half_value(bits + 1)) / 2);
        bool right = from_float16(bits) == value && from_float16(bits | 0x8000) == -value &&
                     to_float16(value) == bits && to_float16(tie) == bits + (bits & 1) &&
                     to_float16(nextafterf(tie, 0)) == bits &&
                     to_float16(-nextafterf(tie, 1e9f)) == ((bits + 1) | 0x8000);
        if (!right)
            ck_abort_msg("half %#x", bits);
    }
    ck_assert_uint_eq(to_float16(-1e-9f), 0);
    ck_assert_uint_eq(to_float16(1e9f), 0x7c00);
    ck_assert(isinf(from_float16(0x7c00)) && isnan(from_float16(0x7e00)));
    ck_assert_uint_eq(to_bfloat16(1.00390625f), 0x3f80);
    ck_assert_uint_eq(to_bfloat16(1.01171875f), 0x3f82);
    ck_assert_uint_eq(to_float32(-0.0f), 0);
}
END_TEST

START_TEST(doubles_round_as_the_compiler_does) {
    for (uint32_t i = 0; i < 200000; i++) {
        uint32_t high = 0x3c400000 + scramble(i) % 0x0ba00000 + (i % 2 << 31);
        uint32_t low = i % 3 ? scramble(i + 3) : scramble(i + 3) << 28;
        uint64_t bits = (uint64_t)high << 32 | low;
        double value;
        memcpy(&value, &bits, sizeof value);
        if (from_float64(low, high) != (float)value)
            ck_abort_msg("%a", value);
    }
    ck_assert(isinf(from_float64(0, 0x47f00000)));
}
END_TEST

START_TEST(borders_mirror_at_any_distance) {
    for (int size = 1; size < 40; size += 3) {
        for (int repeated = 0; repeated < 2; repeated++) {
            int period = size == 1 ? 1 : 2 * (size - 1 + repeated);
            for (int index = -4194304; index <= 4194304; index += index > -300 && index < 300 ? 1 : 211) {
                int phase = (index % period + period) % period;
                if (border_index(index, size, repeated ? BORDER_SYMMETRIC : BORDER_REFLECT) !=
                    (phase < size ? phase : period - repeated - phase))
                    ck_abort_msg("index %d of %d", index, size);
            }
        }
    }
}
END_TEST

START_TEST(peaks_are_found_at_any_scale) {
    for (int power = -15; power <= 37; power++) {
        float scale = powf(10, (float)power);
        ck_assert_float_eq_tol(peak_angle(10, 36, scale, 4 * scale, 3 * scale), -1.26536f, 1e-5f);
    }
    ck_assert_float_eq_tol(peak_angle(0, 36, 2, 2, 2), -3.05433f, 1e-5f);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("maths");
    TCase *cases = tcase_create("maths");
    tcase_add_test(cases, functions_match_libm);
    tcase_add_test(cases, normal_inverts_its_distribution);
    tcase_add_test(cases, every_half_converts_and_ties_go_to_even);
    tcase_add_test(cases, doubles_round_as_the_compiler_does);
    tcase_add_test(cases, borders_mirror_at_any_distance);
    tcase_add_test(cases, peaks_are_found_at_any_scale);
    suite_add_tcase(suite, cases);
    return suite;
}
