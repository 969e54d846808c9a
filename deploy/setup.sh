#!/bin/sh
# Installs what is missing, on Debian or Ubuntu.
#   setup.sh build         what building and running augd need
#   setup.sh test VENV     also what the tests and benchmarks need, with the Python packages in VENV
#   setup.sh lint VENV     also the linters and the fuzzers' compiler
set -eu

packages="gcc libc6-dev make pkg-config glslang-tools libuv1-dev libmsgpack-dev libjansson-dev libssl-dev
    libjpeg-dev libspng-dev libwebp-dev libvulkan-dev libsystemd-dev libmicrohttpd-dev python3-dev python3-venv
    help2man dpkg-dev"
test_packages="check git mesa-vulkan-drivers vulkan-validationlayers spirv-headers patchelf haproxy systemd iproute2"
lint_packages="clang clang-format clang-tidy libclang-rt-dev"

case $1 in
build) ;;
test) packages="$packages $test_packages" ;;
lint) packages="$packages $test_packages $lint_packages" ;;
*) echo "usage: $0 build | test VENV | lint VENV" >&2; exit 2 ;;
esac

if ! command -v apt-get >/dev/null; then
    echo "Set-up needs apt-get. Install this system's equivalents of:" $packages >&2
    exit 1
fi
missing=
for package in $packages; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] && as_root= || as_root=sudo
    $as_root apt-get update
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
fi

if [ "$1" != build ]; then
    [ -x "$2/bin/pip" ] || /usr/bin/python3 -m venv "$2"
    "$2/bin/pip" install --quiet -r "$(dirname "$0")/../tests/requirements.txt"
fi
