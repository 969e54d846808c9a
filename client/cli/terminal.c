#include <stdarg.h>
#include <stdlib.h>

#include "client/cli/cli.h"

void *checked(void *memory) {
    if (!memory) {
        fputs("augctl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

__attribute__((format(printf, 1, 0))) static char *format_text(const char *format, va_list arguments) {
    char *text;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_of(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(format, arguments);
    va_end(arguments);
    return text;
}

// Frees the text.
static void write_plainly(FILE *stream, char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) // the second range of controls, in UTF-8
            at[0] = at[1] = '?';
        else if ((*at < ' ' && *at != '\n') || *at == 0x7f)
            *at = '?';
    }
    fputs(text, stream);
    free(text);
}

void print(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_plainly(stream, format_text(format, arguments));
    va_end(arguments);
}

void die(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    flockfile(stderr); // for good, so that only one thread reports and exits
    fputs("augctl: ", stderr);
    write_plainly(stderr, format_text(format, arguments));
    fputc('\n', stderr);
    va_end(arguments);
    exit(status);
}

void print_json(const json_t *value, size_t flags) {
    flags |= JSON_ENCODE_ANY;
    char *text = checked(json_dumps(value, flags | JSON_REAL_PRECISION(15)));
    json_t *read_back = json_loads(text, JSON_DECODE_ANY, NULL);
    if (!json_equal(value, read_back)) {
        free(text);
        text = checked(json_dumps(value, flags));
    }
    json_decref(read_back);
    write_plainly(stdout, text);
}

void print_steps(const json_t *steps) {
    putchar('[');
    for (size_t i = 0; i < json_array_size(steps); i++) {
        fputs(i ? ",\n  " : "\n  ", stdout);
        print_json(json_array_get(steps, i), 0);
    }
    puts(json_array_size(steps) ? "\n]" : "]");
}
