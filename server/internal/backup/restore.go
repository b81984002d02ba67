package backup

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server/internal/human"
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
	// NewKeys does without the backup's account keys. If it has keys, making an account needs either this or an identity.
	NewKeys bool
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
	// AlreadyRestored is the tables that an earlier restore of the same backup had finished. The other numbers leave them out.
	AlreadyRestored int `json:"already_restored"`
	// LeftOut is the selected tables that the backup lacks.
	LeftOut []LeftOut `json:"left_out,omitempty"`
}

type restoring struct {
	*plan
	cluster  *Cluster
	progress *Progress
	entities *merged
}

// Restore changes nothing until it has checked the names, the keys and the files. It keeps its progress
// in the cluster's catalog, so the same call from any machine goes on where an interrupted one stopped.
func (b *Backup) Restore(ctx context.Context, cluster *Cluster, o RestoreOptions, progress *Progress) (done Restored, err error) {
	if b.IsLocked() {
		return done, errNeedsIdentity
	}
	catalog, err := cluster.readCatalog(ctx, false)
	if err != nil {
		return done, err
	}
	r := &restoring{cluster: cluster, progress: progress}
	if r.plan, err = b.plan(o, catalog); err != nil {
		return done, err
	}
	var keys accountKeys
	if len(b.identities) > 0 && !o.NewKeys {
		keys, err = b.decryptKeys(ctx)
	} else if b.HasKeys() && r.missing != "" && !o.NewKeys {
		err = fmt.Errorf("the backup has the keys of account %s, encrypted: give --identity to restore them, or --new-keys to do without", r.missing)
	}
	if err != nil {
		return done, err
	}
	if r.entities, err = b.merge(ctx, slices.DeleteFunc(slices.Clone(b.Tables), func(t Table) bool { return r.targets[t.ID] == nil })); err != nil {
		return done, err
	}
	defer r.entities.close()
	if err := r.checkFiles(ctx, b, o.Selection); err != nil {
		return done, err
	}

	for _, table := range r.finished {
		progress.noticef("Table %s of account %s was restored before, and is left as it is.", table.Name, table.Account)
	}
	targets := slices.Collect(maps.Values(r.targets))
	err = inParallel(ctx, changesAtOnce, r.accounts, func(ctx context.Context, account Account) error {
		return r.restoreAccount(ctx, account, keys, o.MakeKey)
	})
	if err == nil {
		err = r.restoreTables(ctx, targets)
	}
	if err == nil && o.isAll() {
		b.noticeOperators(catalog, progress)
		err = b.restoreTrail(ctx, cluster, progress)
	}
	if err != nil {
		return done, fmt.Errorf("%w; the restore is unfinished, and the same command resumes it", err)
	}
	expired, err := r.countExpired(ctx, time.Now())
	if err != nil {
		return done, fmt.Errorf("the restore has finished, but its expired entities could not be counted: %w", err)
	}
	done = Restored{Accounts: len(r.accounts), Tables: len(targets), AlreadyRestored: len(r.finished), LeftOut: b.leftOut(o.Selection)}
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

// checkFiles reads only the files that a selection needs, so that an intact table can be restored from a damaged backup.
func (r *restoring) checkFiles(ctx context.Context, b *Backup, s Selection) error {
	if s.isAll() {
		if err := b.checkTrail(ctx); err != nil {
			return fmt.Errorf("%w; that file is of the audit trail, which a restore with --account does without", err)
		}
	}
	switch {
	case r.entities.changes != nil:
		return b.checkEntities(ctx, r.entities, new(Progress))
	case s.isAll():
		return b.checkFiles(ctx, b.files())
	default:
		return b.checkFiles(ctx, b.partFiles(func(p Part, number int) bool {
			return p.hasAny(func(id uint64) bool { return r.needs(id, number) })
		}))
	}
}

func isPublished(key []byte) bool { return base64.StdEncoding.EncodeToString(key) == tablepb.DevKey }

// restoreAccount leaves it to the catalog to give no key or grant to an account that exists, which may have revoked them.
func (r *restoring) restoreAccount(ctx context.Context, saved Account, all accountKeys, makeKey func() []byte) error {
	account, keys, news := proto.CloneOf(saved.Record.Value), all[saved.Name], ""
	leftOut := all.giveNamed(account)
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
	if resp.TookKeys && !r.existed[saved.Name] {
		r.noticePrincipals(account, leftOut)
	} else if len(saved.Record.Value.Principals) > 0 {
		r.progress.noticef("Account %s gets none of the backup's named keys and grants, since it exists already and may have revoked them.", saved.Name)
	}
	return nil
}

func (r *restoring) noticePrincipals(made *clusterpb.Account, leftOut []string) {
	if len(leftOut) > 0 {
		r.progress.noticef(`Account %s lacks its named keys %s, whose secrets were not restored: "trestle key create" makes new ones.`, made.Name, strings.Join(leftOut, ", "))
	}
	if grants := len(slices.DeleteFunc(slices.Clone(made.Principals), (*clusterpb.Principal).IsKey)); len(made.Principals) > 0 {
		r.progress.noticef("Account %s has %s and %s from the backup. Revoke any that were revoked after it.",
			made.Name, human.Count(len(made.Principals)-grants, "named key"), human.Count(grants, "grant"))
	}
}

func (r *restoring) restoreTables(ctx context.Context, targets []*target) error {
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
	for _, t := range targets {
		r.progress.Total.Add(t.saved.Entities)
	}
	for number, part := range r.entities.full.parts() {
		for id, count := range part.Entities {
			if r.targets[id] != nil && !r.needs(id, number) {
				r.progress.Entities.Add(count)
			}
		}
	}
	err = r.entities.eachPiece(ctx, r.needs, func(p piece) error {
		if err := r.restoreRuns(ctx, p.runs); err != nil {
			return err
		}
		written := make(map[*target]bool)
		for _, next := range p.runs {
			written[r.targets[next.tableID]] = true
		}
		return r.advance(ctx, slices.Collect(maps.Keys(written)), &clusterpb.AdvanceRestore{PartsDone: uint32(p.done)})
	})
	if err != nil {
		return err
	}
	return r.advance(ctx, targets, &clusterpb.AdvanceRestore{Finish: true})
}

func (r *restoring) restoreRuns(ctx context.Context, runs []run) error {
	writes, writing := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(bytesInFlight)
	for _, next := range runs {
		t, weight := r.targets[next.tableID], min(max(int64(len(next.rows)), bytesInFlight/changesAtOnce), bytesInFlight)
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
