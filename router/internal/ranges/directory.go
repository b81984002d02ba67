package ranges

import (
	"bytes"
	"slices"
	"sync"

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
}

// route is the way to one range.
type route struct {
	id    uint64
	start []byte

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
	if rt := d.byID[descriptor.Id]; rt != nil {
		rt.learn(descriptor, 0)
		return rt
	}
	rt := &route{id: descriptor.Id, start: descriptor.GetSpan().GetStart(), descriptor: descriptor}
	if d.byID == nil {
		d.byID = make(map[uint64]*route)
	}
	d.byID[rt.id] = rt
	if rt.id != keys.CatalogID {
		i, _ := d.search(rt.start)
		d.byStart = slices.Insert(d.byStart, i, rt)
	}
	return rt
}

func (d *directory) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(d.byStart, key, func(rt *route, key []byte) int { return bytes.Compare(rt.start, key) })
}

// find returns the range that holds key, and where it is thought to end.
// If a range is known to have split but not what it split into, it returns that range and no end.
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

func (rt *route) learn(descriptor *clusterpb.RangeDescriptor, index uint64) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if descriptor.GetGeneration() > rt.descriptor.Generation {
		rt.descriptor = descriptor
	}
	rt.index = max(rt.index, index)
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
