package activity

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

const (
	// KeptOfEachKind is counted by kind, so that the elections that follow an outage don't push the outage out.
	KeptOfEachKind = 200
	maxTextRunes   = 500
	// An event about more ranges is listed with only the first of them.
	maxRanges = 1000
	// Two witnesses who say the same within this time have seen the same.
	sameSighting = 30 * time.Second
	// The console of cluster version 3 shows this many events.
	sharedWithVersion3 = 100
)

// Note adds an event about a node. It doesn't wait for anything.
func (l *Log) Note(kind, node, text string, ranges ...uint64) {
	l.note(&clusterpb.Event{Kind: kind, Node: node, Text: text, Ranges: ranges})
}

// witness is Note for what other nodes may see too.
func (l *Log) witness(kind, node, text string, ranges ...uint64) {
	l.note(&clusterpb.Event{Kind: kind, Node: node, Text: text, Ranges: ranges, Witness: l.labelOf(l.self)})
}

func (l *Log) note(event *clusterpb.Event) {
	event.Time, event.Label = int64(entity.TicksOf(l.Now())), l.labelOf(event.Node)
	// One text that can't be encoded would keep all the rest from being stored.
	event.Text = fmt.Sprintf("%.*s", maxTextRunes, strings.ToValidUTF8(event.Text, "?"))
	event.Ranges = slices.Clone(event.Ranges[:min(len(event.Ranges), maxRanges)])
	l.add(&clusterpb.Activity{Events: []*clusterpb.Event{event}})
}

func (l *Log) labelOf(node string) string {
	process, _ := l.Latest(node, l.Now())
	return process.GetNode().ShortLabel()
}

// NoteElection is told of each range that this node wins. Those of one interval make one event.
func (l *Log) NoteElection(rangeID uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i, found := slices.BinarySearch(l.elected, rangeID); !found {
		l.elected = slices.Insert(l.elected, i, rangeID)
	}
}

func (l *Log) noteElections() {
	l.mu.Lock()
	won := l.elected
	l.elected = nil
	l.mu.Unlock()
	if len(won) == 1 {
		l.Note("election", l.self, fmt.Sprint("Became the leader of range ", won[0]), won...)
	} else if len(won) > 1 {
		l.Note("election", l.self, "Became the leader of "+clusterpb.CountRanges(won), won...)
	}
}

func compareEvents(a, b *clusterpb.Event) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Text, b.Text))
}

// addEvent leaves one that it has as it is, or nodes would pass it round for ever. It needs l.mu.
func (l *Log) addEvent(event *clusterpb.Event) {
	events := l.events[event.Kind]
	i, found := slices.BinarySearchFunc(events, event, func(kept revised[*clusterpb.Event], event *clusterpb.Event) int {
		return compareEvents(kept.value, event)
	})
	if found || event.Witness != "" && (repeats(event, slices.Backward(events[:i])) || repeats(event, slices.All(events[i:]))) {
		return
	}
	events = slices.Insert(events, i, revised[*clusterpb.Event]{event, l.revision})
	l.events[event.Kind] = slices.Delete(events, 0, max(0, len(events)-KeptOfEachKind))
}

// repeats reports whether the nearest sighting of the same node, in one direction of time, is the same one.
func repeats(event *clusterpb.Event, others iter.Seq2[int, revised[*clusterpb.Event]]) bool {
	for _, each := range others {
		if other := each.value; other.Witness != "" && other.Node == event.Node {
			apart := entity.Ticks(other.Time).Time().Sub(entity.Ticks(event.Time).Time()).Abs()
			return other.Text == event.Text && apart < sameSighting
		}
	}
	return false
}

// Events returns those that are chosen, newest first, and at most so many of each kind.
func (l *Log) Events(ofEachKind int, chosen func(*clusterpb.Event) bool) (found []*clusterpb.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, events := range l.events {
		most := len(found) + ofEachKind
		for _, event := range slices.Backward(events) {
			if len(found) < most && chosen(event.value) {
				found = append(found, event.value)
			}
		}
	}
	slices.SortFunc(found, func(a, b *clusterpb.Event) int { return compareEvents(b, a) })
	return found
}

// OwnEvents is for the console of cluster version 3, which joins all nodes' lists and so must get each event from only one.
func (l *Log) OwnEvents() []*clusterpb.Event {
	// One without a label came from a node of that version, which lists it itself.
	events := l.Events(sharedWithVersion3, func(event *clusterpb.Event) bool { return event.Node == l.self && event.Label != "" })
	events = events[:min(len(events), sharedWithVersion3)]
	slices.Reverse(events)
	return events
}
