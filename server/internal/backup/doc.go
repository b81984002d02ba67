// Package backup takes, checks and restores backups. It runs in the operator's command, not in a node.
//
// # The files
//
//   - ID-NNNNNN.zst: A part: about 8 MiB of one range's entities or changes, compressed with Zstandard.
//   - ID-NNNNNN.index: That part's keys and Timestamps, for the next backup.
//   - ID-keys.age: If asked for: a JSON object from each account's name to its two keys in base64, and from
//     ACCOUNT/NAME/CREATED to a list of one named key, encrypted with age.
//   - ID-begun, ID-after-PARENT: Nothing. While a backup runs, they keep others out of its folder, and a prune from its
//     parent.
//   - manifest.json: All else. It is written last, and only if the ranges cover each key exactly once.
//
// In an encrypted backup the parts end in .zst.age, and the whole manifest is ID-manifest.json.age. age -d decrypts either.
//
// The manifest is {"sha256": ..., "backup": {...}}. The checksum is of the lines between the first and the last, as sed
// '1d;$d' manifest.json | sha256sum prints it.
//
//   - format, cluster_version: 2, and the cluster's version. A release refuses a backup in which either is newer than it
//     knows. Format 1 has no chains, index or encryption. It still restores, and a cluster of version 3 gets it unless it is
//     encrypted.
//   - id, cluster, started, moment, finished: Which backup, of which cluster, and when.
//   - parent: For an incremental backup, the id and the folder of the one before it.
//   - covers: The time from which a journal is needed, and the ids of the tables that it can bring up to date.
//   - index: name, bytes and sha256 of each file of the index.
//   - encrypted_to, contents, files: If it is encrypted: a fingerprint of the recipients, the file with the whole manifest,
//     and the other files. manifest.json then leaves the fields below empty.
//   - accounts: Each with name, and record: the Account of proto/clusterpb/catalog.proto in base64, without keys.
//   - tables: Each with account, name, id, entities, and record: its whole Table.
//   - left_out: If any table was left out: each with account, name, reason, and only_entities if the table is there but
//     empty.
//   - trail, operators: The retention and the parts of the audit trail, each an AuditRecords of
//     proto/clusterpb/access.proto; and who had a role in the cluster.
//   - keys: The file of keys, if there is one.
//   - ranges: In order, each with the keys start and end in base64, and its parts in order. A part has name, bytes, sha256,
//     and entities by table id.
//
// Once decompressed, a part is a sequence of runs. Numbers are unsigned varints, as in protobuf.
//
//	run = table id · number of rows · length of the rows · rows
//	row = length · position · length · value
//
// A position is the PartitionKey and the RowKey as proto/keys/text.go encodes them. A value is the Timestamp and the
// properties as proto/entity/codec.go does, or is empty for a delete. Both are the forms that nodes store. A run whose table
// the manifest doesn't list is of one that has been deleted, and is ignored.
//
// A journal is a folder whose name ends in -journal. Its journal.json names the cluster. Each other file is
// FROM-TO-CATALOG-SUM.KIND.zst, with .age if it is encrypted. Times are in units of 100 ns since 1970, and SUM is the first
// half of the file's SHA-256.
//
//   - segment: Every change after FROM and up to TO, as rows whose position is the moment and the entity's stored key. The
//     first row's is JSON that names the overflows and catalogs that it needs. CATALOG is the oldest catalog's TO.
//   - overflow: The first changes of a segment that is too large for one file.
//   - catalog: accounts, tables and keys as JSON, as they became at some time from FROM to TO.
package backup
