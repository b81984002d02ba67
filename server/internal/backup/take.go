package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/peers"
)

// rangesAtOnce bounds the command's memory, and the views that nodes hold open for it.
const rangesAtOnce = 4

// TakeOptions describe a backup.
type TakeOptions struct {
	// Recipients can decrypt the account keys. With none, and no EncryptTo, the keys never leave the cluster.
	Recipients []age.Recipient
	// EncryptTo can decrypt the whole backup, which then has the account keys.
	EncryptTo []age.Recipient
	// NoKeys leaves the keys out in spite of those two.
	NoKeys bool
	// Full begins a new chain. Dated does too, and names the backup's folder by the time alone.
	Full, Dated bool
	// FullEvery is the age at which a chain ends. It is DefaultFullEvery if it is 0.
	FullEvery time.Duration
	// PartBytes is 8 MiB if it is 0.
	PartBytes int

	// journalStart is that of a journal that began before the backup.
	journalStart time.Time
}

func (o *TakeOptions) partBytes() int { return cmp.Or(o.PartBytes, defaultPartBytes) }

func (o *TakeOptions) keysTo() []age.Recipient {
	if o.NoKeys {
		return nil
	}
	return slices.Concat(o.Recipients, o.EncryptTo)
}

// taking is a backup in progress.
type taking struct {
	TakeOptions
	cluster  *Cluster
	store    Store
	progress *Progress
	id       string
	marker   string
	// parent and its index are nil for a full backup.
	parent *Backup
	index  *sorter
	// asked and layouts are those of the same tables.
	asked   []*clusterpb.TableLayout
	layouts map[uint64]keys.Table
	// hold is nil in a cluster of version 3, whose ranges are each read at a moment of their own.
	hold *clusterpb.HoldPast

	reads    *errgroup.Group
	turns    *semaphore.Weighted
	lastPart atomic.Int64

	mu         sync.Mutex
	ranges     []Range
	indexFiles []File
	entities   map[uint64]int64
	dropped    map[uint64]bool
}

// Take backs up the tables that exist from its start to its end, as they all were at one moment just after its start.
// If the place has a backup to go on from, it stores only what differs.
func Take(ctx context.Context, cluster *Cluster, place Store, o TakeOptions, progress *Progress) (*Backup, error) {
	id := make([]byte, 8)
	rand.Read(id)
	m := &Manifest{Format: format, ID: hex.EncodeToString(id), Cluster: cluster.ID, Started: time.Now().UTC(), EncryptedTo: fingerprint(o.EncryptTo)}
	m.NoKeys = o.NoKeys && m.EncryptedTo != ""
	t := &taking{
		TakeOptions: o, cluster: cluster, progress: progress, id: m.ID, turns: semaphore.NewWeighted(rangesAtOnce),
		layouts: make(map[uint64]keys.Table), entities: make(map[uint64]int64), dropped: make(map[uint64]bool),
	}
	// The choice of a parent depends on the cluster's version.
	if _, err := cluster.checkMayRead(ctx, &o); err != nil {
		return nil, err
	}
	defer t.unmark(ctx)
	err := t.begin(ctx, place, m)
	if t.index = cmp.Or(t.index, new(sorter)); err == nil {
		err = t.save(ctx, m, binary.BigEndian.Uint64(id))
	}
	if t.index.close(); err != nil {
		return nil, err
	}
	if t.parent != nil {
		if _, err := Open(ctx, t.parent.store); err != nil {
			return nil, fmt.Errorf("the backup that this one goes on from has been lost meanwhile: %w", err)
		}
	}
	if err := m.check(); err != nil {
		return nil, err
	}
	return &Backup{Manifest: *m, store: t.store}, m.write(ctx, t.store, o.EncryptTo...)
}

// save stores all but the manifest, which it fills in.
func (t *taking) save(ctx context.Context, m *Manifest, holdID uint64) error {
	cluster, withKeys, began := t.cluster, len(t.keysTo()) > 0, time.Now()
	catalog, err := cluster.readCatalog(ctx, withKeys)
	if err != nil {
		return err
	}
	if catalog.Version >= clusterpb.FourthVersion {
		t.hold = &clusterpb.HoldPast{Id: holdID}
		defer cluster.release(ctx, t.hold)
		if catalog, err = cluster.chooseMoment(ctx, t.hold, catalog, withKeys); err != nil {
			return err
		}
		m.Moment = entity.Ticks(t.hold.At).Time()
		since := m.Moment.Add(-time.Since(began)).Truncate(entity.Tick)
		if since.Before(t.journalStart) {
			since = t.journalStart
		}
		m.Covers = &Coverage{Since: since, NextID: catalog.NextId}
	} else if m.EncryptedTo == "" {
		m.Format = firstFormat
	}
	if err := t.saveAccounts(ctx, m, catalog.Accounts); err != nil {
		return err
	}
	if save := func(ctx context.Context) error { return t.saveTables(ctx, m, catalog.Tables) }; t.hold == nil {
		err = save(ctx)
	} else {
		err = cluster.whileHeld(ctx, t.hold, save)
	}
	if err == nil && t.hold != nil {
		m.Operators, m.Trail.Retention = operatorsOf(catalog), catalog.AuditRetention
		err = t.saveTrail(ctx, m)
	}
	if err != nil {
		return err
	}
	now, err := cluster.readCatalog(ctx, false)
	if err != nil {
		return err
	}
	if m.ClusterVersion, m.Finished = now.Version, time.Now().UTC(); m.ClusterVersion > clusterpb.LatestVersion {
		return errUpgraded
	}
	if t.hold == nil && m.ClusterVersion >= clusterpb.FourthVersion {
		return errors.New("the cluster was upgraded during the backup, which may therefore have half of a transaction: take it again")
	}
	if t.listTables(m, catalog.Tables, now.Tables); m.Covers != nil {
		m.Covers.Tables = coveredIDs(m.Tables, catalog.Tables)
	}
	return nil
}

// coveredIDs includes those that truncations have taken, and have yet to use.
func coveredIDs(saved []Table, catalog []*clusterpb.Table) []uint64 {
	ids := idsOf(saved)
	for _, table := range catalog {
		ids[table.Handover.GetSuccessorId()] = true
	}
	delete(ids, 0)
	return slices.Sorted(maps.Keys(ids))
}

func (t *taking) saveAccounts(ctx context.Context, m *Manifest, accounts []*clusterpb.Account) (err error) {
	var encrypted []byte
	if m.Accounts, encrypted, err = splitKeys(accounts, t.keysTo()); encrypted == nil || err != nil {
		return err
	}
	m.Keys = new(describe(t.id+"-keys"+encryptedSuffix, encrypted))
	return t.store.Put(ctx, m.Keys.Name, encrypted)
}

func (t *taking) saveTables(ctx context.Context, m *Manifest, tables []*clusterpb.Table) error {
	for _, table := range tables {
		if table.Restoring == nil {
			t.asked, t.layouts[table.Layout.Id] = append(t.asked, table.Layout), keys.TableOf(table.Layout)
		}
	}
	t.reads, ctx = errgroup.WithContext(ctx)
	t.saveSpan(ctx, keys.AllEntities())
	if err := t.reads.Wait(); err != nil {
		return err
	}
	m.Index = t.indexFiles
	m.Ranges = slices.SortedFunc(slices.Values(t.ranges), func(a, b Range) int { return bytes.Compare(a.Start, b.Start) })
	return nil
}

// listTables takes the catalog's tables from before and after the entities were read.
func (t *taking) listTables(m *Manifest, before, after []*clusterpb.Table) {
	// A truncation gives a table a new id, but keeps that of its feed.
	made := make(map[uint64]*clusterpb.Table)
	for _, table := range after {
		made[table.Feed()] = table
	}
	for _, table := range before {
		now := made[table.Feed()]
		delete(made, table.Feed())
		// What a truncation has purged may be partly read. The table's settings are still worth having.
		if t.dropped[table.Layout.Id] && now != nil && now.Layout.Id != table.Layout.Id {
			table = proto.CloneOf(table)
			table.Layout = now.Layout
			t.note(m, LeftOut{Account: table.Account, Name: table.Name, Reason: "it was truncated and purged during the backup", OnlyEntities: true})
		}
		switch id := table.Layout.Id; {
		case table.Restoring != nil:
			t.leaveOut(m, table, "it was being restored")
		case t.dropped[id]:
			t.leaveOut(m, table, "it was deleted during the backup")
		default:
			m.Tables = append(m.Tables, tableOf(table, t.entities[id]))
		}
	}
	for _, table := range after {
		if made[table.Feed()] == table {
			t.leaveOut(m, table, "it was made during the backup")
		}
	}
}

func (t *taking) leaveOut(m *Manifest, table *clusterpb.Table, reason string) {
	t.note(m, LeftOut{Account: table.Account, Name: table.Name, Reason: reason})
}

func (t *taking) note(m *Manifest, left LeftOut) {
	m.LeftOut = append(m.LeftOut, left)
	t.progress.noticef("%v", left)
}

// saveSpan saves a span in the background. It needs no list of ranges, which splits would outdate:
// the range that answers says where it ends, and the rest of the span is saved in the same way.
func (t *taking) saveSpan(ctx context.Context, span keys.Span) {
	t.reads.Go(func() error {
		if err := t.turns.Acquire(ctx, 1); err != nil {
			return err
		}
		defer t.turns.Release(1)
		return t.cluster.try(ctx, func(call context.Context, node clusterpb.BackupServiceClient) error {
			call, cancel := context.WithCancel(call)
			defer cancel()
			stream, err := node.ReadSpan(call, &clusterpb.ReadSpanRequest{Keys: span.Proto(), Tables: t.asked, Hold: t.hold})
			if err != nil {
				return err
			}
			first, err := stream.Recv()
			if err != nil {
				return err
			}
			rest := keys.Span{Start: first.Header.GetEnd(), End: span.End}
			if span.End = rest.Start; span.Empty() {
				return fmt.Errorf("a range covered none of the keys from %x", span.Start)
			}
			if !rest.Empty() {
				t.saveSpan(ctx, rest)
			}
			return t.saveRange(ctx, span, first.Header.Dropped, stream)
		})
	})
}

// saveRange keeps all of a stream or none: its rest could come only from another view.
func (t *taking) saveRange(ctx context.Context, span keys.Span, dropped []uint64, stream clusterpb.BackupService_ReadSpanClient) error {
	w := &partsWriter{partBuffer: t.newPartBuffer(span), counts: make(map[uint64]int64), entities: make(map[uint64]int64)}
	err := w.copyStream(ctx, stream, span.End)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.ranges, t.indexFiles = append(t.ranges, Range{Start: span.Start, End: span.End, Parts: w.parts}), append(t.indexFiles, w.index...)
		for id, count := range w.entities {
			t.entities[id] += count
		}
		for _, id := range dropped {
			t.dropped[id] = true
		}
	} else if _, broke := status.FromError(err); broke && ctx.Err() == nil {
		t.progress.noticef("A range has to be read again: %s", peers.Explain(err))
		w.discard(ctx)
	}
	return err
}
