#!/bin/sh
# Usage: bundle.sh BUILD FOLDER. Gathers the programs, the Python package, their libraries and the GPU report.
set -eu
build=$1
bundle=$2

rm -rf "$bundle"
mkdir -p "$bundle/bin" "$bundle/lib" "$bundle/licenses" "$bundle/python" "$bundle/report"
cp "$build/bin/augd" "$build/bin/augctl" "$bundle/bin"
cp -R "$build/python/augd" "$bundle/python"
find "$bundle/python" -name __pycache__ -prune -exec rm -r {} +
for module in gpu_report cuda_peer timing workloads; do cp "tests/bench/$module.py" "$bundle/report"; done
cp deploy/gpu-report "$bundle"
cp docs/gpu.md "$bundle/README.md"

set -- "$bundle/bin/augd" "$bundle/bin/augctl" "$bundle/python/augd/bin/augd" "$bundle/python/augd/_native.abi3.so"
strip "$@"

# Every library but glibc's own gets a private name. Otherwise our older copy would also be handed to a GPU
# driver, or to Python's ssl module, that needs the system's newer one.
renames=
for path in $(ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread)\.so/ { print $3 }' | sort -u); do
    name=$(basename "$path")
    cp -L "$path" "$bundle/lib/augd-$name"
    patchelf --set-soname "augd-$name" "$bundle/lib/augd-$name"
    renames="$renames --replace-needed $name augd-$name"
    package=$(dpkg-query --search "*/$name" | sed 's/:.*//;q')
    cp "/usr/share/doc/$package/copyright" "$bundle/licenses/$package"
done

for file in "$@" "$bundle"/lib/*; do
    # shellcheck disable=SC2086 # a list of arguments
    patchelf $renames "$file"
    patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to="$(dirname "$file")" "$bundle/lib")" "$file"
done
du -sh "$bundle"
