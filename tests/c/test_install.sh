#!/bin/sh
# Installs a build, and uses it as a C programmer would.
# Arguments: cmake, the source tree, the build tree, its directory of libraries.
# CC and CFLAGS are those of the build.
set -eux
cmake=$1 source=$2 build=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
libraries=$work/installed/$4
export TILEWRIGHT_CACHE_DIR="$work/cache"
"$cmake" --install "$build" --prefix installed

"$cmake" -S "$source/examples/c" -B by-cmake -DCMAKE_PREFIX_PATH="$work/installed"
"$cmake" --build by-cmake
by-cmake/matmul

flags=$(PKG_CONFIG_PATH="$libraries/pkgconfig" pkg-config --cflags --libs tilewright)
$CC $CFLAGS -std=c99 -pedantic -Wall -Wextra -Werror "$source/examples/c/matmul.c" $flags -o matmul
LD_LIBRARY_PATH="$libraries" ./matmul

grep '^TILEWRIGHT_' installed/include/tilewright/tilewright.h | grep -o 'tilewright_[a-z_]*(' |
    tr -d '(' | sort >declared
nm --dynamic --defined-only --format=just-symbols "$libraries/libtilewright.so" | sort >exported
diff declared exported
