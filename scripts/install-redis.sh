#!/bin/sh
# Makes sure that there is a Redis server: on PATH, or else in the virtual environment $1.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

if has redis-server || has valkey-server || [ -x "$1/bin/redis-server" ]; then
    exit
fi

for conda in micromamba mamba conda; do
    if has "$conda"; then
        prefix="$PWD/.tools/redis"
        echo "Installing redis-server from conda-forge into .tools/redis, with $conda"
        if "$conda" create --yes --quiet --prefix "$prefix" --override-channels \
            --channel conda-forge redis-server; then
            ln -sf "$prefix/bin/redis-server" "$1/bin/redis-server"
            exit
        fi
    fi
done

if has apt-get; then
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "Installing the system package redis-server, with ${sudo:+sudo }apt-get"
    $sudo apt-get update -qq && $sudo apt-get install -y -qq redis-server && exit
elif has brew; then
    echo "Installing redis with Homebrew"
    brew install redis && exit
fi

echo "Error: redis-server is not on PATH, and conda-forge, apt and Homebrew did not supply it." >&2
echo "Install Redis 7 or later, or Valkey, with your system's package manager." >&2
exit 1
