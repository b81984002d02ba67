package activity

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/proto/wait"
	"trestle/server/internal/human"
	"trestle/server/internal/parallel"
)

const (
	// All nodes measure at the same moments, and ask each other askDelay later.
	askDelay   = interval / 8
	askTimeout = interval * 3 / 4
	// A node or a quorum is missed after this many rounds. One may be this node's own fault, as after it was frozen.
	missedAfter = 2
	// No round takes this long unless the whole process was held up.
	frozenAfter = 4 * interval
	// In a larger cluster the others take turns, so that a round asks only about this many.
	askedEachRound = 16
	// Each is asked within this many rounds all the same, which is before an idle connection closes.
	longestTurn = 25

	quorumIsBack = "Every range has a quorum again"
)

// Cluster reaches the nodes.
type Cluster interface {
	// Nodes returns those that are taken for alive, and none before this one is in a cluster.
	Nodes() []string
	Activity(ctx context.Context, node string, req *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error)
}

// Watcher fills a Log.
type Watcher struct {
	Log     *Log
	Cluster Cluster
	Catalog *registry.Registry
	// Held returns the ranges that the node has replicas of, which is all that it knows of until it has read the catalog.
	Held func() []*clusterpb.RangeDescriptor
	Read func() Reading

	peers map[string]*peer
	round int
	// withoutQuorum counts the rounds since each range that lacks one last had one.
	withoutQuorum map[uint64]int
	// inOutage lasts from a lost quorum until every range has one.
	inOutage bool
	// diskStalled counts the rounds since the disk last worked.
	diskStalled int
}

type peer struct {
	cursor *clusterpb.ActivityCursor
	// last is for a node of cluster version 3, which takes no samples itself.
	last  Reading
	heard bool
	// misses counts the times that it has failed to answer since it last did, and waited the rounds since it was asked.
	misses, waited int
}

// isDue reports whether a peer must be asked out of its turn: to be sure that it is gone, or to measure it.
func (p *peer) isDue() bool { return p.misses > 0 && p.misses < missedAfter || p.last.Traffic != nil }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	w.begin()
	meter := newProcessMeter()
	last := meter.complete(w.Read())
	for wait.Pause(ctx, interval-time.Duration(w.Log.Now().UnixNano())%interval) {
		reading := meter.complete(w.Read())
		w.Log.correctClock(reading.ClockError)
		if sample := sampleBetween(last, reading); sample != nil {
			w.Log.addSample(w.Log.self, w.Log.Now(), sample)
		}
		w.noteStall(reading.at.Sub(last.at), reading.DiskStalled)
		last = reading
		if w.Log.noteElections(); wait.Pause(ctx, askDelay) {
			w.askPeers(ctx)
		}
	}
}

// noteStall tells a node that has been frozen, whose writes are all overdue when it wakes, from one with a bad disk.
func (w *Watcher) noteStall(sinceLastRound time.Duration, diskStalled bool) {
	switch {
	case sinceLastRound > frozenAfter:
		w.Log.Note("node", w.Log.self, fmt.Sprint("Stood still for about ", human.Duration(sinceLastRound.Round(time.Second))))
	case diskStalled:
		if w.diskStalled++; w.diskStalled == missedAfter {
			w.Log.Note("node", w.Log.self, "Its disk has stalled")
		}
	default:
		if w.diskStalled >= missedAfter {
			w.Log.Note("node", w.Log.self, "Its disk works again")
		}
		w.diskStalled = 0
	}
}

// begin takes up an outage that the last run did not see the end of.
func (w *Watcher) begin() {
	// Nodes that start together must not all ask the same few.
	w.peers, w.round = make(map[string]*peer), rand.IntN(longestTurn)
	outage := w.openOutage()
	w.withoutQuorum, w.inOutage = make(map[uint64]int), outage != nil
	for _, id := range outage.GetRanges() {
		w.withoutQuorum[id] = missedAfter
	}
}

// openOutage returns the last word on the quorum, from any node, if it is that one was lost.
func (w *Watcher) openOutage() *clusterpb.Event {
	last := w.Log.Events(1, func(e *clusterpb.Event) bool { return e.Kind == "quorum" })
	if len(last) == 0 || last[0].Text == quorumIsBack {
		return nil
	}
	return last[0]
}

// takeTurns returns the nodes to ask in the next round, and those that wait for a later one.
func (w *Watcher) takeTurns(alive []string) (asked []string, waiting map[string]bool, rounds int) {
	others := slices.DeleteFunc(slices.Sorted(slices.Values(alive)), func(node string) bool { return node == w.Log.self })
	rounds, waiting = min(max(1, (len(others)+askedEachRound-1)/askedEachRound), longestTurn), make(map[string]bool)
	w.round++
	for i, node := range others {
		if w.peers[node] == nil {
			w.peers[node] = &peer{cursor: new(clusterpb.ActivityCursor)}
		}
		// A change of members moves the turns, and must not make one wait longer.
		if p := w.peers[node]; (w.round+i)%rounds == 0 || p.waited+1 >= rounds || p.isDue() {
			asked, p.waited = append(asked, node), 0
		} else {
			waiting[node] = true
			p.waited++
		}
	}
	return asked, waiting, rounds
}

func (w *Watcher) askPeers(ctx context.Context) {
	alive := w.Cluster.Nodes()
	asked, waiting, rounds := w.takeTurns(alive)
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := parallel.Map(asked, func(node string) bool { return w.ask(asking, node, w.peers[node]) })
	if ctx.Err() != nil || len(alive) == 0 {
		return
	}
	answered := map[string]bool{w.Log.self: true}
	for node := range waiting {
		answered[node] = w.peers[node].misses == 0
	}
	for i, node := range asked {
		answered[node] = answers[i]
	}
	w.Log.noteRound(answered, time.Duration(rounds-1)*interval)
	isMember := func(node string) bool { return slices.Contains(alive, node) || w.Catalog.Node(node) != nil }
	for node, p := range w.peers {
		if waiting[node] {
			continue
		}
		if w.noteAnswer(node, p, answered[node]); p.misses >= missedAfter && !isMember(node) {
			delete(w.peers, node)
		}
	}
	w.noteQuorum(answered)
	// Without the catalog, a member that is down would pass for one that has left.
	if w.Catalog.Revision() > 0 {
		w.Log.forgetDeparted(isMember)
	}
}

func (w *Watcher) ask(ctx context.Context, node string, p *peer) (answered bool) {
	resp, err := w.Cluster.Activity(ctx, node, &clusterpb.ActivityRequest{After: p.cursor})
	if err != nil {
		return false
	}
	if resp.Cursor != nil {
		p.cursor, p.last = resp.Cursor, Reading{}
		w.Log.add(resp.Activity)
		return true
	}

	reading := Reading{Traffic: resp.Traffic, at: time.Now()}
	if sample := sampleBetween(p.last, reading); sample != nil {
		discountErrors(sample)
		w.Log.addSample(node, w.Log.Now(), sample)
	}
	p.last = reading
	// Without a quorum, a node that has restarted has only the name that it stored.
	known, _ := w.Log.Latest(node, w.Log.Now())
	process := &clusterpb.Process{Node: cmp.Or(w.Catalog.Node(node), known.GetNode()), Started: resp.Traffic.GetSince()}
	w.Log.add(&clusterpb.Activity{Histories: []*clusterpb.History{{Node: node, Process: process}}, Events: resp.Events})
	return true
}

// noteAnswer says nothing of a node that this run has never heard from, which has been gone for who knows how long.
func (w *Watcher) noteAnswer(node string, p *peer, answered bool) {
	if !answered {
		if p.misses++; p.heard && p.misses == missedAfter {
			w.Log.witness("node", node, "Does not answer")
		}
		return
	}
	if p.heard && p.misses >= missedAfter {
		w.Log.witness("node", node, "Answers again")
	}
	p.heard, p.misses = true, 0
}

func (w *Watcher) noteQuorum(answered map[string]bool) {
	ranges := w.Catalog.Ranges()
	if len(ranges) == 0 {
		ranges = w.Held()
	}
	if len(ranges) == 0 {
		return
	}
	var lost []uint64
	rounds, hasSpread := make(map[uint64]int), false
	for _, r := range ranges {
		if !r.LacksMajority(func(node string) bool { return answered[node] }) {
			continue
		}
		if rounds[r.Id] = w.withoutQuorum[r.Id] + 1; rounds[r.Id] >= missedAfter {
			lost, hasSpread = append(lost, r.Id), hasSpread || rounds[r.Id] == missedAfter
		}
	}
	switch w.withoutQuorum = rounds; {
	case hasSpread:
		w.Log.witness("quorum", "", "Lost the quorum of "+clusterpb.CountRanges(lost), lost...)
		w.inOutage = true
	case len(rounds) == 0:
		if w.inOutage && w.openOutage() != nil {
			w.Log.witness("quorum", "", quorumIsBack)
		}
		w.inOutage = false
	}
}
