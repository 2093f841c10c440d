# Sourced by the scripts beside it. $VENV is the environment (default .venv); $PYTHON makes it if it is absent.

# set_up EXTRAS: go to the checkout, and put an environment with the package and those extras first on PATH.
set_up() {
  local root
  root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  VENV=${VENV:-$root/.venv}
  [[ -x $VENV/bin/python ]] || "${PYTHON:-python3}" -m venv "$VENV"
  VENV=$(cd "$VENV" && pwd)
  export PATH="$VENV/bin:$PATH"
  cd "$root"
  echo "Installing npy2tfrec[$1] into $VENV" >&2
  python -m pip install --quiet --disable-pip-version-check -e ".[$1]"
}
