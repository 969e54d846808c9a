// TLS 1.3 with a pre-shared key. A key file holds 64 hexadecimal digits.
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "proto/augd_types.h"

// Writes a fresh key, mode 0600; never over an existing file.
bool key_file_create(const char *path, struct augd_error *error);

// A context that completes handshakes only with a holder of the same key. Free it with SSL_CTX_free().
SSL_CTX *tls_context(const char *key_file, bool server, struct augd_error *error);

// Both sides must check this once the handshake is done.
static inline bool tls_used_key(const SSL *connection) {
    return SSL_session_reused(connection) == 1;
}
