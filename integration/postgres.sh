#!/usr/bin/env bash
# Runs PostgreSQL on loopback, with its data in a temporary folder.
#
#   integration/postgres.sh run COMMAND...   run a command with STREAMD_TEST_POSTGRES set
#   integration/postgres.sh serve [PORT]     run until interrupted, on port 5432 or PORT (0 for any)
#
# It needs initdb and postgres, on the PATH or where Debian's package puts them.
set -euo pipefail
source "$(dirname "$0")/server.sh"

for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done
as=()

initialise() {
	echo only-for-tests >"$data/password"
	if ((EUID == 0)); then # which PostgreSQL refuses to run as
		chown -R postgres "$data"
		as=(setpriv --reuid postgres --regid postgres --clear-groups)
	fi
	"${as[@]}" env -C "$data" initdb --no-sync --encoding UTF8 --locale C --username streamd --pwfile password --auth scram-sha-256 db \
		>"$data/output" 2>&1 || fail "could not make its data folder"
	echo "host all all samenet scram-sha-256" >>"$data/db/pg_hba.conf"
	printf '%s\n' 'wal_level = logical' 'max_replication_slots = 40' 'max_wal_senders = 40' 'max_connections = 200' >>"$data/db/postgresql.conf"
}

start() {
	[[ -d $data/db ]] || initialise
	"${as[@]}" env -C "$data" postgres -D db -h "$host" -p "$port" -k '' >>"$data/output" 2>&1 &
	pid=$! stop_signal=QUIT address=postgres://streamd:only-for-tests@$host:$port/postgres
	await pg_isready -h "$host" -p "$port"
}

main STREAMD_TEST_POSTGRES 5432 "$@"
