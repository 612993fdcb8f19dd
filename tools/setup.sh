# Shared by the scripts beside this file, which source it.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Install whichever of these Debian packages are missing. Elsewhere, PortAudio comes with its wheel or from the user.
debian_packages() {
    command -v apt-get >/dev/null || return 0
    local package missing=() sudo=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    echo "Installing ${missing[*]} with apt." >&2
    { "${sudo[@]}" apt-get update -qq &&
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    } >/dev/null || echo "Could not install ${missing[*]}; going on without." >&2
}

# environment FOLDER [EXTRAS]: a virtual environment with this checkout in it, renewed when pyproject.toml changes.
environment() {
    local folder=$root/$1 narrow=()
    cmp -s "$root/pyproject.toml" "$folder/pyproject.toml" && return 0
    python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3-venv
    echo "Setting up $1." >&2
    python3 -m venv "$folder"
    # 32-bit Pi OS runs a 64-bit kernel on a Pi 4 or 5, and pip asks the kernel. Only a recent pip knows linux32's answer.
    if [[ $(uname -m) == aarch64 && $(getconf LONG_BIT) == 32 ]]; then
        narrow=(linux32)
        "$folder/bin/pip" install --quiet --upgrade pip >&2
    fi
    ${narrow[@]+"${narrow[@]}"} "$folder/bin/pip" install --quiet --editable "$root${2:-}" >&2
    cp "$root/pyproject.toml" "$folder/"
}
