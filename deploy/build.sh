#!/bin/sh
# Installs nextbest into the folder $1, with the bundled models trained and the kernels compiled.
set -eu
prefix=$1

python -m venv "$prefix"
"$prefix/bin/pip" install --quiet --no-cache-dir --no-compile --constraint constraints.txt .
# Nothing is installed, tested or debugged in the image.
"$prefix/bin/pip" uninstall --quiet --yes setuptools pip 2>/dev/null
find "$prefix"/lib/*/site-packages -type d -name tests ! -path '*/numpy/_core/tests' -prune -exec rm -r {} +
find "$prefix/lib" -type f -regex '.*\.\(c\|cpp\|h\|a\|pyi\|pyx\|pxd\|tp\)' -delete
# The other packages are stripped already, or were patched in a way that `strip` may break.
for package in contourpy cryptography fontTools kiwisolver llvmlite uvloop; do
    find "$prefix"/lib/*/site-packages/$package -name '*.so' -exec strip {} +
done
cp deploy/entrypoint.sh deploy/healthy.py "$prefix"

# These steps also leave bytecode for just those modules that are used.
export NUMBA_CACHE_DIR="$prefix/kernels"
for spec in models/*/model.toml; do
    "$prefix/bin/nextbest" train "$spec" --out "$prefix/models/$(basename "$(dirname "$spec")")"
done
"$prefix/bin/python" - "$prefix"/models/* <<'PYTHON'
import sys

import nextbest.service.server
from nextbest import load
from nextbest.fhir.units import warm_up_units
from nextbest.service.warmup import warm_up

for folder in sys.argv[1:]:
    warm_up(load(folder))
warm_up_units()
PYTHON
# The bundled models come from public data, so whichever user runs the image may read them.
chmod -R a+rX "$prefix"
