#include "server/sched/report.h"

#include <stdlib.h>
#include <string.h>

json_t *report_counts(const struct vulkan_counts *counts) {
    return json_pack("{sIsIsIsIsIsIsI}", "batches", (json_int_t)counts->batches, "submissions",
                     (json_int_t)counts->submissions, "jobs", (json_int_t)counts->jobs, "dispatches",
                     (json_int_t)counts->dispatches, "barriers", (json_int_t)counts->barriers,
                     "bytes_uploaded", (json_int_t)counts->bytes_uploaded, "bytes_read_back",
                     (json_int_t)counts->bytes_read_back);
}

json_t *report_text(const char *text) {
    json_t *string = json_string(text);
    char *ascii = string ? NULL : strdup(text);
    if (!ascii)
        return string;
    for (char *at = ascii; *at; at++)
        if ((unsigned char)*at > 127)
            *at = '?';
    string = json_string(ascii);
    free(ascii);
    return string;
}
