package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	// pinLife is how long the cluster keeps changes for a follower that has stopped.
	pinLife        = 6 * time.Hour
	pinLifeInWords = "6 hours"
	pinEvery       = 10 * time.Second
	// pollEvery also bounds how well the time of a change to the catalog is known.
	pollEvery         = 200 * time.Millisecond
	defaultStoreEvery = 15 * time.Second
	// callTimeout keeps a cluster that is being lost from holding up the storing of what has been read.
	callTimeout = 15 * time.Second
)

// tail copies the cluster's journal, and its catalog's changes, to files.
type tail struct {
	*follower
	*journal
	// base is the latest backup that the journal goes on from, and tables the ids of those that clients can use.
	base   atomic.Pointer[Manifest]
	tables atomic.Pointer[[]uint64]

	// Every change is in a file up to stored, and has been read up to through. The catalog is known up to checked.
	stored, through, checked entity.Ticks
	next                     []byte
	changes                  []*clusterpb.JournalChange
	bytes                    int
	overflows                []journalFile
	// catalogs begins with the version as of stored.
	catalogs            []journalFile
	revision            uint64
	catalogSum          [sha256.Size]byte
	renewedAt, storedAt time.Time
}

func (f *follower) newTail(j *journal) *tail {
	end := max(j.end(), entity.TicksOf(j.Started))
	t := &tail{follower: f, journal: j, stored: end, through: end, checked: end, next: keys.JournalAfter(end), catalogs: j.all(catalogKind)}
	t.forgetCatalogs()
	return t
}

func (t *tail) forgetCatalogs() {
	for len(t.catalogs) > 1 && t.catalogs[1].to <= t.stored {
		t.catalogs = t.catalogs[1:]
	}
}

// beginJournal writes the header last, so that a journal always has a catalog.
func (f *follower) beginJournal(ctx context.Context) (*tail, error) {
	var id [8]byte
	rand.Read(id[:])
	j := &journal{journalHeader: journalHeader{Format: format, Pin: binary.BigEndian.Uint64(id[:]), Cluster: f.cluster.ID, EncryptedTo: fingerprint(f.EncryptTo)}}
	start, err := f.cluster.pin(ctx, &clusterpb.JournalPin{Id: j.Pin, Life: int64(pinLife / entity.Tick)})
	j.Started = start.Time()
	j.store = f.place.Folder(fmt.Sprintf("%s-%x%s", j.Started.Format(folderTime), id, journalSuffix))
	t := f.newTail(j)
	if err == nil {
		err = j.store.Prepare(ctx)
	}
	if err == nil {
		err = t.checkCatalog(ctx, start)
	}
	if err == nil {
		err = writeSealed(ctx, j.store, journalHeaderName, j.journalHeader)
	}
	if err != nil {
		t.release(ctx)
		return nil, err
	}
	return t, nil
}

func (c *Cluster) pin(ctx context.Context, pin *clusterpb.JournalPin) (latest entity.Ticks, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := ask(ctx, c, clusterpb.BackupServiceClient.PinJournal, &clusterpb.PinJournalRequest{Pin: pin})
	return entity.Ticks(resp.GetLatest()), err
}

// renew lets the cluster delete only what is in a file.
func (t *tail) renew(ctx context.Context) (latest entity.Ticks, err error) {
	if latest, err = t.cluster.pin(ctx, &clusterpb.JournalPin{Id: t.Pin, Life: int64(pinLife / entity.Tick), Done: int64(t.stored)}); err == nil {
		t.renewedAt = time.Now()
	}
	return latest, err
}

// release only saves the ranges some work, since the pin would lapse.
func (t *tail) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	_, _ = t.cluster.pin(ctx, &clusterpb.JournalPin{Id: t.Pin, Release: true})
}

// needsBackup is true too for a table that has come back from before the last backup, since the journal lacks its entities.
func (t *tail) needsBackup(every time.Duration) bool {
	base, tables := t.base.Load(), t.tables.Load()
	return base == nil || time.Since(base.Started) >= every ||
		tables != nil && slices.ContainsFunc(*tables, func(id uint64) bool { return !base.Covers.has(id) })
}

// run outlasts every failure but the loss of the pin or of the credential.
func (t *tail) run(ctx context.Context) error {
	backoff, failing := wait.Backoff{First: pollEvery, Longest: followRetry}, false
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		behind, err := t.step(ctx)
		switch pause = pollEvery; {
		case isNotKept(err), isRefused(err):
			return errors.Join(err, t.flush(ctx))
		case ctx.Err() != nil:
		case err != nil:
			_ = t.flush(ctx) // The cluster may be gone for good. If the fault is the store's, the next step meets it again.
			if pause = backoff.Next(); !failing {
				t.progress.noticef("The journal is stored up to %s, and is held up: %v", spell(t.stored.Time()), explainTimeout(err))
			}
		case failing:
			t.progress.noticef("The journal goes on.")
			backoff.Reset()
		case behind:
			pause = 0
		}
		failing = err != nil
	}
	return t.finish(ctx)
}

func explainTimeout(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the cluster has not answered for %v", callTimeout)
	}
	return err
}

// finish stores what had been acknowledged when the command was stopped, if that is quickly done.
func (t *tail) finish(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	reading, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for goal, err := t.renew(reading); err == nil && t.through < goal; {
		var behind bool
		if behind, err = t.step(reading); !behind && t.through < goal {
			wait.Pause(reading, pollEvery/4)
		}
	}
	ctx, cancel = context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := t.flush(ctx); err != nil {
		t.progress.noticef("The last changes could not be stored: %v", err)
	}
	return nil
}

func (t *tail) isFull() bool { return t.bytes >= t.partBytes() }

func (t *tail) step(ctx context.Context) (behind bool, err error) {
	if time.Since(t.renewedAt) >= pinEvery {
		if _, err := t.renew(ctx); err != nil {
			return false, err
		}
	}
	// A new backup is soon followed by a segment, so that it is not long before there is a span to restore.
	base := t.base.Load()
	isNew := base != nil && t.stored <= entity.TicksOf(base.Moment) && t.through > entity.TicksOf(base.Moment)
	if due := isNew || time.Since(t.storedAt) >= cmp.Or(t.StoreEvery, defaultStoreEvery); due || t.isFull() {
		if err := t.flush(ctx); err != nil {
			return false, err
		}
		if due {
			t.storedAt = time.Now()
			t.record(ctx, base)
		}
	}
	return t.read(ctx)
}

func (t *tail) record(ctx context.Context, base *Manifest) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if base != nil && t.stored.Time().After(base.Moment) {
		_ = t.cluster.RecordBackup(ctx, t.stored.Time()) // The next segment tries again, and a failing cluster is reported by the next read.
	}
}

// read takes a page only once the catalog has been checked after it.
func (t *tail) read(ctx context.Context) (behind bool, err error) {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req := &clusterpb.ReadJournalRequest{Pin: t.Pin, From: t.next, MaxBytes: uint32(t.partBytes() / 2)}
	page, err := ask(call, t.cluster, clusterpb.BackupServiceClient.ReadJournal, req)
	if err == nil {
		err = t.checkCatalog(ctx, entity.Ticks(page.Latest))
	}
	if err != nil {
		return false, err
	}
	for _, change := range page.Changes {
		if keys.IsEntity(change.Key) {
			t.changes, t.bytes = append(t.changes, change), t.bytes+sizeOf(change)
		}
	}
	t.next, t.through = page.Next, max(t.through, entity.Ticks(page.Through))
	return len(page.Changes) > 0 && page.Through < page.Latest, nil
}

func sizeOf(change *clusterpb.JournalChange) int {
	return keys.MomentSize + len(change.Key) + len(change.Value)
}

// checkCatalog stores the catalog if it has changed. It is given a time of the cluster's from before the call.
func (t *tail) checkCatalog(ctx context.Context, now entity.Ticks) error {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req := &clusterpb.ReadCatalogRequest{WithKeys: len(t.keysTo()) > 0, KnownRevision: t.revision}
	catalog, err := ask(call, t.cluster, clusterpb.BackupServiceClient.ReadCatalog, req)
	if err == nil && catalog.Revision != t.revision {
		if now-t.checked > vagueTime {
			// A table may have come and gone unseen, which a restore looks for only between two versions.
			clear(t.catalogSum[:])
		}
		err = t.storeCatalog(ctx, catalog)
	}
	if err == nil {
		t.revision, t.checked = catalog.Revision, max(t.checked, now)
	}
	return err
}

func (t *tail) storeCatalog(ctx context.Context, catalog *clusterpb.ReadCatalogResponse) error {
	if catalog.Version > clusterpb.LatestVersion {
		return errUpgraded
	}
	var version catalogVersion
	var usable []uint64
	for _, table := range catalog.Tables {
		// Consumers move on all the time, and a restore has no use for them.
		table.Consumers = nil
		if version.Tables = append(version.Tables, tableOf(table, 0)); table.Restoring == nil {
			usable = append(usable, table.Layout.Id)
		} else {
			table.Restoring.PartsDone = 0
		}
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(&clusterpb.ReadCatalogResponse{Accounts: catalog.Accounts, Tables: catalog.Tables})
	sum := sha256.Sum256(encoded)
	if err != nil || sum == t.catalogSum {
		return err
	}
	if version.Accounts, version.Keys, err = splitKeys(catalog.Accounts, t.keysTo()); err != nil {
		return err
	}
	file := journalFile{kind: catalogKind, from: t.checked, to: t.checked}
	if len(t.catalogs) > 0 {
		latest, err := t.renew(ctx)
		if err != nil {
			return err
		}
		file.to = max(latest, t.checked, t.catalogs[len(t.catalogs)-1].to) + 1
	}
	if encoded, err = json.Marshal(version); err == nil {
		file, err = t.put(ctx, file, encoded, t.EncryptTo)
	}
	if err == nil {
		t.catalogs, t.catalogSum = append(t.catalogs, file), sum
		t.tables.Store(&usable)
	}
	return err
}

// flush stores a segment of the moments that have been read whole. If there is none, and too much of one is held, that overflows.
func (t *tail) flush(ctx context.Context) error {
	file, count := journalFile{kind: segmentKind, from: t.stored, to: t.through, catalog: t.catalogs[0].to}, len(t.changes)
	timeOf := func(i int) entity.Ticks { return entity.Ticks(keys.Moment(t.changes[i].Moment).Ticks()) }
	var plain []byte
	switch {
	case t.through > t.stored && (len(t.overflows) == 0 || t.through >= t.overflows[len(t.overflows)-1].to):
		for count > 0 && timeOf(count-1) > t.through {
			count--
		}
		header, err := json.Marshal(segmentHeader{Overflows: namesOf(t.overflows), Catalogs: namesOf(t.catalogs)})
		if plain = appendPair(nil, header, nil); err != nil {
			return err
		}
	case t.isFull():
		file.kind, file.to = overflowKind, timeOf(count-1)
	default:
		return nil
	}
	size := 0
	for _, change := range t.changes[:count] {
		plain, size = appendPair(plain, keys.JournalOrder(change), change.Value), size+sizeOf(change)
	}
	file, err := t.put(ctx, file, plain, t.EncryptTo)
	if err != nil {
		return err
	}
	if t.changes, t.bytes = slices.Delete(t.changes, 0, count), t.bytes-size; file.kind == overflowKind {
		t.overflows = append(t.overflows, file)
		return nil
	}
	t.stored, t.overflows = t.through, nil
	t.forgetCatalogs()
	return nil
}

func namesOf(files []journalFile) (names []string) {
	for _, file := range files {
		names = append(names, file.Name)
	}
	return names
}
