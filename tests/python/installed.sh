#!/bin/sh
# Installs the package outside the checkout, from a wheel and from the git URL of HEAD, and uses each.
set -eu
python=$1
root=$PWD
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
libraries=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
"$python" -m build --outdir "$folder" . >"$folder/log" 2>&1 || { cat "$folder/log"; exit 1; }

for source in "$folder"/augd-*.whl "git+file://$root"; do
    "$python" -m venv --clear "$folder/venv"
    (
        cd "$folder"
        unset PYTHONPATH
        venv/bin/pip install --quiet "$source"
        venv/bin/augctl presets --local >/dev/null
        venv/bin/python -c '
import importlib.resources, augd, numpy
assert importlib.resources.files(augd).joinpath("py.typed").is_file()
with augd.serve() as server:
    images = augd.connect(server.address).augment(numpy.zeros((2, 32, 32, 3), "u1"), "cifar").images
assert images.shape == (2, 3, 32, 32)'
        # So far it has had only NumPy; the example borrows torch from the developer's environment.
        PYTHONPATH=$libraries venv/bin/python "$root/client/python/examples/train_digits.py" --epochs 2
    )
    echo "works when installed from $source"
done
