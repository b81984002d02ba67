// Package recovery makes one node's store out of the stopped survivors of a cluster that has lost a majority.
package recovery

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/registry"
)

// ErrNoCatalog means that the survivors' entities can't be told apart, or served.
var ErrNoCatalog = errors.New("no survivor holds the catalog, which alone knows the accounts and how each table's keys are laid out")

// Plan says which survivor each key will come from, and what may be lost.
//
// Replicas are laid over each other, so that each key comes from the newest that spans it.
// Each replica's log is applied to its end, since any of it may have been acknowledged.
type Plan struct {
	// Parts tile the keys of entities, in order.
	Parts []Part
	// CatalogWhole is Part.Whole for the catalog.
	CatalogWhole bool
	// CatalogDamaged is Part.Damaged for the catalog.
	CatalogDamaged bool
	// Tables are kept. Deleted are those that the catalog lists, but whose deletion had begun.
	Tables, Deleted []*clusterpb.Table
	// Undeletable are the deleted tables that the cluster was keeping, and that stay so.
	Undeletable []*clusterpb.Table
	// Unknown has the ids of tables that have entities but are not in the catalog. They are left out.
	Unknown []uint64

	survivors []*Survivor
	logger    *slog.Logger
	catalog   registry.Registry
	// layers are the replicas to restore, in order.
	layers  []*remains
	dropped map[uint64]bool
	// The highest of each that is anywhere in the survivors.
	highestID uint64
	times     clusterpb.RangeState // Only what table.InheritTime sets.
	settings  map[uint64]*clusterpb.TableState
}

// Part is keys that share a fate.
type Part struct {
	Span    keys.Span
	RangeID uint64
	// Whole means that the survivors include a majority of the range's voters, and so hold every acknowledged write.
	Whole bool
	// Damaged means that the keys come from damaged files, so that any of their entities may be missing or out of date.
	Damaged bool
	// Last is the time of the last write that the survivors have. No acknowledged write up to then is missing,
	// unless the log ends with entries of a deposed leader. Even so, none is up to Applied.
	Last, Applied entity.Ticks

	from *remains
}

// Lost reports whether no survivor holds the keys.
func (p Part) Lost() bool { return p.from == nil }

// NewPlan reads the survivors' logs but not their entities. They must stay open until Write has returned.
func NewPlan(ctx context.Context, survivors []*Survivor, logger *slog.Logger) (*Plan, error) {
	p := &Plan{survivors: survivors, logger: logger, Parts: []Part{{Span: keys.AllEntities()}}, dropped: make(map[uint64]bool)}
	var catalogs, all []*remains
	for _, survivor := range survivors {
		for _, r := range survivor.remains {
			if r.rangeID() == keys.CatalogID {
				catalogs = append(catalogs, r)
			} else {
				all = append(all, r)
			}
		}
		for rangeID, slot := range survivor.slots {
			p.highestID = max(p.highestID, rangeID, slot.Replica)
		}
	}
	if len(catalogs) == 0 {
		return nil, ErrNoCatalog
	}
	slices.SortStableFunc(catalogs, byElection)
	if err := p.readCatalog(ctx, catalogs[len(catalogs)-1]); err != nil {
		return nil, err
	}
	stateless := p.stateless()
	for _, r := range slices.Concat(stateless, all) {
		if err := p.follow(ctx, r); err != nil {
			return nil, r.explain(err)
		}
	}
	all, best := inLayers(all), make(map[uint64]*remains)
	for _, r := range all {
		if best[r.rangeID()] == nil || byElection(r, best[r.rangeID()]) >= 0 {
			best[r.rangeID()] = r
		}
	}
	all = append(stateless, all...)
	for _, r := range all {
		p.layOver(r, best)
	}
	p.layers = slices.DeleteFunc(all, func(r *remains) bool {
		return !slices.ContainsFunc(p.Parts, func(x Part) bool { return x.from == r })
	})
	// The catalog's layer brings the audit trail.
	p.layers = append(p.layers, catalogs[len(catalogs)-1])
	return p, p.sortTables()
}

// stateless returns the replicas that the catalog places on survivors whose damage has taken their state records.
// Some of their entities may be left.
func (p *Plan) stateless() (found []*remains) {
	for _, survivor := range p.survivors {
		for _, descriptor := range p.catalog.Ranges() {
			if survivor.scavenged && descriptor.Id != keys.CatalogID && descriptor.MemberOn(survivor.node) != nil &&
				!slices.ContainsFunc(survivor.remains, func(r *remains) bool { return r.rangeID() == descriptor.Id }) {
				found = append(found, &remains{Survivor: survivor, from: survivor.store.State, state: table.SeedState(descriptor), damaged: true})
			}
		}
	}
	return found
}

func (p *Plan) readCatalog(ctx context.Context, r *remains) (err error) {
	scratch, err := store.Open(store.Config{FS: vfs.NewMem(), Path: "/", Logger: p.logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	state, err := r.restore(ctx, scratch, butTheTrail(keys.CatalogID))
	if err != nil {
		return err
	}
	machine, err := catalog.Open(scratch.State, state)
	if err != nil {
		return err
	}
	p.catalog.Update(machine.Since(0))
	catalog.FinishFences(&p.catalog)
	p.CatalogWhole, p.CatalogDamaged = p.haveMajority(state.Range), r.damaged
	p.highestID = max(p.highestID+1, p.catalog.Settings().GetNextId()) - 1
	p.noteIDs(state.Range)
	return nil
}

func (p *Plan) noteIDs(descriptor *clusterpb.RangeDescriptor) {
	p.highestID = max(p.highestID, descriptor.Id)
	for _, member := range descriptor.Members {
		p.highestID = max(p.highestID, member.Replica)
	}
}

// haveMajority takes the members at the end of the best replica's log. If it holds, that replica could win
// an election among the survivors, and Raft elects none that lacks a committed entry.
func (p *Plan) haveMajority(descriptor *clusterpb.RangeDescriptor) bool {
	voters, surviving := 0, 0
	for _, member := range descriptor.Members {
		if member.Voter {
			voters++
			if slices.ContainsFunc(p.survivors, func(survivor *Survivor) bool { return survivor.speaksFor(descriptor.Id, member) }) {
				surviving++
			}
		}
	}
	return surviving > voters/2
}

// layOver gives a replica the keys that it spans, and those that its log splits off.
func (p *Plan) layOver(r *remains, best map[uint64]*remains) {
	whole := best[r.rangeID()] == r && p.haveMajority(r.final.Range)
	part := Part{
		Span: keys.SpanOf(r.final.Range.Span), RangeID: r.rangeID(), Whole: whole, Damaged: r.damaged,
		Last: entity.Ticks(r.final.Clock), Applied: entity.Ticks(r.state.Clock), from: r,
	}
	// A frozen range has had no later writes only if its left neighbour surely never absorbed it.
	if m := r.final.Merge; r.final.IsFrozen() {
		left := best[m.LeftId]
		part.Whole = whole && left != nil && p.haveMajority(left.final.Range) &&
			(left.final.IsAt(clusterpb.Merge_STEP_BEGIN, m) || left.final.IsAt(clusterpb.Merge_STEP_CANCEL, m))
	}
	p.cover(part)
	// A child that a majority of its voters never started has acknowledged nothing.
	for _, child := range r.children {
		part.Span, part.RangeID, part.Last = keys.SpanOf(child.Range.Span), child.Range.Id, entity.Ticks(child.Clock)
		part.Whole = whole && best[part.RangeID] == nil && p.haveMajority(child.Range)
		p.cover(part)
	}
}

// cover puts a part in place of what it overlaps.
func (p *Plan) cover(part Part) {
	first := slices.IndexFunc(p.Parts, func(x Part) bool { return x.Span.Contains(part.Span.Start) })
	last := slices.IndexFunc(p.Parts, func(x Part) bool { return bytes.Compare(x.Span.End, part.Span.End) >= 0 })
	before, after := p.Parts[first], p.Parts[last]
	before.Span.End, after.Span.Start = part.Span.Start, part.Span.End
	p.Parts = slices.Replace(p.Parts, first, last+1, slices.DeleteFunc([]Part{before, part, after}, func(x Part) bool { return x.Span.Empty() })...)
}

func (p *Plan) sortTables() error {
	unknown := make(map[uint64]bool)
	for _, part := range p.Parts {
		if part.Lost() {
			continue
		}
		maps.Copy(unknown, part.from.written)
		err := eachTable(part.from.from, part.Span, func(tableID uint64, _ keys.Span) error {
			unknown[tableID], p.highestID = true, max(p.highestID, tableID)
			return nil
		})
		if err != nil {
			return part.from.explain(err)
		}
	}
	for _, t := range p.catalog.AllTables() {
		if delete(unknown, t.Layout.Id); t.Deleting || p.dropped[t.Layout.Id] {
			p.Deleted = append(p.Deleted, t)
		} else {
			p.Tables = append(p.Tables, t)
		}
	}
	for _, t := range p.catalog.AllDeleted() {
		if delete(unknown, t.Layout.Id); !t.Deleting && !p.dropped[t.Layout.Id] {
			p.Undeletable = append(p.Undeletable, t)
		}
	}
	// A standby's spool and unfinished copy are no clients' data, and it makes them again.
	delete(unknown, p.catalog.Site().GetSpoolId())
	for _, t := range p.catalog.IncomingTables() {
		delete(unknown, t.Layout.Id)
	}
	for tableID := range p.dropped {
		delete(unknown, tableID)
		p.highestID = max(p.highestID, tableID)
	}
	p.Unknown = slices.Sorted(maps.Keys(unknown))
	return nil
}
