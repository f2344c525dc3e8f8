# Source this from the project's root: it makes .venv, with everything that the checks need, and activates it.

[ -x .venv/bin/python ] || python3 -m venv .venv
source .venv/bin/activate
python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
uv pip install --quiet --constraint constraints.txt --editable ".[test,lint${MORE_EXTRAS:+,$MORE_EXTRAS}]"
