package monitor

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"trestle/proto/clusterpb"
)

const (
	// A name can be in any of the ways of one set.
	sets, ways = 64, 8
	// A failure weighs as much as this time, so that a name whose requests fail at once is kept too.
	failureWeight = time.Millisecond
)

// usageName is what requests are added up by. An account's has no table, and a table's has no query.
type usageName struct {
	account, table, filter, orderBy string
	past                            bool
}

// outcome is what one request adds.
type outcome struct {
	work           time.Duration
	status         status
	slow           bool
	read, returned int
}

func (o *outcome) weight() int64 {
	if o.status.isFailure() {
		return int64(o.work + failureWeight)
	}
	return int64(o.work)
}

// tally adds up the requests of one name.
type tally struct {
	hash uint64
	name usageName

	work, slow, read, returned atomic.Int64
	byStatus                   [len(statusNames)]atomic.Int64
}

func (t *tally) add(o *outcome) {
	t.byStatus[o.status].Add(1)
	t.work.Add(int64(o.work))
	if o.slow {
		t.slow.Add(1)
	}
	if o.read > 0 || o.returned > 0 {
		t.read.Add(int64(o.read))
		t.returned.Add(int64(o.returned))
	}
}

func (t *tally) weight() int64 {
	weight := t.work.Load()
	for s := range t.byStatus {
		if status(s).isFailure() {
			weight += t.byStatus[s].Load() * int64(failureWeight)
		}
	}
	return weight
}

func (t *tally) usage() *clusterpb.Usage {
	u := &clusterpb.Usage{
		Account: t.name.account, Table: t.name.table, Filter: t.name.filter, OrderBy: t.name.orderBy, Past: t.name.past,
		Time: t.work.Load(), SlowRequests: t.slow.Load(), RowsRead: t.read.Load(), RowsReturned: t.returned.Load(), Errors: make(map[string]int64),
	}
	for s := range t.byStatus {
		n := t.byStatus[s].Load()
		if u.Requests += n; n > 0 && status(s) != ok {
			u.Errors[statusNames[s]] = n
		}
	}
	return u
}

// heaviest has tallies for a fixed number of names, found by a hash and with no lock.
//
// Once a set is full, a request for a new name takes the place of the lightest tally with a chance that is its share of
// their two weights. So a name that is heavy gets in soon and stays, and a stream of light ones seldom allocates.
// A tally has only what came after it got in, so a figure may be too low but is never too high.
type heaviest struct {
	tallies [sets][ways]atomic.Pointer[tally]
	// partial is set once a request has been left out or a tally replaced.
	partial atomic.Bool
}

// add calls name only to make a tally. If that refuses the name, the request is not counted.
func (h *heaviest) add(hash uint64, o *outcome, name func() (usageName, bool)) {
	for {
		t, place := h.find(hash)
		if t != nil && t.hash == hash {
			t.add(o)
			return
		}
		if t != nil && rand.Int64N(t.weight()+o.weight()+1) >= o.weight() {
			h.notePartial()
			return
		}
		named, isReal := name()
		if !isReal {
			return
		}
		made := &tally{hash: hash, name: named}
		if made.add(o); place.CompareAndSwap(t, made) {
			if t != nil {
				h.notePartial()
			}
			return
		}
	}
}

// find returns the hash's tally, or else a place that is free, or else the lightest of its set.
func (h *heaviest) find(hash uint64) (found *tally, place *atomic.Pointer[tally]) {
	set := &h.tallies[hash%sets]
	for i := range set {
		if t := set[i].Load(); t == nil || t.hash == hash {
			return t, &set[i]
		}
	}
	var least int64
	for i := range set {
		t := set[i].Load()
		if weight := t.weight(); found == nil || weight < least {
			found, place, least = t, &set[i], weight
		}
	}
	return found, place
}

func (h *heaviest) notePartial() {
	if !h.partial.Load() {
		h.partial.Store(true)
	}
}

func (h *heaviest) usages() (all []*clusterpb.Usage) {
	for i := range h.tallies {
		for j := range ways {
			if t := h.tallies[i][j].Load(); t != nil {
				all = append(all, t.usage())
			}
		}
	}
	return all
}
