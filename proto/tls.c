#include "proto/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "proto/error.h"

enum { KEY_BYTES = 32, KEY_DIGITS = 2 * KEY_BYTES };

static const unsigned char IDENTITY[] = "augd";
static const unsigned char AES_128_GCM_SHA256[] = {0x13, 0x01};

// Where a context keeps its key.
static int key_slot;

bool key_file_create(const char *path, struct augd_error *error) {
    unsigned char key[KEY_BYTES];
    char text[KEY_DIGITS + 1];
    if (RAND_priv_bytes(key, sizeof key) != 1 ||
        !OPENSSL_buf2hexstr_ex(text, sizeof text, NULL, key, sizeof key, '\0'))
        return fail(error, AUGD_UNAVAILABLE, "the system has no randomness for a key");
    text[KEY_DIGITS] = '\n';
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return fail(error, AUGD_DENIED, "cannot create %s: %s", path, strerror(errno));
    bool written = write(file, text, sizeof text) == sizeof text && fsync(file) == 0;
    if (!written) {
        fail(error, AUGD_DENIED, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
    return written;
}

static bool read_key(const char *path, unsigned char key[KEY_BYTES], struct augd_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, AUGD_DENIED, "cannot read the key file %s: %s", path, strerror(errno));
    // A key that was pasted may have gained a byte-order mark and white space.
    char text[KEY_DIGITS + 1], more;
    size_t size = 0;
    bool valid = fscanf(file, "%*[\xEF\xBB\xBF]") != EOF && fscanf(file, "%64s %c", text, &more) == 1 &&
                 OPENSSL_hexstr2buf_ex(key, KEY_BYTES, &size, text, '\0') && size == KEY_BYTES;
    fclose(file);
    OPENSSL_cleanse(text, sizeof text);
    return valid || fail(error, AUGD_DENIED,
                         "%s is not a key file of %d hexadecimal digits: make one with augctl keygen", path,
                         KEY_DIGITS);
}

static SSL_SESSION *key_session(SSL *connection) {
    const unsigned char *key = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), key_slot);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session && SSL_SESSION_set1_master_key(session, key, KEY_BYTES) &&
        SSL_SESSION_set_cipher(session, SSL_CIPHER_find(connection, AES_128_GCM_SHA256)) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_key(SSL *connection, const EVP_MD *digest, const unsigned char **identity, size_t *size,
                     SSL_SESSION **session) {
    (void)digest;
    *identity = IDENTITY;
    *size = sizeof IDENTITY - 1;
    *session = key_session(connection);
    return *session != NULL;
}

static int find_key(SSL *connection, const unsigned char *identity, size_t size, SSL_SESSION **session) {
    bool ours = size == sizeof IDENTITY - 1 && memcmp(identity, IDENTITY, size) == 0;
    *session = ours ? key_session(connection) : NULL;
    return 1;
}

static void free_key(void *context, void *key, CRYPTO_EX_DATA *data, int slot, long number, void *pointer) {
    (void)context, (void)data, (void)slot, (void)number, (void)pointer;
    OPENSSL_clear_free(key, KEY_BYTES);
}

static void make_key_slot(void) {
    key_slot = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_key);
}

SSL_CTX *tls_context(const char *key_file, bool server, struct augd_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key_slot);
    SSL_CTX *context = SSL_CTX_new(server ? TLS_server_method() : TLS_client_method());
    unsigned char *key = OPENSSL_malloc(KEY_BYTES);
    if (!context || !key || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_ex_data(context, key_slot, key)) {
        fail(error, AUGD_NO_MEMORY, "cannot set up TLS");
        OPENSSL_free(key);
        SSL_CTX_free(context);
        return NULL;
    }
    if (!read_key(key_file, key, error)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    if (server) {
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_psk_find_session_callback(context, find_key);
    } else {
        // The trust store is empty, so a server that shows a certificate instead of the key is refused.
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_psk_use_session_callback(context, offer_key);
    }
    return context;
}
