package backup

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"

	"filippo.io/age"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
)

const (
	// Changes that are made together share log entries.
	changesAtOnce = 64
	// bytesInFlight bounds the entities on their way into the cluster.
	bytesInFlight = 4 << 20
)

// RestoreOptions describe a restore.
type RestoreOptions struct {
	Selection
	// Identities decrypt the backup's account keys. If it has keys, making an account needs either these or NewKeys.
	Identities []age.Identity
	NewKeys    bool
	// NoExpiry restores tables without their expiry, and so with the entities that have expired since the backup.
	NoExpiry bool
	// MakeKey returns a new account key.
	MakeKey func() []byte
}

// Restored counts what a restore has finished, with whatever an interrupted one had done of the same tables.
type Restored struct {
	Accounts int   `json:"accounts"`
	Tables   int   `json:"tables"`
	Entities int64 `json:"entities"`
	// Expired is the entities that had expired by the time their tables could be read. Entities leaves them out.
	Expired int64 `json:"expired"`
	// LeftOut is the selected tables that the backup lacks.
	LeftOut []LeftOut `json:"left_out,omitempty"`
}

type restoring struct {
	*plan
	cluster  *Cluster
	progress *Progress
}

// Restore changes nothing until it has checked the names, the keys and the files. It keeps its progress
// in the cluster's catalog, so the same call from any machine goes on where an interrupted one stopped.
func (b *Backup) Restore(ctx context.Context, cluster *Cluster, o RestoreOptions, progress *Progress) (done Restored, err error) {
	catalog, err := cluster.readCatalog(ctx, false)
	if err != nil {
		return done, err
	}
	r := &restoring{cluster: cluster, progress: progress}
	if r.plan, err = b.plan(o, catalog); err != nil {
		return done, err
	}
	var keys accountKeys
	if len(o.Identities) > 0 {
		keys, err = b.decryptKeys(ctx, o.Identities)
	} else if b.Keys != nil && r.missing != "" && !o.NewKeys {
		err = fmt.Errorf("the backup has the keys of account %s, encrypted: give --identity to restore them, or --new-keys to do without", r.missing)
	}
	if err != nil {
		return done, err
	}
	if err := b.checkFiles(ctx, r.filesToCheck(b, o.Selection)); err != nil {
		return done, err
	}

	for _, table := range r.finished {
		progress.noticef("Table %s of account %s was restored before, and is left as it is.", table.Name, table.Account)
	}
	targets := slices.Collect(maps.Values(r.targets))
	err = inParallel(ctx, changesAtOnce, r.accounts, func(ctx context.Context, account Account) error {
		return r.restoreAccount(ctx, account, keys[account.Name], o.MakeKey)
	})
	if err == nil {
		err = r.restoreTables(ctx, b, targets)
	}
	if err != nil {
		return done, fmt.Errorf("%w; the restore is unfinished, and the same command resumes it", err)
	}
	expired, err := b.countExpired(ctx, r.targets, time.Now())
	if err != nil {
		return done, fmt.Errorf("the restore has finished, but its expired entities could not be counted: %w", err)
	}
	done = Restored{Accounts: len(r.accounts), Tables: len(targets), LeftOut: b.leftOut(o.Selection)}
	for _, saved := range b.Tables {
		if t := r.targets[saved.ID]; t != nil {
			done.Entities += saved.Entities - expired[saved.ID]
			done.Expired += expired[saved.ID]
			r.noticeExpiry(t, expired[saved.ID])
		}
	}
	for _, left := range done.LeftOut {
		what := "table"
		if left.OnlyEntities {
			what = "the entities of table"
		}
		progress.noticef("The backup lacks %s %s of account %s: %s.", what, left.Name, left.Account, left.Reason)
	}
	return done, nil
}

// filesToCheck returns only the files that a selection needs, so that an intact table can be restored from a damaged backup.
func (r *restoring) filesToCheck(b *Backup, s Selection) (files []File) {
	if s == (Selection{}) {
		return b.files()
	}
	parts, _ := r.parts(b.parts())
	for _, part := range parts {
		files = append(files, part.File)
	}
	return files
}

func isPublished(key []byte) bool { return base64.StdEncoding.EncodeToString(key) == tablepb.DevKey }

func (r *restoring) restoreAccount(ctx context.Context, saved Account, keys [][]byte, makeKey func() []byte) error {
	account, news := proto.CloneOf(saved.Record.Value), ""
	switch account.Keys = keys; {
	case keys == nil:
		account.Keys, news = [][]byte{makeKey(), makeKey()}, "has new keys"
	case slices.ContainsFunc(keys, isPublished):
		account.Keys, news = [][]byte{makeKey(), makeKey()}, "has new keys, since everyone knows the development key"
	}
	resp, err := ask(ctx, r.cluster, clusterpb.BackupServiceClient.RestoreAccount, &clusterpb.RestoreAccountRequest{Account: account})
	switch {
	case err != nil:
		return err
	case !resp.TookKeys:
		r.progress.noticef("Account %s already exists, and keeps its keys.", saved.Name)
	case news != "":
		r.progress.noticef(`Account %s %s: "trestle account keys %[1]s" shows them.`, saved.Name, news)
	}
	return nil
}

func (r *restoring) restoreTables(ctx context.Context, b *Backup, targets []*target) error {
	err := inParallel(ctx, changesAtOnce, targets, func(ctx context.Context, t *target) error {
		resp, err := ask(ctx, r.cluster, clusterpb.BackupServiceClient.StartRestore, &clusterpb.StartRestoreRequest{Table: t.record})
		if err != nil {
			return fmt.Errorf("table %s of account %s: %w", t.record.Name, t.record.Account, err)
		}
		t.record = resp.Table
		return nil
	})
	if err != nil {
		return err
	}
	parts, numbers := r.parts(b.parts())
	for i, part := range parts {
		for _, t := range r.targetsOf(part, numbers[i]) {
			r.progress.Total.Add(part.Entities[t.saved.ID])
		}
	}
	err = b.eachPart(ctx, parts, func(i int, runs []run) error {
		if err := r.restorePart(ctx, numbers[i], runs); err != nil {
			return err
		}
		return r.advance(ctx, r.targetsOf(parts[i], numbers[i]), &clusterpb.AdvanceRestore{PartsDone: uint32(numbers[i] + 1)})
	})
	if err != nil {
		return err
	}
	return r.advance(ctx, targets, &clusterpb.AdvanceRestore{Finish: true})
}

func (r *restoring) restorePart(ctx context.Context, number int, runs []run) error {
	writes, writing := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(bytesInFlight)
	for _, next := range runs {
		t, weight := r.targets[next.tableID], min(max(int64(len(next.rows)), bytesInFlight/changesAtOnce), bytesInFlight)
		if t == nil || !t.needs(number) {
			continue
		}
		if room.Acquire(writing, weight) != nil {
			break
		}
		writes.Go(func() error {
			defer room.Release(weight)
			req := &clusterpb.RestoreRowsRequest{Table: t.name(), TableId: t.record.Layout.Id, Rows: next.rows}
			_, err := ask(writing, r.cluster, clusterpb.BackupServiceClient.RestoreRows, req)
			r.progress.Entities.Add(next.entities)
			return err
		})
	}
	// If ctx has ended, runs may have been left out although no write failed.
	return cmp.Or(writes.Wait(), ctx.Err())
}

func (r *restoring) advance(ctx context.Context, targets []*target, step *clusterpb.AdvanceRestore) error {
	return inParallel(ctx, changesAtOnce, targets, func(ctx context.Context, t *target) error {
		advance := proto.CloneOf(step)
		advance.Table, advance.TableId = t.name(), t.record.Layout.Id
		_, err := ask(ctx, r.cluster, clusterpb.BackupServiceClient.Advance, &clusterpb.AdvanceRequest{Advance: advance})
		return err
	})
}
