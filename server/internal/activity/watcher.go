package activity

import (
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/proto/wait"
	"trestle/server/internal/parallel"
)

const (
	// All nodes measure at the same moments, and ask each other askDelay later.
	askDelay   = interval / 8
	askTimeout = interval * 3 / 4
	// A node or a quorum is missed after this many rounds. One may be this node's own fault, as after it was frozen.
	missedAfter = 2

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
	// withoutQuorum counts the rounds since every range last had one.
	withoutQuorum int
}

type peer struct {
	cursor *clusterpb.ActivityCursor
	// last is for a node of cluster version 3, which takes no samples itself.
	last  Reading
	heard bool
	// misses counts the rounds since it last answered.
	misses int
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	w.begin()
	meter := newProcessMeter()
	last := meter.complete(w.Read())
	for wait.Pause(ctx, time.Until(time.Now().Truncate(interval).Add(interval))) {
		reading := meter.complete(w.Read())
		if sample := sampleBetween(last, reading); sample != nil {
			w.Log.addSample(w.Log.self, reading.at, sample)
		}
		if reading.DiskStalled && !last.DiskStalled {
			w.Log.Note("node", w.Log.self, "Its disk has stalled")
		}
		last = reading
		if w.Log.noteElections(); wait.Pause(ctx, askDelay) {
			w.askPeers(ctx)
		}
	}
}

// begin takes up an outage that the last run did not see the end of.
func (w *Watcher) begin() {
	w.peers = make(map[string]*peer)
	if w.outageIsOpen() {
		w.withoutQuorum = missedAfter
	}
}

// outageIsOpen reports whether the last word on the quorum, from any node, is that it was lost.
func (w *Watcher) outageIsOpen() bool {
	last := w.Log.Events(1, func(e *clusterpb.Event) bool { return e.Kind == "quorum" })
	return len(last) > 0 && last[0].Text != quorumIsBack
}

func (w *Watcher) askPeers(ctx context.Context) {
	alive := w.Cluster.Nodes()
	others := slices.DeleteFunc(slices.Clone(alive), func(node string) bool { return node == w.Log.self })
	for _, node := range others {
		if w.peers[node] == nil {
			w.peers[node] = &peer{cursor: new(clusterpb.ActivityCursor)}
		}
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := parallel.Map(others, func(node string) bool { return w.ask(asking, node, w.peers[node]) })
	if ctx.Err() != nil || len(alive) == 0 {
		return
	}
	answered := map[string]bool{w.Log.self: true}
	for i, node := range others {
		answered[node] = answers[i]
	}
	isMember := func(node string) bool { return slices.Contains(alive, node) || w.Catalog.Node(node) != nil }
	for node, p := range w.peers {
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
		p.cursor = resp.Cursor
		w.Log.add(resp.Activity)
		return true
	}

	reading := Reading{Traffic: resp.Traffic, at: time.Now()}
	if sample := sampleBetween(p.last, reading); sample != nil {
		w.Log.addSample(node, reading.at, sample)
	}
	p.last = reading
	process := &clusterpb.Process{Node: w.Catalog.Node(node), Started: resp.Traffic.GetSince()}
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
	var lost []uint64
	for _, r := range ranges {
		if r.LacksMajority(func(node string) bool { return answered[node] }) {
			lost = append(lost, r.Id)
		}
	}
	if len(lost) > 0 {
		if w.withoutQuorum++; w.withoutQuorum == missedAfter {
			w.Log.witness("quorum", "", "Lost the quorum of "+clusterpb.CountRanges(lost), lost...)
		}
	} else if len(ranges) > 0 {
		if w.withoutQuorum >= missedAfter && w.outageIsOpen() {
			w.Log.witness("quorum", "", quorumIsBack)
		}
		w.withoutQuorum = 0
	}
}
