# Starts private servers, which end with the script that sources this. Source it from the repository root.

source .ci/lib/suite.sh
apt_tools redis-server postgresql

folder=$(mktemp -d)
servers=()
finish() {
    for pid in "${servers[@]}"; do
        kill -INT "$pid" && wait "$pid" || true
    done
    rm -rf "$folder"
}
trap finish EXIT

free_port() {
    perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
}

# await_server LOG COMMAND...: waits until COMMAND reaches the latest server, through its own socket file.
await_server() {
    local log=$1
    shift
    for _ in {1..600}; do
        "$@" >/dev/null 2>&1 && return
        kill -0 "${servers[-1]}" || break
        sleep 0.1
    done
    cat "$log" >&2
    return 1
}

password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')

start_redis() {
    local port
    port=$(free_port)
    redis-server --bind 127.0.0.1 --port "$port" --unixsocket "$folder/redis.socket" --dir "$folder" \
        --requirepass "$password" --save '' --tcp-backlog 4096 >"$folder/redis.log" 2>&1 &
    servers+=($!)
    await_server "$folder/redis.log" redis-cli -s "$folder/redis.socket" ping
    export TEST_REDIS_URL="redis://:$password@127.0.0.1:$port"
}

start_postgres() {
    local port programs data=$folder/postgres as_owner=(env --chdir "$folder")
    programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -1)
    echo "$password" >"$folder/password"
    # PostgreSQL refuses to run as root.
    if [ "$EUID" = 0 ]; then
        chown -R postgres "$folder"
        as_owner+=(setpriv --reuid postgres --regid postgres --clear-groups)
    fi
    "${as_owner[@]}" "$programs/initdb" --pgdata "$data" --username tester --auth password \
        --pwfile "$folder/password" --no-locale --no-sync >/dev/null
    port=$(free_port)
    "${as_owner[@]}" "$programs/postgres" -D "$data" -h 127.0.0.1 -p "$port" -k "$data" -F >"$folder/postgres.log" 2>&1 &
    servers+=($!)
    await_server "$folder/postgres.log" "$programs/pg_isready" --host "$data" --port "$port"
    export TEST_POSTGRES="host=127.0.0.1 port=$port user=tester password=$password dbname=postgres"
}
