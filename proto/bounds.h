// Every stated limit. Each is set above real use; docs/limits.md gives them to users.
#pragma once

enum {
    LIMIT_SIDE = 32768,
    LIMIT_PIXELS = 1 << 28,
    LIMIT_CHANNELS = 16,
    LIMIT_SAMPLE_SECONDS = 20,    // of one core, as estimated from the recipe and sizes alone
    LIMIT_EXPLAINED = 1024,       // samples in one explain
    LIMIT_JPEG_SCANS = 100,       // encoders write about ten; each costs a pass over the image
    LIMIT_INSTANCE_MASKS = 4096,  // of one sample
    LIMIT_LABEL = (1 << 24) - 1,  // in a mask, of either sign; engines hold labels as floats
    LIMIT_JOINED_SAMPLES = 64,    // whose targets mixing brings into one output
    LIMIT_RECIPE_BYTES = 1 << 20, // of JSON text or msgpack
    LIMIT_STEPS = 1024,           // in a recipe or a drawn one, nested steps included
    LIMIT_NESTING = 6,            // of steps, and of choices
    LIMIT_VIEWS = 64,
    LIMIT_RECIPE_VALUES = 1 << 16, // in one recipe, all lists and choices together
    LIMIT_DRAWS = 1 << 27,         // steps, values and box comparisons in drawing one request: a few seconds
    LIMIT_LIST = 1024,             // values in one parameter
    LIMIT_FILE_BYTES = 1 << 30,    // that libaugd reads or sends as one image
    LIMIT_REGIONS = 64,            // of shared memory, for one connection
    LIMIT_CONNECTIONS = 4096,
    LIMIT_OPEN_CALLS = 1024, // of one connection; more wait unread
    LIMIT_FRAME_BYTES = 1 << 30,
    LIMIT_FRAME_DEPTH = 32, // msgpack-c's own
    LIMIT_FRAME_VALUES = 1 << 22,
    LIMIT_SAMPLES = 1 << 16, // in one request
};
