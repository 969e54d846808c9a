#include "proto/address.h"

#include <stdlib.h>
#include <string.h>

#include "proto/error.h"

static bool parse_path(struct address *address, const char *path, struct augd_error *error) {
    size_t size = strlen(path);
    if (!size)
        return fail(error, AUGD_BAD_REQUEST, "the address 'unix:' needs a path");
    if (size >= sizeof address->path)
        return fail(error, AUGD_BAD_REQUEST, "a socket's path can have %zu bytes, but '%s' has %zu",
                    sizeof address->path - 1, path, size);
    memcpy(address->path, path, size + 1);
    return true;
}

static bool parse_host(struct address *address, const char *host, struct augd_error *error) {
    const char *colon = strrchr(host, ':');
    const char *port = colon ? colon + 1 : "";
    size_t digits = strlen(port);
    if (!digits || digits >= sizeof address->port || strspn(port, "0123456789") != digits ||
        strtol(port, NULL, 10) > UINT16_MAX)
        return fail(error, AUGD_BAD_REQUEST, "the address 'tcp:%s' needs a port up to 65535: tcp:HOST:PORT",
                    host);
    size_t size = (size_t)(colon - host);
    size_t bracket = size >= 2 && host[0] == '[' && host[size - 1] == ']';
    size -= 2 * bracket;
    if (!size || size >= sizeof address->host || (!bracket && memchr(host, ':', size)))
        return fail(error, AUGD_BAD_REQUEST, "the address 'tcp:%s' needs a host, in brackets if it is IPv6",
                    host);
    address->tcp = true;
    memcpy(address->host, host + bracket, size);
    memcpy(address->port, port, digits + 1);
    return true;
}

bool address_parse(struct address *address, const char *text, struct augd_error *error) {
    *address = (struct address){0};
    if (strncmp(text, "unix:", 5) == 0)
        return parse_path(address, text + 5, error);
    if (strncmp(text, "tcp:", 4) == 0)
        return parse_host(address, text + 4, error);
    if (text[0] == '/' || text[0] == '.')
        return parse_path(address, text, error);
    return fail(error, AUGD_BAD_REQUEST, "'%s' is not an address: use unix:PATH or tcp:HOST:PORT", text);
}
