package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"trestle/proto/entity"
)

// Backup is a finished backup. Its manifest and its chain's have been checked, but their other files have not.
type Backup struct {
	Manifest
	store      Store
	identities []age.Identity
	parent     *Backup
	// replay is set if the backup stands for a later time, whose accounts and tables the Manifest then has.
	replay *replay
}

// Location is the backup's folder.
func (b *Backup) Location() Store { return b.store }

// IsLocked reports whether the backup is encrypted, and was opened without an identity. It then shows no accounts or tables.
func (b *Backup) IsLocked() bool { return b.Contents != nil }

// AsOf is the time up to which a journal is applied to the backup, if one is.
func (b *Backup) AsOf() time.Time {
	if b.replay == nil {
		return time.Time{}
	}
	return b.replay.until.Time()
}

const asOfInName = " as of "

// Name is what the catalog calls the origin of a table that is restored from the backup.
func (b *Backup) Name() string {
	if b.replay == nil {
		return b.ID
	}
	return b.ID + asOfInName + spell(b.AsOf())
}

func spell(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// chain returns the backups that a restore reads, the full one first.
func (b *Backup) chain() (chain []*Backup) {
	for ; b != nil; b = b.parent {
		chain = append(chain, b)
	}
	slices.Reverse(chain)
	return chain
}

// Open reads the manifest of the backup that is directly in a folder, and those of its chain.
func Open(ctx context.Context, store Store, identities ...age.Identity) (*Backup, error) {
	last, err := openOne(ctx, store, identities)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s, so it is not a backup, or is one that did not finish", store, manifestName)
	}
	seen := make(map[string]bool)
	for b := last; err == nil && b.Parent != nil; b = b.parent {
		folder := folderOf(store.Folder(".."), b.Parent.Folder)
		b.parent, err = openOne(ctx, folder, identities)
		if seen[b.ID] = true; errors.Is(err, fs.ErrNotExist) || err == nil && (b.parent.ID != b.Parent.ID || seen[b.parent.ID]) {
			err = damaged("%s has only the changes since backup %s, which is missing from %s", b.store, b.Parent.ID, folder)
		} else if err != nil {
			err = fmt.Errorf("%s needs the backup in %s: %w", b.store, folder, err)
		}
	}
	return last, err
}

func openOne(ctx context.Context, store Store, identities []age.Identity) (*Backup, error) {
	m, err := readManifest(ctx, store)
	if err != nil {
		return nil, err
	}
	b := &Backup{Manifest: *m, store: store, identities: identities}
	if b.IsLocked() && len(identities) > 0 {
		err = b.unlock(ctx)
	}
	return b, err
}

// Choice says which of a place's backups to open. Its zero value is the latest state that the place can restore.
type Choice struct {
	ID   string
	AsOf time.Time
	// Begun has the Names of backups that a restore has started on. One is preferred, if it fits.
	Begun      []string
	Identities []age.Identity
}

// Find opens one of the backups in a place, or the one in a folder. It never settles for an earlier one than was asked for.
func Find(ctx context.Context, store Store, c Choice, progress *Progress) (*Backup, error) {
	p, err := ReadPlace(ctx, store)
	if err != nil {
		// The right to get files is enough for a backup that is named by its folder. Any other failure may hide a later backup.
		if _, listing := store.List(ctx); !errors.Is(listing, fs.ErrPermission) {
			return nil, err
		}
		b, failure := Open(ctx, store, c.Identities...)
		if failure != nil || !c.AsOf.IsZero() || cmp.Or(c.ID, b.ID) != b.ID {
			return nil, err
		}
		progress.noticef("%s may have later backups, but cannot be listed: %v", store, err)
		return b, nil
	}
	p.noticeUncounted(progress)
	if len(p.Backups)+len(p.Unreadable) == 0 {
		return Open(ctx, store, c.Identities...)
	}
	if c.ID == "" {
		c = p.resume(c, progress)
	}
	if c.ID != "" && p.byID[c.ID] == nil {
		return nil, fmt.Errorf(`%s has no backup %.80q: "trestle backup list" shows what it has`, store, c.ID)
	}
	e, replay := p.byID[c.ID], (*replay)(nil)
	if c.ID == "" || !c.AsOf.IsZero() {
		if e, replay, err = p.choose(ctx, c, progress); err != nil {
			return nil, err
		}
	}
	b, err := Open(ctx, folderOf(store, e.Folder), c.Identities...)
	if err == nil && replay != nil {
		err = b.moveOn(ctx, replay, progress)
	}
	return b, err
}

func (p *Place) noticeUncounted(progress *Progress) {
	for _, name := range p.Nested {
		progress.noticef("%s has backups of its own, which are not counted here.", p.store.Folder(name))
	}
	for _, name := range p.Copies {
		progress.noticef("%s is a copy of another backup here, and is not counted.", p.store.Folder(name))
	}
}

// resume lets a restore go on with its backup, though the place has had a later one since.
func (p *Place) resume(c Choice, progress *Progress) Choice {
	for _, name := range c.Begun {
		id, text, _ := strings.Cut(name, asOfInName)
		at, _ := time.Parse(time.RFC3339Nano, text) // No text is the zero time.
		if p.byID[id] != nil && (c.AsOf.IsZero() || entity.TicksOf(c.AsOf) == entity.TicksOf(at)) {
			if c.AsOf.IsZero() {
				progress.noticef("An unfinished restore of backup %s goes on.", name)
			}
			c.ID, c.AsOf = id, at
			break
		}
	}
	return c
}

func (p *Place) choose(ctx context.Context, c Choice, progress *Progress) (*Entry, *replay, error) {
	for _, e := range p.Unreadable {
		if len(p.Backups) == 0 {
			return nil, nil, e.Problem
		}
		if c.AsOf.IsZero() && !e.Modified.Before(p.Backups[len(p.Backups)-1].Modified) {
			return nil, nil, fmt.Errorf(`%s may be the latest backup: %w; --id chooses another of those in "trestle backup list"`, p.Location(e), e.Problem)
		}
		progress.noticef("%s is passed over: %v.", p.Location(e), e.Problem)
	}
	journals, err := p.readJournals(ctx)
	if err != nil {
		return nil, nil, err
	}
	latest := p.Backups[len(p.Backups)-1]
	if slices.ContainsFunc(p.Backups, func(e *Entry) bool { return e.Cluster != latest.Cluster }) {
		progress.noticef(`%s has backups of more than one cluster: "trestle backup list" shows them.`, p.store)
	}
	if c.AsOf.IsZero() {
		for _, e := range p.Unfinished {
			if !e.Modified.Before(latest.Modified) {
				progress.noticef("%s has a later backup with no %s, which is unfinished or has lost it, and is passed over.", p.Location(e), manifestName)
			}
		}
		return p.latest(journals)
	}
	return p.asOf(journals, c)
}
