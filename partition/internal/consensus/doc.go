// Package consensus runs Raft groups on hashicorp/raft, and is the only package that touches it.
//
// The library elects leaders and replicates the log. This package supplies what it lacks or gets
// wrong for our use: safe reads, truncation by size, snapshots that need no files, and a transport
// and a failure detector that many groups share. It knows nothing of what the commands mean.
//
// # Failure detection and elections
//
// Raft's timers never fire, so an idle range sends nothing and wakes nothing. No read relies on a lease, so a wrong
// suspicion can cost an election but never correctness.
//
//   - Nodes watch nodes (liveness.go). A node pings another every 125 ms, unless that is answering its calls. After five
//     intervals with no reply the other is down. Intervals that end late don't count, so a node that is short of CPU blames
//     nobody. A node whose sync has hung for 3 seconds says so in its replies, and is down too. If a node refuses
//     connections, its followers campaign at once.
//   - Each reply carries an epoch, which changes whenever the node stops leading any range. Its followers then ask whether
//     it still leads theirs.
//   - Each group has a watchdog (watchdog.go), which sleeps until one of those things changes. A leader without a majority
//     resigns. A follower without a leader waits for its turn, holds a pre-vote, and then has Raft campaign (election.go).
//     In case an alert was missed, it also looks every five to ten minutes.
//   - A follower hears of a commit with the next entry, or else by an empty append 250 ms later (followers.go).
//
// # Workarounds
//
// These are for hashicorp/raft v1.7.3. Check each before changing the version.
//
//   - VerifyLeader counts non-voters and old heartbeats, and AppliedIndex means "handed over". See read.go.
//   - A vote is stored in two writes. vote.go makes them one.
//   - A follower commits up to its own last entry, matched or not. sender.go clamps the commit index.
//   - Appends are limited by count alone, and success credits every entry. sender.go sends a large one in parts.
//   - A deposed leader goes on reading its log for followers. sender.go checks the term after the read.
//   - After failed appends it sleeps for up to 10 seconds. sender.go waits for the follower instead.
//   - The fast path for heartbeats races with the main loop. It is left off.
//   - Its installation of a snapshot can loop for ever. See partition/snapshot_install.go.
//   - A transfer of leadership can stick, and block all commands. The node reopens a group that is Wedged.
//   - A future that is queued at shutdown never resolves. See Group.wait.
//   - A candidate can take new voters during its pre-vote, and win with its old quorum. Its pre-vote is never used.
//   - Each group has its own timers, and a candidate that lost ignores TimeoutNow. watchdog.go does the timers' work, and
//     raiseTerm makes a follower of it.
//   - A voter refuses a candidate that it doesn't yet know as a voter, even the only one that can win. election.go has it
//     hear any candidate whose log is ahead.
//   - It reads entries by count, thousands ahead of the state machine. backlog.go hands it large ones without their data.
//   - Each group makes its own calls. transport.go shares streams.
package consensus
