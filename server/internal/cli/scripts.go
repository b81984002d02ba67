package cli

import "github.com/spf13/cobra"

func newScriptsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "scripts",
		Short: "What a script can rely on: streams, exit codes and JSON",
		Long: `Data goes to standard output, and all else to standard error. A failure exits with 1. "cluster verify" and "copy" also use 2.
A command that deletes asks first, except for "transact". With no terminal to ask on, it needs --yes.

Other users of a machine can see a flag, but not a variable, so give keys in variables or files.
An empty key is "". If a key starts with a hyphen, give the flags first and then --.
The form "table" is for reading, and cuts values at 60 characters. The other forms lose nothing.

JSON may gain fields, but none is renamed or removed.

cluster status     cluster, version, health, problems, replicas, ranges, size_bytes, last_backup, leaderless_ranges,
                   under_replicated_ranges, and these lists:
  nodes            id, name, address, version, zone, up, draining, disk_low, clock_wrong, replicas, leaders, size_bytes, load,
                   disk_bytes, disk_free_bytes, set_aside_bytes, encryption (null, or key, done, pending_bytes, problem),
                   state (the first that applies of drained, dead, down, stopping, draining, router-only and up)
  differing_ranges range, replicas (node, checksum, entities)
  ranges_ahead     range, seconds
  hot_partitions, large_partitions
                   range, account, table, partition_key
cluster ranges     a list of id, catalog, start, end, generation, leader, size_bytes, load, wanted_replicas,
                   replicas (node, address, zone, voter, healthy)
cluster drain      node, address, draining, drained; with --except, a list of those
cluster replicas   replicas, previous, reached
cluster verify     result (identical, different or unchecked), ranges (id, result, index, problem,
                   replicas (node, address, checksum, problem))
cluster upgrade    version, previous
cluster token      token, expires
standby promote    cluster, moment, lossless

account create, keys, rotate, undelete
                   name, keys, connection_string; an undelete into a newer account gives name, tables
account list       a list of name, tables, rate_limit, deleting
account limit      name, rate_limit
account delete     name, tables, kept_until

backup, backup verify
                   location, id, cluster, started, moment, finished, has_keys, encrypted, entities, size_bytes, accounts,
                   tables (account, name, entities), and where they apply parent, changes, left_out, as_of, only_checksums
backup list        backups (location, id, cluster, moment, started, parent, encrypted, size_bytes, state, problem),
                   spans (cluster, from, to)
backup prune       deleted, needed (both as the backups of a list), kept, freed_bytes, journal_freed_bytes, dry_run
restore            location, id, moment, as_of, accounts, tables, entities, expired, already_restored, left_out

table deleted      a list of name, id, cause, deleted_at, kept_until
entity get         the entity, with its ETag in odata.etag
query --group-by   count, group, and each aggregate by its property, as in "sum":{"Count":17}
transact           timestamp, etag, entities; for a refusal, error (code, message, line, table, partition_key, row_key)
copy               a line for each difference: table, target_table, partition_key, row_key, source, target,
                   difference (only-in-source, only-in-target, different, or table with a detail),
                   and from a mirror action (add, change or delete)`,
	}
}
