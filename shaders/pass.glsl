// Runs one tile of a pass. Each kind of read includes this and defines the two functions declared here.
#include "shaders/buffer.glsl"

layout(local_size_x = STRIP_WIDTH, local_size_y = STRIP_HEIGHT) in;

#include "shaders/load.glsl"
#include "shaders/steps.glsl"
#include "shaders/store.glsl"
#include "shaders/totals.glsl"

// The whole workgroup calls both, so they may use barriers. Invocations beyond the pass's rectangle repeat
// its last column or row.
void begin_read(int x);
vec4 read_pixel(view source, ivec2 place);

void main() {
    int tile = find_pass();
    if (tile < 0)
        return;
    int tile_row = int(uint(tile) / uint(tiles_across));
    ivec2 corner = ivec2((tile - tile_row * tiles_across) * STRIP_WIDTH, tile_row * strips * STRIP_HEIGHT);
    ivec2 last = ivec2(this_pass.width, this_pass.height) - 1;
    int bottom = min(corner.y + strips * STRIP_HEIGHT, this_pass.height);
    view source = source_view();
    view target = view_of(this_pass.target, this_pass.target_x, this_pass.target_y, this_pass.target_channel);

    clear_totals();
    begin_read(min(corner.x + int(gl_LocalInvocationID.x), last.x));
    for (; corner.y < bottom; corner.y += STRIP_HEIGHT) {
        ivec2 own = corner + ivec2(gl_LocalInvocationID.xy);
        ivec2 place = min(own, last);
        vec4 pixel = read_pixel(source, place);
        if (own == place) {
            pixel = run_steps(pixel, place);
            reduce_pixel(pixel, place);
        }
        if (this_pass.target != NO_SURFACE)
            store_strip(target, pixel, corner);
    }
    publish_totals();
}
