// Stores a strip as whole, consecutive words. Elements go through workgroup memory to be put in order.

shared uint elements[STRIP_HEIGHT][STRIP_WIDTH * LANES];

uint element_of(int type, float value) {
    switch (type) {
    case TYPE_U8: return to_uint8(value);
    case TYPE_U16: return to_uint16(value);
    case TYPE_F16: return to_float16(value);
    case TYPE_BF16: return to_bfloat16(value);
    case TYPE_I32: return to_int32(value);
    default: return to_float32(value);
    }
}

// The rest of a partial word may be another workgroup's, and in use at this moment.
void store_word(int word, uint bits, uint mask) {
    if (mask == ~0u) {
        memory[word] = bits;
    } else {
        atomicAnd(memory[word], ~mask);
        atomicOr(memory[word], bits);
    }
}

// Stores `count` of this row's elements, from `first`, side by side at `address`. Each is 1 << `shift` bytes.
// The `sharers` invocations that call this split the words, and `turn` is the caller's place among them.
void store_run(int address, int shift, int first, int count, int turn, int sharers) {
    uint ones = ~0u >> (32 - (8 << shift));
    int end = address + (count << shift);
    for (int word = (address >> 2) + turn; word * 4 < end; word += sharers) {
        uint bits = 0u;
        uint mask = 0u;
        for (int byte = max(word * 4, address); byte < min(word * 4 + 4, end); byte += 1 << shift) {
            bits |= elements[gl_LocalInvocationID.y][first + ((byte - address) >> shift)] << (8 * (byte & 3));
            mask |= ones << (8 * (byte & 3));
        }
        store_word(word, bits, mask);
    }
}

// The whole workgroup calls this; `corner` is the strip's.
void store_strip(view target, vec4 pixel, ivec2 corner) {
    int x = int(gl_LocalInvocationID.x);
    int y = corner.y + int(gl_LocalInvocationID.y);
    int lanes = this_pass.store_lanes;
    int width = y < this_pass.height ? min(STRIP_WIDTH, this_pass.width - corner.x) : 0;
    int shift = target.type == TYPE_U8 ? 0 : (target.type == TYPE_F32 || target.type == TYPE_I32 ? 2 : 1);
    bool planar = target.pixel_stride == 1 << shift;
    for (int lane = 0; lane < lanes; lane++) {
        int slot = planar ? lane * STRIP_WIDTH + x : x * lanes + lane;
        elements[gl_LocalInvocationID.y][slot] = element_of(target.type, pixel[lane]);
    }
    barrier();

    // A row is a run a plane, or one run of interleaved lanes, or a run a pixel among other channels.
    bool apart = !planar && target.pixel_stride != lanes << shift;
    int runs = width <= (apart ? x : 0) ? 0 : (planar ? lanes : 1);
    for (int run = 0; run < runs; run++) {
        int address = address_of(target, corner.x + (apart ? x : 0), y, run);
        int first = apart ? x * lanes : run * STRIP_WIDTH;
        int count = planar ? width : (apart ? lanes : width * lanes);
        store_run(address, shift, first, count, apart ? 0 : x, apart ? 1 : STRIP_WIDTH);
    }
    barrier();
}
