#!/usr/bin/env bash
# Is sourced by the suites that need a Windows Python. It starts the suite again in a Wine prefix of their own, sets $home,
# and puts that Python on Wine's PATH. The first run installs both into the user's cache folder. Needs micromamba.

home=${XDG_CACHE_HOME:-$HOME/.cache}/ireerun/wine-compile
python_release=3.12
user='José 日本' # So the cache and the temporary folder have names that the compiler's linker cannot take.

if [[ ${WINEPREFIX:-} != "$home/prefix" ]]; then
  mkdir -p "$home"
  USER=$user WINEPREFIX=$home/prefix exec scripts/with-wine "scripts/${0##*/}" "$@"
fi

if [[ ! -e $home/python/python.exe ]]; then
  micromamba create --quiet --yes --prefix "$home/python" --platform win-64 -c conda-forge "python=$python_release"
fi
export WINEPATH=Z:$home/python

# Wine 8 lacks a function that this optional module calls, and the complex arithmetic that NumPy takes from the C library.
rm -f "$home/python/DLLs/_wmi.pyd"
wine reg add 'HKCU\Software\Wine\AppDefaults\python.exe\DllOverrides' /v ucrtbase /d native,builtin /f >/dev/null

# download_wheels REQUIREMENT... leaves Windows' wheels where pip under Wine looks, since that has no index.
download_wheels() {
  scripts/with-stock python -m pip download --quiet --disable-pip-version-check --dest "$home/wheels" \
    --platform win_amd64 --python-version "$python_release" --only-binary :all: "$@"
}
