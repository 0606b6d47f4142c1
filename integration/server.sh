# What the server scripts share. Each defines start, which sets pid and address, and may define fetch.
# Servers listen on loopback, or on STREAMD_TEST_HOST. SIGUSR1 to `serve` kills the server and starts
# it again on the same data. `fetch` only downloads what the server needs.
# shellcheck shell=bash

here=$(cd "$(dirname "$0")" && pwd)
host=${STREAMD_TEST_HOST:-127.0.0.1}

fetch() { :; }

listening() { (exec 3<>"/dev/tcp/$host/$1") 2>/dev/null; }

# Prints an unused port, other than those given, below the range that outgoing connections draw from.
free_port() {
	local port
	while port=$((20000 + RANDOM % 10000)) && { [[ " $* " == *" $port "* ]] || listening "$port"; }; do :; done
	echo "$port"
}

fail() {
	tail -n 40 "$data/output" >&2
	echo "$(basename "$0"): the server $1" >&2
	exit 1
}

# Waits until a command succeeds, for as long as the server runs.
await() {
	local deadline=$((SECONDS + 120))
	until "$@" >/dev/null 2>&1; do
		kill -0 "$pid" 2>/dev/null || fail "stopped while starting"
		((SECONDS < deadline)) || fail "did not start within two minutes"
		sleep 0.1
	done
}

stop() {
	if [[ -n ${pid:-} ]]; then
		kill "-${stop_signal:-KILL}" "$pid" 2>/dev/null || true
		wait "$pid" 2>/dev/null || true
	fi
}

# main VARIABLE DEFAULT_PORT ARGUMENTS... runs a command beside the server, or serves.
main() {
	local variable=$1 default_port=$2
	shift 2
	if [[ ${1:-} == run && $# -gt 1 || $* == fetch ]]; then
		port=0
	elif [[ ${1:-} == serve && $# -le 2 ]]; then
		port=${2:-$default_port}
	else
		echo "usage: $0 run COMMAND... | serve [PORT] | fetch" >&2
		exit 2
	fi
	((port > 0)) || port=$(free_port)
	data=$(mktemp -d)
	trap 'stop; rm -rf "$data"' EXIT
	trap 'exit 130' INT
	trap 'exit 143' TERM HUP
	fetch
	[[ $1 != fetch ]] || return 0
	start
	if [[ $1 == run ]]; then
		env "$variable=$address" "${@:2}"
		return
	fi
	trap 'again=true' USR1
	while true; do
		local again=false
		echo "The server is ready: $variable=$address" >&2
		while ! $again && kill -0 "$pid" 2>/dev/null; do wait "$pid" || true; done
		$again || fail "stopped"
		stop
		start
	done
}
