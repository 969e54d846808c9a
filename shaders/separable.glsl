// Separable filters. A workgroup filters the source columns under its strip downwards into workgroup memory,
// COLUMNS_HELD at a time, and each invocation adds up across those that its pixel needs.
// The including shader defines SUM, a vector type, and the four functions declared here.
#include "shaders/pass.glsl"

int first_column(int x);
SUM filter_down(view source, int column, int y);
SUM add_across(SUM sum, SUM column, int tap, int x);
vec4 finish_pixel(SUM sum, view source, ivec2 place);

shared SUM columns[STRIP_HEIGHT][COLUMNS_HELD];
shared int leftmost, rightmost;
int own_first;

void begin_read(int x) {
    own_first = first_column(x);
    if (gl_LocalInvocationIndex == 0u) {
        leftmost = own_first;
        rightmost = own_first;
    }
    barrier();
    if (gl_LocalInvocationID.y == 0u) {
        atomicMin(leftmost, own_first);
        atomicMax(rightmost, own_first);
    }
    barrier();
}

vec4 read_pixel(view source, ivec2 place) {
    uint row = gl_LocalInvocationID.y;
    int end = rightmost + this_pass.column_taps;
    bool wanted = (place.y & (STRIP_HEIGHT - 1)) == int(row); // and not a repeat of the last row
    SUM sum = SUM(0);
    for (int held = leftmost; held < end; held += COLUMNS_HELD) {
        int held_end = min(held + COLUMNS_HELD, end);
        for (int column = held + int(gl_LocalInvocationID.x); wanted && column < held_end; column += STRIP_WIDTH)
            columns[row][column - held] = filter_down(source, column, place.y);
        barrier();
        int own_end = min(own_first + this_pass.column_taps, held_end);
        for (int column = max(own_first, held); column < own_end; column++)
            sum = add_across(sum, columns[row][column - held], column - own_first, place.x);
        barrier();
    }
    return finish_pixel(sum, source, place);
}

vec4 add_weighted(vec4 sum, float weight, vec4 value) {
    precise vec4 result = sum + weight * value;
    return result;
}
