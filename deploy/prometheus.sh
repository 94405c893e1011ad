#!/bin/sh
# Starts Prometheus with the first of NEXTBEST_API_KEYS. A service without keys ignores the header.
set -eu
umask 077
echo "${NEXTBEST_API_KEYS:-none}" | tr ', ' '\n' | grep -m 1 . >/tmp/nextbest-key
exec prometheus "$@"
