#!/bin/sh
# Prints a program's man page, made from its own --help so that the two cannot differ.
#   manual.sh PROGRAM SUMMARY
set -eu

commands() {
    for command in $("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
        printf '[%s]\n.nf\n' "$command"
        "$1" "$command" --help | sed 's/\\/\\e/g; s/^/\\\&/'
        printf '.fi\n'
    done
    printf '[see also]\nThe manual is in /usr/share/doc/augd.\n'
}

commands "$1" | help2man --no-info --name "$2" --include /dev/stdin "$1"
