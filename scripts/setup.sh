# shellcheck shell=bash
# Installs what ./dev needs. It is sourced, in the root of the repository.

# Each entry is PACKAGE=PROOF. The proof is a file or a command that the package provides, so that
# a machine which got the software in another way needs no apt.
BUILD_PACKAGES=(
  libmlir-22-dev=/usr/lib/llvm-22/lib/cmake/mlir/MLIRConfig.cmake
  mlir-22-tools=/usr/lib/llvm-22/bin/mlir-tblgen
  llvm-22-dev=/usr/lib/llvm-22/lib/cmake/llvm/LLVMConfig.cmake
  llvm-22-tools=/usr/lib/llvm-22/bin/FileCheck
  clang-22=clang++-22
  lld-22=ld.lld-22
  cmake=cmake
  ninja-build=ninja
  ccache=ccache
  zlib1g-dev=/usr/include/zlib.h
  libgtest-dev=/usr/include/gtest/gtest.h
  libopenmpi-dev=mpicc
  openmpi-bin=mpirun
  iproute2=ip
)
# LLVM needs these two, and a wheel links them statically.
WHEEL_PACKAGES=(
  "libzstd-dev=/usr/lib/$HOSTTYPE-linux-gnu/libzstd.a"
  "zlib1g-dev=/usr/lib/$HOSTTYPE-linux-gnu/libz.a"
)
SANITIZER_PACKAGES=(
  "libclang-rt-22-dev=/usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.asan-$HOSTTYPE.so"
  llvm-22=/usr/lib/llvm-22/bin/llvm-symbolizer
)
LINT_PACKAGES=(
  clang-format-22=clang-format-22
  clang-tidy-22=clang-tidy-22
  shellcheck=shellcheck
)
WHEEL_VENV=build-wheel/venv

fail() {
  printf 'dev: %s\n' "$1" >&2
  shift
  (($# == 0)) || printf '%s\n' "$@" >&2
  exit 1
}

# cannot_install REASON PACKAGE...
cannot_install() {
  fail "$1" "Install these Debian packages, or their equivalents:" "  ${*:2}" \
    "Debian 12 has them all, with its security updates enabled. With LLVM and MLIR 22 from" \
    "elsewhere, build with CMake itself:" \
    "  cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH=<their prefix> && cmake --build build"
}

install_with_apt() {
  command -v apt-get >/dev/null || cannot_install "this machine has no apt" "$@"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || cannot_install "apt needs root, and there is no sudo" "$@"
    apt=(sudo "${apt[@]}")
  fi
  echo "dev: installing $*"
  # One unreachable source fails the update, though the others may have all that is needed.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null ||
    cannot_install "apt could not install what is missing" "$@"
}

# need_system_packages PACKAGE=PROOF...
need_system_packages() {
  local entry proof missing=()
  for entry in "$@"; do
    proof=${entry#*=}
    [[ $proof == /* && -e $proof ]] || command -v "$proof" >/dev/null || missing+=("${entry%%=*}")
  done
  ((${#missing[@]} == 0)) || install_with_apt "${missing[@]}"
}

# find_python MINOR INTERPRETER...
# Prints the first that is Python 3.MINOR or later, and can make a venv.
find_python() {
  local python
  for python in "${@:2}"; do
    if "$python" -c "import ensurepip, sys; sys.exit(sys.version_info < (3, $1))" 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  return 1
}

# Debian packages the headers, which the native module needs, apart from the interpreter.
need_headers_of() {
  local include
  include=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  need_system_packages "python3-dev=$include/Python.h"
}

need_venv() {
  if [[ ! -x .venv/bin/python || ! -x .venv/bin/pip ]]; then
    local python usual=(11 python3 /usr/bin/python3)
    find_python "${usual[@]}" >/dev/null || install_with_apt python3-venv
    python=$(find_python "${usual[@]}") ||
      fail "vmesh needs Python 3.11 or later, with its venv module"
    "$python" -m venv --clear .venv
  fi
  need_headers_of .venv
  local site
  for site in .venv/lib/python3*/site-packages; do
    # Python resolves this path against the folder that holds the file.
    [[ -f $site/vmesh.pth ]] || echo ../../../../python >"$site/vmesh.pth"
  done
}

# install_with_pip VENV REQUIREMENTS_FILE
install_with_pip() {
  local wanted stamp=$1/installed-$2
  wanted=$(cat requirements.txt "$2")
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  echo "dev: installing $2 in $1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$2" ||
    fail "pip could not install $2"
  echo "$wanted" >"$stamp"
}

# need_python_packages REQUIREMENTS_FILE...
need_python_packages() {
  need_venv
  local file
  for file in "$@"; do
    install_with_pip .venv "$file"
  done
}

# A wheel that Python 3.12 or later builds loads on all of those. One of 3.11's loads on 3.11 alone.
need_wheel_venv() {
  if ! find_python 12 "$WHEEL_VENV/bin/python" >/dev/null; then
    local python fetched=$PWD/build-wheel/conda
    local newer=(12 python3 python3.{12,13,14} "$fetched/bin/python")
    if ! find_python "${newer[@]}" >/dev/null && command -v micromamba >/dev/null; then
      echo "dev: installing Python 3.12 in build-wheel/conda"
      micromamba create --quiet --yes --prefix "$fetched" --override-channels -c conda-forge \
        python=3.12 || fail "micromamba could not install Python 3.12"
    fi
    python=$(find_python "${newer[@]}") || { need_venv && python=.venv/bin/python; }
    "$python" -m venv --clear "$WHEEL_VENV"
    # It remembers the last interpreter.
    rm -f build-wheel/CMakeCache.txt
  fi
  need_headers_of "$WHEEL_VENV"
  install_with_pip "$WHEEL_VENV" requirements.txt
}
