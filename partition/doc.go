// Package partition is the life of the replicas that one node holds: it opens them, passes routers' calls
// to them, splits and merges them, replaces their state with snapshots, and removes them.
//
// # Logs and snapshots
//
// The state is already on disk, so there are no snapshot files. A replica syncs its state, and then drops the entries that
// every member holds, mostly before Pebble has written them a second time. For a member that is behind, the log may grow to
// twice --raft-log-size. It is then cut back to that size, but keeps what a live follower still needs.
//
// A follower that needs more gets a stream of the leader's current state. It writes that to table files, stops the group,
// ingests the files in place of its old keys, and opens the group again. Opening mends the log to follow the state, so a
// crash at any step needs no recovery of its own. Every range begins at index 10, so a replica that missed the beginning
// must take a snapshot rather than replay entries onto nothing.
//
// # After a merge
//
//   - Generations. The merged range's is above both old ones. So a descriptor that holds another range's first key, at a
//     higher generation, proves that range gone (Supersedes). Routers, surveys and recovery all go by that.
//   - Retries. The right range's outcomes stay on each node for at least four minutes, and any of them answers a write that
//     is in doubt (absorbed.go). The left range refuses a write whose base is from before the merge, since it may once have
//     said that the key was elsewhere.
//   - A replica that missed the commit takes a snapshot, and buries its frozen neighbour in the same ingest.
//
// # Making and removing replicas
//
// Replica ids are never reused. A node makes a replica when a leader first calls it. The replica has no state, so it may
// vote but not campaign, and it gets a snapshot. A node refuses a snapshot that overlaps another of its replicas, until that
// one has split or gone.
//
// A replica that has no leader asks the range's leader for the committed members (partition/remove.go). It is deleted if
// they leave it out, or if the range has merged away. It leaves a tombstone, so that a late message can't bring it back
// without its vote.
package partition
