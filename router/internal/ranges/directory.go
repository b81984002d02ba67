package ranges

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// directory is what the client has heard of the ranges. Any of it may be out of date:
// ranges check each request, and their answers correct it.
type directory struct {
	mu   sync.RWMutex
	byID map[uint64]*route
	// byStart holds the data ranges. A range's start never changes, so this order doesn't either.
	byStart []*route
	// merged has the ids of the latest ranges to have merged away. They are still in byID, for writes that are in doubt.
	merged []uint64
}

const maxMerged = 4096

// route is the way to one range.
type route struct {
	id    uint64
	start []byte
	// merged is set once the range is known to be gone.
	merged atomic.Bool

	mu         sync.Mutex
	descriptor *clusterpb.RangeDescriptor
	// leader is the node that last served a request.
	leader string
	// index is the highest that the range is known to have reached.
	index uint64
}

func (d *directory) route(id uint64) *route {
	d.mu.RLock()
	rt := d.byID[id]
	d.mu.RUnlock()
	if rt == nil && id == keys.CatalogID {
		return d.learn(&clusterpb.RangeDescriptor{Id: id})
	}
	return rt
}

// learn keeps a descriptor if it is the newest of its range, and returns the range's route.
func (d *directory) learn(descriptor *clusterpb.RangeDescriptor) *route {
	d.mu.Lock()
	defer d.mu.Unlock()
	rt := d.byID[descriptor.Id]
	if rt == nil {
		rt = d.add(descriptor)
	}
	rt.mu.Lock()
	if descriptor.Generation > rt.descriptor.Generation {
		rt.descriptor = descriptor
	}
	rt.mu.Unlock()
	for i, _ := d.search(rt.start); i < len(d.byStart) && keys.SpanOf(descriptor.Span).Contains(d.byStart[i].start); {
		if other := d.byStart[i]; descriptor.Supersedes(other.current()) {
			d.drop(other)
		} else {
			i++
		}
	}
	return rt
}

// add needs d.mu.
func (d *directory) add(descriptor *clusterpb.RangeDescriptor) *route {
	rt := &route{id: descriptor.Id, start: descriptor.GetSpan().GetStart(), descriptor: descriptor}
	if d.byID == nil {
		d.byID = make(map[uint64]*route)
	}
	if d.byID[rt.id] = rt; rt.id == keys.CatalogID {
		return rt
	}
	i, exact := d.search(rt.start)
	superseded := exact && d.byStart[i].current().Supersedes(descriptor) || i > 0 && d.byStart[i-1].current().Supersedes(descriptor)
	if d.byStart = slices.Insert(d.byStart, i, rt); superseded {
		d.drop(rt)
	}
	return rt
}

// noteMerged forgets which keys a range had.
func (d *directory) noteMerged(rt *route) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.drop(rt)
}

// drop needs d.mu.
func (d *directory) drop(rt *route) {
	if rt.merged.Swap(true) {
		return
	}
	first, _ := d.search(rt.start)
	i := first + slices.Index(d.byStart[first:], rt)
	d.byStart = slices.Delete(d.byStart, i, i+1)
	if d.merged = append(d.merged, rt.id); len(d.merged) > maxMerged {
		delete(d.byID, d.merged[0])
		d.merged = d.merged[1:]
	}
}

// hear takes in what any response says of its range.
func (d *directory) hear(rt *route, resp *clusterpb.CallResponse) {
	rt.mu.Lock()
	rt.index = max(rt.index, resp.Index)
	newer := resp.Range.GetGeneration() > rt.descriptor.Generation
	rt.mu.Unlock()
	if resp.Merged {
		d.noteMerged(rt)
	} else if newer {
		d.learn(resp.Range)
	}
}

func (d *directory) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(d.byStart, key, func(rt *route, key []byte) int { return bytes.Compare(rt.start, key) })
}

// find returns the range that holds key, and where it is thought to end.
// If it knows of none, it returns the range before the key, which has split or merged, and no end.
func (d *directory) find(key []byte) (rt *route, end []byte) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	i, exact := d.search(key)
	if !exact {
		i--
	}
	if i < 0 {
		return nil, nil
	}
	span := keys.SpanOf(d.byStart[i].current().Span)
	if i+1 < len(d.byStart) {
		span = span.Intersect(keys.Span{End: d.byStart[i+1].start})
	}
	if !span.Contains(key) {
		return d.byStart[i], nil
	}
	return d.byStart[i], span.End
}

func (rt *route) current() *clusterpb.RangeDescriptor {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.descriptor
}

func (rt *route) knownIndex() uint64 {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.index
}

func (rt *route) lastLeader() string {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.leader
}

func (rt *route) setLeader(node string) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.leader = node
}
