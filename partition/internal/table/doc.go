// Package table is the state machine of a data range: a command and a store batch in, an outcome out.
// It uses no Raft, network or clock. An error from it means that the store has failed.
//
// # Expiry and bulk deletes
//
// An expired entity is hidden by its range's closed time. The leader later deletes it through the log (upkeep). A rule that
// is replaced stays in the range until all that it expired is gone.
//
// A bulk delete is one command for each range. A few entities are deleted one by one. More are removed with range
// tombstones, so their rows are never read. Purging a table works the same way. Those tombstones (deleteUnread) are the only
// changes that don't pass through table.change, and a table with history has none until it is purged.
//
// # Time
//
// A range's closed time is replicated, only rises, and alone decides what has expired (clock.go). A write raises it to the
// leader's time, and is judged at the result. The Close command only raises it, and no later write gets a Timestamp at or
// below it. The range keeps its last Timestamp apart from its closed time, because an earlier release may have let that run
// ahead. Timestamps from the future, as a restore can bring, are recorded for their own table alone.
//
// A read hides an entity only if the closed time in the same snapshot has passed its expiry (visible.go). If only the
// leader's time has, the leader closes the range and reads again, and readers that wait share one entry
// (datarange/close.go). A follower leaves such a page to the leader. A backup's stream can't start again, so it closes the
// range first.
//
// # History
//
// The timeline is an index of a range's changes by time, and is built and inherited as the others are (timeline.go). A
// change's new value is the next version's old one, so no value is stored twice.
//
//   - An expiry has its entry in the timeline from the write on, at the time when it falls due. So the feed has it then,
//     though the entity is swept later.
//   - A truncation gives the table a new id, and lists the old as its predecessor. The feed reads the old id up to the
//     truncation, and then scans it as deletes.
//   - A bulk delete needs a version of each entity, so it is carried out as a staged write.
//   - The sweep follows the timeline, through the log (upkeep/history.go). A long read pins its time on the leaders. Pins
//     are not replicated, so a new leader waits a minute before it sweeps.
//
// # Heavy writes
//
// A few kilobytes of merges, or of entities with many indexes, can have hundreds of megabytes of effects. So a leader
// estimates each command's cost from the table's indexes and from a sample of the entities that writes meet
// (datarange/cost.go). It paces writes by that cost, and shares each log entry equally between tables by it. A wrong
// estimate costs only fairness, because apply counts the real cost.
//
// A write with more than 6 MiB of effects is staged (write_staged.go). Apply checks it and gives its outcome, but stores
// only its operations. Later commands carry those out 4 MiB at a time, and other tables have their turns in between. Reads
// of its table wait, and a split or any command that changes the table finishes it first. A node leads one such write at a
// time.
//
// When compaction falls behind, a leader slows its writes by degrees (store/pacing.go), well before Pebble would stall them.
// It goes by its own store, so a slow follower can still stall.
//
// # Deleted data
//
// An iterator steps over each tombstone and old version until compaction drops it. So a range remembers where it has long
// runs of them, and reads seek past those (records/gaps.go). It finds the runs from a sample of the writes, and from reads
// that meet one. A write cuts the run that it falls in before it commits, so no result depends on what is remembered.
//
// An overwrite leaves no tombstone. So a change that frees much of an entity's space also deletes an unused key beside it.
package table
