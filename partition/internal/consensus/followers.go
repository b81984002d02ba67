package consensus

import (
	"sync"
	"time"

	"trestle/proto/clusterpb"
)

const (
	// A follower hears of a commit with the next entry. If none comes in this time, it is told by itself.
	commitPushDelay = 250 * time.Millisecond
	// Under steady writes a follower always lacks a few entries. It counts as caught up if it lacked no more this recently.
	levelWithin = 3 * time.Second
)

// followers is what a leader has heard from the other replicas in its term. Raft keeps its own copy private.
type followers struct {
	mu        sync.Mutex
	term      uint64
	byReplica map[uint64]progress
}

type progress struct {
	// match is the last entry that the follower is known to hold, and told the last that it knows to be committed.
	match, matchTerm, told uint64
	// levelAt is when the follower last held all that the leader had to send it.
	levelAt, snapshotAt time.Time
	// answering is set unless the last call failed, and abandoned if Raft then stopped trying.
	answering, abandoned bool
	snapshotting         bool
	push                 *time.Timer
}

func (g *Group) progressOf(member *clusterpb.Member) progress {
	f := &g.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.term != g.Term() {
		return progress{}
	}
	return f.byReplica[member.Replica]
}

// update ignores news from an earlier term.
func (f *followers) update(term uint64, member *clusterpb.Member, change func(*progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if term > f.term {
		f.term, f.byReplica = term, make(map[uint64]progress)
	}
	if term == f.term {
		p := f.byReplica[member.Replica]
		change(&p)
		f.byReplica[member.Replica] = p
	}
}

// noteAppended records that a follower has taken an append, given the leader's last entry when it was sent.
func (g *Group) noteAppended(term uint64, to *clusterpb.Member, a *clusterpb.Append, leaderLast uint64) {
	match, matchTerm := a.PreviousIndex+uint64(len(a.Entries)), a.PreviousTerm
	if len(a.Entries) > 0 {
		matchTerm = a.Entries[len(a.Entries)-1].Term
	}
	g.followers.update(term, to, func(p *progress) {
		p.match, p.matchTerm, p.told, p.answering, p.abandoned = match, matchTerm, a.CommitIndex, true, false
		if match+maxAppendEntries >= leaderLast {
			p.levelAt = time.Now()
		}
	})
	if a.CommitIndex < match {
		g.pushCommitAfter(to, commitPushDelay)
	}
}

// abandon notes that Raft is about to be given an error, after which it would send the follower nothing until the next entry.
func (g *Group) abandon(term uint64, to *clusterpb.Member) {
	g.followers.update(term, to, func(p *progress) { p.answering, p.abandoned = false, true })
	g.alert()
}

// pushCommitAfter replaces any push that is already planned.
func (g *Group) pushCommitAfter(to *clusterpb.Member, delay time.Duration) {
	term := g.Term()
	g.followers.update(term, to, func(p *progress) {
		if p.push == nil {
			p.push = time.AfterFunc(delay, func() { g.pushCommit(term, to) })
		} else {
			p.push.Reset(delay)
		}
	})
}

// pushCommit tells a follower who leads, and how much of what it holds is committed. It is an append of no entries.
func (g *Group) pushCommit(term uint64, to *clusterpb.Member) {
	p := g.progressOf(to)
	push := &clusterpb.Append{PreviousIndex: p.match, PreviousTerm: p.matchTerm, CommitIndex: min(g.raft.CommitIndex(), p.match)}
	// The watchdog plans another when a node comes back.
	if !g.leads(to, term) || g.isDown(to) || g.Stalled() {
		return
	}
	reply, err := g.call(g.ctx, to, &clusterpb.RaftCall{Term: term, Kind: &clusterpb.RaftCall_Append{Append: push}})
	if g.raiseTerm(reply.GetTerm()); reply.GetSuccess() {
		g.followers.update(term, to, func(p *progress) { p.told = max(p.told, push.CommitIndex) })
	}
	if err != nil || push.CommitIndex < p.match {
		g.pushCommitAfter(to, commitPushDelay)
	}
}

// leads reports whether this replica still leads the given one in the given term.
func (g *Group) leads(to *clusterpb.Member, term uint64) bool {
	return g.Term() == term && g.IsLeader() && clusterpb.FindReplica(g.Members(), to.Replica) != nil && g.Term() == term
}

// isActive reports whether a follower is taking what it is sent.
func (g *Group) isActive(member *clusterpb.Member) bool {
	return g.progressOf(member).answering && !g.isDown(member)
}

func (g *Group) followerReport(member *clusterpb.Member) *clusterpb.FollowerReport {
	p := g.progressOf(member)
	_, last := g.log.bounds()
	caughtUp := g.isActive(member) && (p.match+maxEntriesInFlight >= last || time.Since(p.levelAt) < levelWithin)
	return &clusterpb.FollowerReport{Replica: member.Replica, Match: p.match, CaughtUp: caughtUp, Snapshotting: p.snapshotting}
}

// Followers returns what this replica, as leader, knows of the others.
func (g *Group) Followers() (reports []*clusterpb.FollowerReport) {
	for _, member := range g.others() {
		reports = append(reports, g.followerReport(member))
	}
	return reports
}
