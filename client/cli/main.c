// augctl: the command-line client.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/cli.h"
#include "proto/tls.h"

static augd_server *server;
static augd_client *client;

// The daemon that was built or installed with this program.
static char *daemon_path(void) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        die(EXIT_FAILURE, "cannot find augd beside this program: %s", strerror(errno));
    *strrchr(self, '/') = '\0';
    char *path = text_of("%s/augd", self);
    free(self);
    return path;
}

augd_client *cli_connect(const struct options *options) {
    struct augd_options connection = options->connection;
    struct augd_error error;
    if (options->local) {
        char *program = daemon_path();
        if (!(server = augd_serve(program, options->daemon_arguments, &error)))
            die(EXIT_FAILURE, "%s", error.message);
        free(program);
        connection.address = augd_server_address(server, 0);
        connection.reconnect_ms = -1;
    }
    if (!(client = augd_connect(&connection, &error)))
        die(EXIT_FAILURE, "%s%s", error.message,
            error.status == AUGD_UNAVAILABLE && !options->local
                ? "\nName a server with --address or $AUGD_ADDRESS, or start a private one with --local."
                : "");
    return client;
}

json_t *cli_json(char *text, const struct augd_error *error) {
    if (!text)
        die(EXIT_FAILURE, "%s", error->message);
    json_error_t syntax;
    json_t *value = json_loads(text, 0, &syntax);
    free(text);
    if (!value)
        die(EXIT_FAILURE, "the server's reply is not JSON: %s", syntax.text);
    return value;
}

static int command_keygen(const struct options *options) {
    struct augd_error error;
    if (!options->operand_count)
        die(EXIT_USAGE, "keygen needs the path of the key file to make");
    const char *path = options->operands[0].text;
    if (!key_file_create(path, &error))
        die(EXIT_FAILURE, "%s", error.message);
    print(stdout, "Wrote %s. Give it to augd with --key-file, and to clients with $AUGD_KEY_FILE.\n", path);
    return EXIT_SUCCESS;
}

#define CONNECTING "aKlEGTC"
#define TARGETS "mbkR"

static const struct command COMMANDS[] = {
    {"run", "FILE|FOLDER...", "Augment files and folders into PNG or NumPy files", "rosnfdLcxBDO" CONNECTING,
     SIZE_MAX, command_run},
    {"preview", "[FILE|FOLDER]...", "Draw a contact sheet of what a recipe does", "rosnxO" TARGETS CONNECTING,
     SIZE_MAX, command_preview},
    {"explain", "[FILE|FOLDER]...", "Show a drawn recipe, its plan and what it would cost a GPU",
     "rsnzdLcxj" TARGETS CONNECTING, SIZE_MAX, command_explain},
    {"ops", "[NAME]", "List the ops, or describe one", "jM" CONNECTING, 1, command_ops},
    {"presets", "[NAME]", "List the presets, or print one as a recipe file", "j" CONNECTING, 1,
     command_presets},
    {"stats", "", "Show the server's counters", "j" CONNECTING, 0, command_stats},
    {"top", "", "Watch rates, queues and memory, by client", "SN" CONNECTING, 0, command_top},
    {"bench", "[FILE|FOLDER]...", "Measure throughput and the round trip of one image",
     "rzdLBISPUj" CONNECTING, SIZE_MAX, command_bench},
    {"keygen", "PATH", "Make a key file for TLS", "", 1, command_keygen},
    {0},
};

static int usage(FILE *stream, int status) {
    fputs("Usage: augctl COMMAND [OPTION]...\n\nCommands:\n", stream);
    for (const struct command *command = COMMANDS; command->name; command++)
        fprintf(stream, "  %-9s %s\n", command->name, command->summary);
    fputs("\n'augctl COMMAND --help' lists a command's options. With no server running, add --local:\n"
          "  augctl preview --local --recipe simclr photo.jpg\n",
          stream);
    return status;
}

static const struct command *find_command(const char *name) {
    const struct command *command = COMMANDS;
    while (command->name && strcmp(command->name, name) != 0)
        command++;
    return command->name ? command : NULL;
}

int main(int count, char **words) {
    if (count < 2)
        return usage(stderr, EXIT_USAGE);
    if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 || strcmp(words[1], "help") == 0)
        return usage(stdout, EXIT_SUCCESS);
    if (strcmp(words[1], "--version") == 0)
        return printf("augctl %s\n", augd_version()) < 0;
    // Options may come before the command, as in 'augctl --local ops'.
    int at = 1;
    while (words[1][0] == '-' && at < count - 1 && !find_command(words[at]))
        at++;
    const struct command *command = find_command(words[at]);
    if (!command) {
        print(stderr, "augctl: '%s' is not a command\n\n", words[at]);
        return usage(stderr, EXIT_USAGE);
    }
    memmove(words + at, words + at + 1, (size_t)(count - at) * sizeof *words);

    struct options options = options_parse(command, count - 1, words);
    int status = command->run(&options);
    augd_close(client);
    augd_server_stop(server);
    options_free(&options);
    if (fflush(stdout) != 0 || ferror(stdout))
        die(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return status;
}
