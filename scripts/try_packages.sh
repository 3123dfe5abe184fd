#!/bin/sh
# Installs the last commit from a wheel, an sdist and a git URL, each into a fresh environment outside
# the checkout, and runs an example of each dialect there. The wheel and the sdist are left in dist/.
set -eu
python=${1:-python3}
checkout=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export TILEWRIGHT_CACHE_DIR="$work/cache"

git clone --quiet "$checkout" clone
"$python" -m venv tools
tools/bin/pip install --quiet build
tools/bin/python -m build --outdir dist clone >build.log || { cat build.log && exit 1; }
mkdir -p "$checkout/dist"
cp dist/* "$checkout/dist"

for source in dist/*.whl dist/*.tar.gz "git+file://$work/clone"; do
    echo "== $source"
    "$python" -m venv --clear fresh
    fresh/bin/pip install --quiet --no-cache-dir "$source"
    ls fresh/lib/*/site-packages/tilewright/py.typed fresh/lib/*/site-packages/tilewright/_native.pyi
    for example in cutile_softmax pypto_softmax tik_add; do
        fresh/bin/tilewright run "clone/examples/$example.py"
    done
done
