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
	"io"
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
	// Recipients can decrypt the account keys. With none, the keys never leave the cluster.
	Recipients []age.Recipient
	// PartBytes is 8 MiB if it is 0.
	PartBytes int
}

// taking is a backup in progress.
type taking struct {
	TakeOptions
	cluster  *Cluster
	store    Store
	progress *Progress
	id       string
	layouts  []*clusterpb.TableLayout
	// hold is nil in a cluster of version 3, whose ranges are each read at a moment of their own.
	hold *clusterpb.HoldPast

	reads    *errgroup.Group
	turns    *semaphore.Weighted
	lastPart atomic.Int64

	mu      sync.Mutex
	ranges  []Range
	dropped map[uint64]bool
}

// Take backs up the tables that exist from its start to its end, as they all were at one moment just after its start.
func Take(ctx context.Context, cluster *Cluster, store Store, o TakeOptions, progress *Progress) (*Manifest, error) {
	if err := store.Prepare(ctx); err != nil {
		return nil, err
	}
	id := make([]byte, 8)
	rand.Read(id)
	m := &Manifest{Format: format, ID: hex.EncodeToString(id), Cluster: cluster.ID, Started: time.Now().UTC()}
	catalog, err := cluster.readCatalog(ctx, len(o.Recipients) > 0)
	if err != nil {
		return nil, err
	}
	t := &taking{
		TakeOptions: o, cluster: cluster, store: store, progress: progress, id: m.ID,
		turns: semaphore.NewWeighted(rangesAtOnce), dropped: make(map[uint64]bool),
	}
	if catalog.Version >= clusterpb.FourthVersion {
		t.hold = &clusterpb.HoldPast{Id: binary.BigEndian.Uint64(id)}
		defer cluster.release(ctx, t.hold)
		if catalog, err = cluster.chooseMoment(ctx, t.hold, catalog, len(o.Recipients) > 0); err != nil {
			return nil, err
		}
		m.Moment = entity.Ticks(t.hold.At).Time()
	}
	if err := t.saveAccounts(ctx, m, catalog.Accounts); err != nil {
		return nil, err
	}
	if save := func(ctx context.Context) error { return t.saveTables(ctx, m, catalog.Tables) }; t.hold == nil {
		err = save(ctx)
	} else {
		err = cluster.whileHeld(ctx, t.hold, save)
	}
	if err != nil {
		return nil, err
	}
	now, err := cluster.readCatalog(ctx, false)
	if err != nil {
		return nil, err
	}
	if m.ClusterVersion, m.Finished = now.Version, time.Now().UTC(); m.ClusterVersion > clusterpb.LatestVersion {
		return nil, errors.New("the cluster has been upgraded beyond this release of Trestle: take the backup with a newer one")
	}
	if t.hold == nil && m.ClusterVersion >= clusterpb.FourthVersion {
		return nil, errors.New("the cluster was upgraded during the backup, which may therefore have half of a transaction: take it again")
	}
	t.listTables(m, catalog.Tables, now.Tables)
	if err := m.check(); err != nil {
		return nil, err
	}
	return m, m.write(ctx, store)
}

func (t *taking) saveAccounts(ctx context.Context, m *Manifest, accounts []*clusterpb.Account) error {
	secret := make(accountKeys)
	for _, account := range accounts {
		secret[account.Name], account.Keys = account.Keys, nil
		m.Accounts = append(m.Accounts, Account{Name: account.Name, Record: Record[clusterpb.Account]{account}})
	}
	if len(t.Recipients) == 0 {
		return nil
	}
	encrypted, err := secret.encrypt(t.Recipients)
	if err != nil {
		return err
	}
	m.Keys = new(describe(t.id+"-keys.age", encrypted))
	return t.store.Put(ctx, m.Keys.Name, encrypted)
}

func (t *taking) saveTables(ctx context.Context, m *Manifest, tables []*clusterpb.Table) error {
	for _, table := range tables {
		if table.Restoring == nil {
			t.layouts = append(t.layouts, table.Layout)
		}
	}
	t.reads, ctx = errgroup.WithContext(ctx)
	t.saveSpan(ctx, keys.AllEntities())
	if err := t.reads.Wait(); err != nil {
		return err
	}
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
	counts := m.entitiesByTable()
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
			m.Tables = append(m.Tables, Table{Account: table.Account, Name: table.Name, ID: id, Entities: counts[id], Record: Record[clusterpb.Table]{table}})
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
			stream, err := node.ReadSpan(call, &clusterpb.ReadSpanRequest{Keys: span.Proto(), Tables: t.layouts, Hold: t.hold})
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
	parts, entities, err := t.saveParts(ctx, stream)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.ranges = append(t.ranges, Range{Start: span.Start, End: span.End, Parts: parts})
		for _, id := range dropped {
			t.dropped[id] = true
		}
	} else if _, broke := status.FromError(err); broke && ctx.Err() == nil {
		t.progress.Entities.Add(-entities)
		t.progress.noticef("A range has to be read again: %s", peers.Explain(err))
		for _, part := range parts {
			if err := t.store.Remove(ctx, part.Name); err != nil {
				t.progress.noticef("A file that the backup does not need is left in it: %v", err)
			}
		}
	}
	return err
}

func (t *taking) saveParts(ctx context.Context, stream clusterpb.BackupService_ReadSpanClient) (parts []Part, entities int64, err error) {
	var content, compressed []byte
	counts := make(map[uint64]int64)
	for ended := false; !ended; {
		chunk, err := stream.Recv()
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return parts, entities, err
		}
		for _, r := range chunk.GetRuns() {
			content = appendRun(content, run{tableID: r.TableId, entities: int64(r.Entities), rows: r.Rows})
			counts[r.TableId] += int64(r.Entities)
			entities += int64(r.Entities)
			t.progress.Entities.Add(int64(r.Entities))
		}
		if len(content) >= cmp.Or(t.PartBytes, defaultPartBytes) || ended && len(content) > 0 {
			compressed = compressor().EncodeAll(content, slices.Grow(compressed[:0], len(content)))
			part := Part{describe(fmt.Sprintf("%s-%06d.zst", t.id, t.lastPart.Add(1)), compressed), counts}
			if err := t.store.Put(ctx, part.Name, compressed); err != nil {
				return parts, entities, err
			}
			parts, content, counts = append(parts, part), content[:0], make(map[uint64]int64)
		}
	}
	return parts, entities, nil
}
