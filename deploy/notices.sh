#!/usr/bin/env bash
# Prints the licences of the modules in the trestle command, which ask to be shipped with it.
set -euo pipefail
cd "$(dirname "$0")/.."

for system in linux darwin windows; do
	CGO_ENABLED=0 GOOS=$system go list -buildvcs=false -deps \
		-f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./server/cmd/trestle
done | LC_ALL=C sort -u | while read -r module dir; do
	files=$(find "$dir" -maxdepth 2 -type f | grep -iE '/(licen[cs]es?|copying|notice)(\.(md|txt))?$|/licenses/[^/]*$' | LC_ALL=C sort) || {
		echo "$module has no licence file" >&2
		exit 1
	}
	printf '\n======== %s\n\n' "$module"
	while read -r file; do
		cat "$file"
	done <<<"$files"
done

printf '\n======== The web console\n\n'
cat server/internal/console/dist/licenses.txt
