#!/bin/sh
# Runs the IR parser's fuzzer in its build tree, where the corpus and any failing input stay.
# Arguments: that tree, and the seconds to run for.
set -eu
work=$1/fuzzing
mkdir -p "$work/corpus"

# The seeds are the functions of the passes' tests, and the words are those of the IR's tables.
awk -v corpus="$work/corpus" '
    /^function/ { seed = corpus "/seed" ++count; print "tilewright 1" > seed }
    seed        { print > seed }
    /^}/        { close(seed); seed = "" }' tests/ir/*.tw
grep -ho '"[][a-z0-9_<]\{2,\}"' src/ir/ops.[ch] src/ir/types.h src/ir/parse*.c | sort -u >"$work/words"

exec "$1/tests/c/fuzz_parse" "$work/corpus" -dict="$work/words" -artifact_prefix="$work/" \
    -max_total_time="$2" -max_len=4096 -timeout=10
