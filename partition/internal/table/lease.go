package table

import (
	"cmp"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// FindLease returns the hold or the pin with an id, or nil.
func FindLease(leases []*clusterpb.Lease, id uint64) *clusterpb.Lease {
	if i := slices.IndexFunc(leases, func(l *clusterpb.Lease) bool { return l.Id == id }); i >= 0 {
		return leases[i]
	}
	return nil
}

func addLease(leases *[]*clusterpb.Lease, id uint64, since int64) *clusterpb.Lease {
	added := &clusterpb.Lease{Id: id, Since: since}
	*leases = append(*leases, added)
	slices.SortFunc(*leases, func(a, b *clusterpb.Lease) int { return cmp.Compare(a.Id, b.Id) })
	return added
}

// release has leases lapse with the command in hand. Any may be nil.
func release(leases ...*clusterpb.Lease) {
	for _, l := range leases {
		if l != nil {
			l.Lapses = 0
		}
	}
}

func lapsedBy(now int64) func(*clusterpb.Lease) bool {
	return func(l *clusterpb.Lease) bool { return l.Lapses <= now }
}

// HasLapsed reports whether a range has a hold or a pin whose time is up.
func HasLapsed(state *clusterpb.RangeState, now entity.Ticks) bool {
	return slices.ContainsFunc(slices.Concat(state.GetHolds(), state.GetPins()), lapsedBy(int64(now)))
}

// dropLapsed reports whether there were any.
func dropLapsed(leases *[]*clusterpb.Lease, now int64) bool {
	before := len(*leases)
	*leases = slices.DeleteFunc(*leases, lapsedBy(now))
	return len(*leases) < before
}

// joinLeases is for a range that has absorbed another, and its time. A lease that only one of them had begins afresh.
func joinLeases(left, right *clusterpb.RangeState) {
	afresh := &clusterpb.Lease{Since: nextSharedTime(left, left.Closed)}
	join := func(ours *[]*clusterpb.Lease, others []*clusterpb.Lease) {
		for _, theirs := range others {
			if FindLease(*ours, theirs.Id) == nil {
				addLease(ours, theirs.Id, afresh.Since)
			}
		}
		for _, l := range *ours {
			theirs := cmp.Or(FindLease(others, l.Id), afresh)
			l.Since, l.Lapses, l.StampedBy = max(l.Since, theirs.Since), max(l.Lapses, theirs.Lapses), max(l.StampedBy, theirs.StampedBy)
			if l.At != theirs.At {
				l.At = 0
			}
		}
	}
	join(&left.Holds, right.Holds)
	join(&left.Pins, right.Pins)
}
