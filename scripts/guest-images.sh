#!/usr/bin/env bash
# Builds the guests' root images ahead of `make test-vm` and `make test-e2e`, which otherwise do so first.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=test/vm/guest.sh
source test/vm/guest.sh

# Each script names the packages of its own guest.
mapfile -t images < <(sed -n 's/^ *guest_image //p' test/*/*.sh)
for image in "${images[@]}"; do
  read -ra packages <<<"$image"
  guest_image "${packages[@]}"
done
