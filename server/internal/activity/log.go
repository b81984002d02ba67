// Package activity keeps the cluster's recent past for the console: a day of each node's samples, and the latest events.
//
// Each node measures itself, copies what the others have measured, and stores it all in a file of its own. So any node can
// show the whole cluster's past without a quorum, and that of a node that is down. None of it goes through Raft, and
// nothing depends on it.
package activity

import (
	"cmp"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
)

// keptDeparted bounds the histories of nodes that are no longer in the cluster. Each restart of a router-only node leaves one.
const keptDeparted = 16

// Log is what one node knows of the past. It is safe for concurrent use. The messages in it never change, so they are shared.
type Log struct {
	self string
	run  uint64
	// began has Go's monotonic reading.
	began time.Time
	// clockError is how far the wall clock is ahead, in nanoseconds.
	clockError atomic.Int64

	mu sync.Mutex
	// revision rises with each change, and each part has that of its last one.
	revision  uint64
	histories map[string]*history
	// events has each kind's in the order of their times.
	events map[string][]revised[*clusterpb.Event]
	// elected has the ranges that the node has won since it last noted any.
	elected []uint64
	// lag is how much longer than a round another node may go unasked.
	lag time.Duration
}

type revised[T any] struct {
	value    T
	revision uint64
}

// NewLog returns the log of a node that has just started, with what the records of its file hold.
func NewLog(process *clusterpb.Process, stored [][]byte) *Log {
	l := &Log{
		self: process.Node.Id, run: rand.Uint64(), began: time.Now(),
		histories: make(map[string]*history), events: make(map[string][]revised[*clusterpb.Event]),
	}
	for _, record := range stored {
		if part := new(clusterpb.Activity); proto.Unmarshal(record, part) == nil {
			l.add(part)
		}
	}
	l.add(&clusterpb.Activity{Histories: []*clusterpb.History{{Node: l.self, Process: process}}})
	l.Note("node", l.self, "Started")
	return l
}

func (l *Log) add(part *clusterpb.Activity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revision++
	for _, added := range part.GetHistories() {
		l.history(added.Node).add(added, l.revision)
	}
	for _, event := range part.GetEvents() {
		l.addEvent(event)
	}
}

// history needs l.mu.
func (l *Log) history(node string) *history {
	if l.histories[node] == nil {
		l.histories[node] = newHistory(node)
	}
	return l.histories[node]
}

// addSample counts a measurement that has just ended towards a node's step of each length.
func (l *Log) addSample(node string, ended time.Time, measured *clusterpb.Sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revision++
	l.history(node).accumulate(ended, measured, l.revision)
}

// changesSince returns the events, and then each history, a part at a time so that they are never all decoded at once.
// It leaves out other nodes' histories unless it is asked for all. A part may have changes that came after latest.
func (l *Log) changesSince(revision uint64, all bool) (parts iter.Seq[*clusterpb.Activity], latest uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var events []*clusterpb.Event
	for _, ofKind := range l.events {
		for _, event := range ofKind {
			if event.revision > revision {
				events = append(events, event.value)
			}
		}
	}
	changed := slices.DeleteFunc(slices.Collect(maps.Values(l.histories)), func(h *history) bool {
		return h.revision <= revision || !all && h.node != l.self
	})
	return func(yield func(*clusterpb.Activity) bool) {
		for i, more := 0, yield(&clusterpb.Activity{Events: events}); more && i < len(changed); i++ {
			l.mu.Lock()
			changes := changed[i].changesSince(revision)
			l.mu.Unlock()
			more = yield(&clusterpb.Activity{Histories: []*clusterpb.History{changes}})
		}
	}, l.revision
}

// Share answers another node.
func (l *Log) Share(after *clusterpb.ActivityCursor) *clusterpb.ActivityResponse {
	var revision uint64
	if after.Run == l.run {
		revision = after.Revision
	}
	parts, latest := l.changesSince(revision, false)
	changes := new(clusterpb.Activity)
	for part := range parts {
		changes.Events, changes.Histories = append(changes.Events, part.Events...), append(changes.Histories, part.Histories...)
	}
	return &clusterpb.ActivityResponse{Activity: changes, Cursor: &clusterpb.ActivityCursor{Run: l.run, Revision: latest}}
}

// noteRound is told which nodes answer, and how much longer than a round each may go unasked.
func (l *Log) noteRound(answers map[string]bool, lag time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lag = lag
	for node, h := range l.histories {
		h.silent = !answers[node]
	}
}

// forgetDeparted keeps the histories of the members, and of the last few other nodes to be heard from.
func (l *Log) forgetDeparted(isMember func(node string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	departed := slices.DeleteFunc(slices.Collect(maps.Keys(l.histories)), func(node string) bool { return node == l.self || isMember(node) })
	slices.SortFunc(departed, func(a, b string) int {
		return cmp.Compare(l.histories[b].latest.GetStart(), l.histories[a].latest.GetStart())
	})
	for _, node := range departed[min(len(departed), keptDeparted):] {
		delete(l.histories, node)
	}
}

// Latest returns a node's last known run, or nil, and its last sample, or nil if that is not recent.
func (l *Log) Latest(node string, now time.Time) (*clusterpb.Process, *clusterpb.Sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.histories[node]
	if h == nil {
		return nil, nil
	} else if !h.isCurrent(now, l.lag) {
		return h.process.value, nil
	}
	return h.process.value, h.latest
}

// NameNodes adds what the log has of the nodes that a status knows only by their ids, as it does while the catalog can't be read.
func (l *Log) NameNodes(status *clusterpb.StatusResponse) {
	for _, n := range status.Nodes {
		if process, _ := l.Latest(n.Node.Id, l.Now()); n.Node.Address == "" && process.GetNode() != nil {
			n.Node = proto.CloneOf(n.Node)
			n.Node.Name, n.Node.Address, n.Node.Zone = process.Node.Name, process.Node.Address, process.Node.Zone
		}
	}
}
