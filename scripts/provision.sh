#!/usr/bin/env bash
# Installs what the tests, the linters and `make generate` need, Go aside.
# It installs only what is missing, and starts no service.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Each entry is a program or a file, then the Debian package that has it.
needs=(
  "ip iproute2"
  "ss iproute2"
  "nft nftables"
  "conntrack conntrack"
  "nginx nginx-light"
  "python3 python3"
  "git git"
  "make make"
  "shellcheck shellcheck"
  "clang-19 clang-19"
  "llvm-strip-19 llvm-19"
  "/usr/include/bpf/bpf_helpers.h libbpf-dev"
)

# Sets missing to the absent programs and files, and packages to what provides them.
find_missing() {
  local need thing package
  missing=() packages=()
  for need in "${needs[@]}"; do
    read -r thing package <<<"$need"
    if [[ $thing == /* && -e $thing ]] || command -v "$thing" >/dev/null; then
      continue
    fi
    missing+=("$thing")
    packages+=("$package")
  done
}

give_up() {
  echo "provision: $1" >&2
  echo "provision: please install: ${missing[*]} (Debian packages: ${packages[*]})" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Debian starts a service on installing it unless this hook refuses.
forbid_services() {
  local hook=/usr/sbin/policy-rc.d
  if [[ -e $hook ]]; then
    return # The administrator's own policy stands.
  fi
  trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
  printf '#!/bin/sh\nexit 101\n' | as_root tee "$hook" >/dev/null
  as_root chmod 755 "$hook"
}

install_packages() {
  local package available=()
  as_root apt-get update -qq || echo "provision: going on with the package lists at hand" >&2
  # An older release may lack one package, which should not hold back the rest.
  for package in "${packages[@]}"; do
    if apt-cache show "$package" >/dev/null 2>&1; then available+=("$package"); fi
  done
  ((${#available[@]})) || return 0
  forbid_services
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${available[@]}"
  if [[ " ${available[*]} " == *" nginx-light "* && -d /run/systemd/system ]]; then
    as_root systemctl disable nginx # Or it would take port 80 at the next boot.
  fi
}

find_missing
((${#missing[@]})) || exit 0
command -v apt-get >/dev/null || give_up "this is not Debian or Ubuntu"
echo "provision: installing ${packages[*]}" >&2
as_root true || give_up "installing needs root or sudo"
install_packages
find_missing
((${#missing[@]} == 0)) || give_up "this release does not have everything"
