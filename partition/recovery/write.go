package recovery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/catalog"
	"trestle/partition/internal/records"
	"trestle/partition/internal/store"
	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// Write makes a new store at path, in which a node is the only member of every range. It is durable on return.
func (p *Plan) Write(ctx context.Context, node string, disk vfs.FS, path string) (err error) {
	db, err := store.Open(store.Config{FS: disk, Path: path, Logger: p.logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	p.settings = make(map[uint64]*clusterpb.TableState)
	for _, r := range p.layers {
		state, err := r.restore(ctx, db, store.SpansOf(r.rangeID(), r.span()))
		if err == nil {
			err = p.keepSettings(db, r.rangeID())
		}
		if err == nil {
			// No router of the old cluster can retry here, so the outcomes go with the rest.
			err = db.Write(pebble.NoSync, func(batch *pebble.Batch) error { return records.Clear(batch, butTheTrail(r.rangeID())...) })
		}
		if err != nil {
			return err
		}
		table.InheritTime(&p.times, state)
	}
	if err := table.ResolveAll(db.State); err != nil {
		return err
	}
	kept := make(map[uint64]bool)
	for _, t := range slices.Concat(p.Tables, p.Undeletable) {
		kept[t.Layout.Id] = true
	}
	return db.Write(pebble.Sync, func(batch *pebble.Batch) error {
		err := eachTable(db.State, keys.AllEntities(), func(tableID uint64, slot keys.Span) error {
			if kept[tableID] {
				return nil
			}
			return batch.DeleteRange(slot.Start, slot.End, nil)
		})
		// The survivors may lack changes that readers have had, so every history begins afresh.
		return errors.Join(err, records.Clear(batch, keys.Versions(keys.AllEntities()), keys.Images(keys.AllEntities()), keys.Journal(keys.AllEntities())), p.seed(batch, node), ctx.Err())
	})
}

// keepSettings notes what a range knew of tables. It may be ahead of the catalog, and alone knows the retired rules of expiry.
func (p *Plan) keepSettings(db *store.Store, rangeID uint64) error {
	machine, err := table.Open(db.State, rangeID)
	if err != nil {
		return err
	}
	for _, known := range machine.States() {
		kept := p.settings[known.Layout.Id]
		retired := slices.Concat(kept.GetRetired(), known.Retired)
		if known.Settings.Version > kept.GetSettings().GetVersion() {
			kept = known.TableState
		}
		kept.Retired, p.settings[known.Layout.Id] = retired, kept
	}
	return nil
}

// butTheTrail spans a range's own records, but for the audit trail.
func butTheTrail(rangeID uint64) []keys.Span {
	all, trail := keys.RangeRecords(rangeID), keys.AllAuditRecords()
	if rangeID != keys.CatalogID {
		return []keys.Span{all}
	}
	return []keys.Span{{Start: all.Start, End: trail.Start}, {Start: trail.End, End: all.End}}
}

// seed writes the new ranges, and a catalog that keeps only the old one's accounts, tables and operators.
func (p *Plan) seed(batch *pebble.Batch, node string) error {
	nextID := p.highestID + 1
	descriptors := []*clusterpb.RangeDescriptor{{Id: keys.CatalogID, Span: keys.Span{}.Proto()}}
	for _, span := range p.newSpans() {
		descriptors = append(descriptors, &clusterpb.RangeDescriptor{Id: nextID, Span: span.Proto()})
		nextID++
	}
	var first []*clusterpb.Record
	for _, descriptor := range descriptors {
		descriptor.Generation, descriptor.Members = 1, []*clusterpb.Member{{Node: node, Replica: nextID, Voter: true}}
		first = append(first, &clusterpb.Record{Kind: &clusterpb.Record_Range{Range: descriptor}})
		nextID++
	}
	for _, change := range p.catalog.Whole().Changes {
		switch kind := change.Record.Kind.(type) {
		case *clusterpb.Record_Settings, *clusterpb.Record_Range, *clusterpb.Record_Node, *clusterpb.Record_Link:
		case *clusterpb.Record_Site:
			// The survivors of a standby may lack changes that it counts as applied, so it has to copy again.
			site := proto.CloneOf(kind.Site)
			site.Pin, site.Run, site.Demotion, site.Handback, site.Lossless = 0, nil, 0, nil, false
			site.Foreign = site.Foreign || site.IsStandby() && site.Synced != 0
			first = append(first, site.Record())
		case *clusterpb.Record_Account:
			if !kind.Account.Deleting {
				first = append(first, change.Record)
			}
		case *clusterpb.Record_Table, *clusterpb.Record_DeletedTable:
			if record := proto.CloneOf(change.Record); p.renew(tableOf(record), nextID) {
				first, nextID = append(first, record), nextID+1
			}
		default:
			first = append(first, change.Record)
		}
	}
	// A survivor's ranges may have used a version that its catalog had yet to hear of.
	settings := &clusterpb.Settings{Replicas: 1, NextId: nextID, Version: clusterpb.LatestVersion, AuditRetention: p.catalog.Settings().GetAuditRetention()}
	first = append(first, &clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})

	recovered := &clusterpb.AuditRecord{Time: int64(entity.TicksOf(time.Now())), Credential: "data-directory", Action: "recover_cluster", Result: clusterpb.ResultOK, Count: 1}
	errs := []error{records.Put(batch, keys.AuditRecord(recovered.Time, recovered.Id), recovered)}
	for _, descriptor := range descriptors {
		state := table.SeedState(descriptor)
		if descriptor.Id == keys.CatalogID {
			errs = append(errs, catalog.Seed(batch, state, first))
		} else {
			table.InheritTime(state, &p.times)
			state.SizeGuessedAt = state.Index
			if site := p.catalog.Site(); site != nil {
				state.Role = &clusterpb.Role{Term: site.Term, ReadOnly: site.ReadOnly()}
			}
			for _, record := range first {
				if t := tableOf(record); t.GetSettings() != nil {
					known := &clusterpb.TableState{Layout: t.Layout, Settings: t.Settings, Retired: p.settings[t.Layout.Id].GetRetired()}
					known.HistoryFrom = max(state.Clock, 1)
					errs = append(errs, table.SeedSettings(batch, descriptor, table.State{TableState: known}))
				}
			}
		}
		errs = append(errs,
			records.Put(batch, keys.State(descriptor.Id), state),
			records.Put(batch, keys.Replica(descriptor.Id), &clusterpb.ReplicaRecord{Replica: descriptor.Members[0].Replica}))
	}
	return errors.Join(errs...)
}

func tableOf(record *clusterpb.Record) *clusterpb.Table {
	return cmp.Or(record.GetTable(), record.GetDeletedTable())
}

// renew makes a table's record fit for the new cluster, or reports that the table is left out. Its new feed refuses the old cursors.
func (p *Plan) renew(t *clusterpb.Table, feedID uint64) bool {
	if t.Deleting || p.dropped[t.Layout.Id] {
		return false
	}
	if t.Restoring != nil {
		t.Restoring.PartsDone = 0 // What it had loaded may be lost.
	}
	if newer := p.settings[t.Layout.Id].GetSettings(); newer.GetVersion() > t.Settings.GetVersion() {
		t.Settings = proto.CloneOf(newer)
	}
	t.ForgetPast()
	t.FeedId = feedID
	return true
}

// newSpans cuts the keys wherever a survivor or the directory shows that an old range began.
func (p *Plan) newSpans() []keys.Span {
	cuts := [][]byte{keys.AllEntities().End}
	for _, part := range p.Parts {
		cuts = append(cuts, part.Span.Start)
	}
	for _, descriptor := range p.catalog.Ranges() {
		if descriptor.Id != keys.CatalogID {
			cuts = append(cuts, descriptor.Span.Start)
		}
	}
	slices.SortFunc(cuts, bytes.Compare)
	cuts = slices.CompactFunc(cuts, bytes.Equal)
	spans := make([]keys.Span, len(cuts)-1)
	for i := range spans {
		spans[i] = keys.Span{Start: cuts[i], End: cuts[i+1]}
	}
	return spans
}
