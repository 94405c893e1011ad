#!/bin/sh
# Runs its arguments with the models and compiled kernels that build.sh prepared. It writes only to
# a temporary folder.
set -eu
trap "exit 143" TERM # As process 1, a shell would ignore it.
prefix=$(dirname "$0")

[ -w "${TMPDIR:-/tmp}" ] || export TMPDIR=/dev/shm
# Numba reads its cache only from a folder that it could also write to.
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/kernels"
mkdir -p "$NUMBA_CACHE_DIR"
cp -R --no-preserve=mode "$prefix/kernels/." "$NUMBA_CACHE_DIR"
export NEXTBEST_MODELS="${NEXTBEST_MODELS:-$prefix/models}"
exec "$@"
