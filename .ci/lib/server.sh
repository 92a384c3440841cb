# For steps that try a server. Gives them a folder, $scratch, and cleans up after them.

scratch=$(mktemp -d)
server_pid=
trap 'stop_server; rm -rf "$scratch"' EXIT

# Starts a server that prints "listening on 127.0.0.1:PORT", and sets $port.
start_server() {
    mkfifo "$scratch/banner"
    "$@" >"$scratch/banner" &
    server_pid=$!
    local banner
    read -r -t 60 banner <"$scratch/banner"
    rm "$scratch/banner"
    [[ $banner =~ ^listening\ on\ 127\.0\.0\.1:([0-9]+)$ ]] || { echo "unexpected banner: $banner" >&2; exit 1; }
    port=${BASH_REMATCH[1]}
}

stop_server() {
    if [ -n "$server_pid" ]; then
        kill "$server_pid" || true
        wait "$server_pid" || true
        server_pid=
    fi
}

# expect WHAT EXPECTED FOUND
expect() {
    [ "$2" = "$3" ] || { echo "$1: expected '$2', found '$3'" >&2; exit 1; }
    echo "$1: ok"
}
