// Surfaces, and loading from them. Loads are whole words, and neighbouring invocations read neighbouring ones.

int address_of(view surface, int x, int y, int channel) {
    return surface.at + y * surface.row_stride + x * surface.pixel_stride + channel * surface.channel_stride;
}

// The part of a surface from this corner and channel on.
view view_of(int surface, int x, int y, int channel) {
    int at = plan_views + surface * VIEW_WORDS;
    view part = view(int(memory[at]), int(memory[at + 1]), int(memory[at + 2]), int(memory[at + 3]),
                     int(memory[at + 4]), int(memory[at + 5]));
    part.at = address_of(part, x, y, channel) + part.is_scratch * dispatch.scratch_at;
    return part;
}

view source_view() {
    return view_of(this_pass.source, this_pass.source_x, this_pass.source_y, this_pass.source_channel);
}

// The element at this byte address, in the low bits; those above it belong to its neighbours.
uint load_bits(int address) {
    return memory[address >> 2] >> (8 * (address & 3));
}

float load_element(int type, int address) {
    uint bits = load_bits(address);
    switch (type) {
    case TYPE_U8: return float(bits & 0xffu);
    case TYPE_U16: return float(bits & 0xffffu);
    case TYPE_F16: return from_float16(bits & 0xffffu);
    case TYPE_BF16: return from_bfloat16(bits & 0xffffu);
    case TYPE_I32: return float(int(bits));
    case TYPE_F64: return from_float64(bits, memory[(address >> 2) + 1]);
    default: return from_float32(bits);
    }
}

vec4 fill_pixel() {
    vec4 fill = vec4(this_pass.fill[0], this_pass.fill[1], this_pass.fill[2], this_pass.fill[3]);
    return mix(vec4(0.0f), fill, lessThan(ivec4(0, 1, 2, 3), ivec4(this_pass.read_lanes)));
}

// The fill where either index is -1.
vec4 load_pixel(view source, int x, int y) {
    vec4 pixel = fill_pixel();
    int address = address_of(source, x, y, 0);
    [[unroll]] for (int lane = 0; lane < LANES; lane++) {
        if (lane < this_pass.read_lanes && (x | y) >= 0)
            pixel[lane] = load_element(source.type, address + lane * source.channel_stride);
    }
    return pixel;
}
