#!/usr/bin/env bash
# Installs the last commit from a built wheel and from a git URL, and uses it outside the checkout.
set -euo pipefail
checkout=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH"
cd "$scratch"

use() {
  package=$(python -c 'import rbmcli; print(rbmcli.__path__[0])')
  test ! -e "$package/../backends"
  # setuptools silently drops a subpackage or a data file that is not listed.
  git -C "$checkout" ls-files rbmcli backends | grep -vx rbmcli/backends | sed 's|^rbmcli/||' |
    while read -r file; do test -f "$package/$file" || { echo "not installed: $file"; exit 1; }; done
  rbm train --epochs 1 --force
  rbm visualize weights
}

git clone --quiet "$checkout" source
pip wheel --quiet --no-deps --wheel-dir wheels ./source
pip install --quiet --no-compile wheels/*.whl
use
(rbm export -o model.onnx 2>&1 || true) | grep -F "pip install '.[onnx]'"
pip install --quiet --no-compile "$(echo wheels/*.whl)[faces,mpi,onnx,sklearn]" mpich
rbm export -o model.onnx
python -c 'from rbmcli.sklearn import RBM; print(RBM(2).fit([[0, 1], [1, 0]]))'
python -c 'import numpy; from rbmcli.modalities.image import faces; assert faces.extract_face(numpy.zeros((99, 99))) is None'
FI_PROVIDER=tcp FI_TCP_IFACE=lo UCX_TLS=self,sm \
  mpiexec -launcher fork -hosts 127.0.0.1 -iface lo -n 2 rbm train --epochs 1 --force
pip uninstall --quiet --yes rbmcli
pip install --quiet --no-compile "git+file://$checkout"
use
