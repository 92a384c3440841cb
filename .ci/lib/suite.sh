# Shared by the steps that run the suite in another environment. Source it from the repository root.

tools="$PWD/target/tools"
mkdir -p "$tools"

# conda_env NAME SPEC...: installs conda-forge packages under $tools/NAME, once.
conda_env() {
    local prefix="$tools/$1"
    shift
    [ -e "$prefix/.complete" ] && return
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >/dev/null
    touch "$prefix/.complete"
}

# apt_tools PACKAGE...: installs the Debian packages that are missing.
apt_tools() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# suite_under RUNNER ARGUMENT...: `cargo test`, with each test binary and its children run by RUNNER.
suite_under() {
    local runner=$1
    shift
    cargo build --quiet --examples "$@"
    TEST_SUPPORT_RUNNER=$runner cargo test --quiet --config "target.'cfg(all())'.runner='$runner'" "$@"
}
