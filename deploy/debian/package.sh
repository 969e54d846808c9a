#!/bin/sh
# Makes a .deb from an installed tree, which lies in FOLDER/debian/augd as dpkg's tools expect.
#   package.sh TREE VERSION OUTPUT-FOLDER
set -eu
umask 022
here=$(dirname "$0") tree=$1

install -D -m 644 "$here/../systemd/augd.default" "$tree/etc/default/augd"
install -D -t "$tree/DEBIAN" "$here/postinst" "$here/prerm" "$here/postrm"
install -m 644 -t "$tree/DEBIAN" "$here/conffiles" "$here/triggers"
strip --strip-debug "$tree"/usr/bin/* "$tree/usr/lib/"*"/libaugd.so.$2"
gzip -9n "$tree"/usr/share/man/man1/*

touch "$tree/../control"
depends=$(cd "$tree/../.." && dpkg-shlibdeps -O debian/augd/usr/bin/*)
sed -e "s#@VERSION@#$2#; s#@ARCHITECTURE@#$(dpkg --print-architecture)#; s#@DEPENDS@#${depends#*=}#" \
    "$here/control.in" >"$tree/DEBIAN/control"
dpkg-deb --root-owner-group --build "$tree" "$3"
