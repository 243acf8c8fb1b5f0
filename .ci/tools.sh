# Helpers for .ci/setup/*.sh. Large installs are kept in $TOOLS between runs.
TOOLS=${STEPWATCH_TOOLS:-/var/cache/stepwatch-ci}
mkdir -p "$TOOLS"

# apt_install PACKAGE...: install Debian packages, starting none of their services.
apt_install() {
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" = installed ] && return
  local policy=/usr/sbin/policy-rc.d ours=false status=0
  if [ ! -e $policy ]; then
    printf '#!/bin/sh\nexit 101\n' >$policy && chmod +x $policy && ours=true
  fi
  apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq -y --no-install-recommends "$@" \
      >/dev/null || status=$?
  if $ours; then rm $policy; fi
  return $status
}

# once NAME COMMAND...: fill $TOOLS/NAME by COMMAND, unless that very command has already done so.
once() {
  local folder=$TOOLS/$1
  shift
  [ "$(cat "$folder/.made-by" 2>/dev/null)" = "$*" ] && return
  rm -rf "$folder"
  "$@" && echo "$*" >"$folder/.made-by"
}

# conda_env NAME PACKAGE...: conda-forge packages in $TOOLS/NAME.
conda_env() { once "$1" micromamba create -q -y -p "$TOOLS/$1" -c conda-forge "${@:2}"; }

# python_env NAME VERSION REQUIREMENT...: a virtual environment in $TOOLS/NAME.
python_env() { once "$1" make_python_env "$@"; }

install_uv() { [ -x "$TOOLS/uv/bin/uv" ] || { python3 -m venv "$TOOLS/uv" && "$TOOLS/uv/bin/pip" install -q uv; }; }

make_python_env() {
  local python
  python=$(pyenv prefix "$2" 2>/dev/null)/bin/python$2
  [ -x "$python" ] || python=$(command -v "python$2") || {
    conda_env "python$2" "python=$2" && python=$TOOLS/python$2/bin/python
  }
  install_uv
  "$TOOLS/uv/bin/uv" venv -q -p "$python" "$TOOLS/$1" && "$TOOLS/uv/bin/uv" pip install -q --compile-bytecode -p "$TOOLS/$1" "${@:3}"
}
