#!/bin/sh
# Runs three "trestle serve" nodes on this machine, as they would run on three, and makes a cluster of them.
# It prints the connection string, and stops the nodes on Ctrl-C or SIGTERM. Run it again to resume the cluster.
#
# Usage: deploy/local-cluster.sh DIR [PORT]
# The nodes are on PORT (10002), +10 and +20. TRESTLE names the program, if it is not bin/trestle.
set -eu

dir=${1:?usage: local-cluster.sh DIR [PORT]}
port=${2:-10002}
trestle=${TRESTLE:-$(dirname "$0")/../bin/trestle}

umask 077
mkdir -p "$dir"
if [ ! -s "$dir/cluster-secret" ]; then
	od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$dir/cluster-secret"
fi

# Each of the commands below reads these.
export TRESTLE_CLUSTER_SECRET_FILE="$dir/cluster-secret"
export TRESTLE_JOIN="127.0.0.1:$port,127.0.0.1:$((port + 10)),127.0.0.1:$((port + 20))"

pids=
stop_nodes() {
	for pid in $pids; do
		kill "$pid" 2>/dev/null || true
	done
	wait
}
trap stop_nodes EXIT
trap 'exit 0' INT TERM

for node in 1 2 3; do
	"$trestle" serve --data "$dir/node$node" --port $((port + 10 * (node - 1))) &
	pids="$pids $!"
done

"$trestle" init --if-needed >/dev/null
"$trestle" account keys trestle --connection-string

# The others go on if one node ends, so that failures can be tried.
failed=
for pid in $pids; do
	wait "$pid" || failed=yes
done
[ -z "$failed" ]
