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

# suite ARGUMENT...: builds the examples, which some tests run, and runs the tests.
suite() {
    cargo build --quiet --examples "$@"
    cargo test --quiet --lib --tests "$@"
}

# under RUNNER COMMAND...: runs COMMAND so that RUNNER starts each test binary, and each child of one.
under() {
    local runner=$1
    shift
    TEST_SUPPORT_RUNNER=$runner CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$runner \
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$runner "$@"
}
