#!/bin/sh
# Starts Prometheus with the first of NEXTBEST_API_KEYS. Without keys, any text will do.
set -eu
umask 077
echo "${NEXTBEST_API_KEYS:-none}" | tr ', ' '\n' | grep -m 1 . >/tmp/nextbest-key
exec prometheus "$@"
