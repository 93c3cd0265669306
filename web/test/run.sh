#!/bin/sh
# Node cannot read TypeScript, so the tests are bundled first, outside the checkout.
set -eu
bundles=$(mktemp -d)
trap 'rm -rf "$bundles"' EXIT
esbuild test/*.test.ts --bundle --platform=node --sourcemap=inline --log-level=warning \
    --outdir="$bundles"
node --enable-source-maps --test "$bundles"/*.js
