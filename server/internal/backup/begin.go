package backup

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
)

const (
	// DefaultFullEvery bounds a chain. A prune can free none of one while it keeps the last backup.
	DefaultFullEvery = 7 * 24 * time.Hour
	// A chain also ends when its changes outweigh both this and its full backup.
	leastChainBytes = 64 << 20
)

// checkPlace makes the place if need be. It refuses one that holds something other than backups, or is a folder of another place.
func checkPlace(ctx context.Context, store Store) (wasEmpty bool, err error) {
	notEmpty := store.Prepare(ctx)
	if notEmpty == nil {
		return true, nil
	}
	p, err := ReadPlace(ctx, store)
	if err != nil || p.isEmpty() {
		return false, cmp.Or(err, notEmpty)
	}
	if ownFolder.MatchString(path.Base(filepath.ToSlash(filepath.Clean(store.String())))) ||
		slices.ContainsFunc(p.Backups, func(e *Entry) bool { return e.Folder == "" && e.Parent != nil }) {
		return false, fmt.Errorf("%s is not empty, but is one backup of several: name the folder that it is in", store)
	}
	return false, nil
}

// begin chooses the backup's folder and its parent. A place's first backup is in the place itself.
func (t *taking) begin(ctx context.Context, place Store, m *Manifest) error {
	name := m.Started.Format(folderTime)
	if t.Dated {
		t.store = place.Folder(name)
		return t.store.Prepare(ctx)
	}
	wasEmpty, err := checkPlace(ctx, place)
	if err != nil {
		return err
	}
	if t.store = place; wasEmpty {
		if alone, err := t.isAlone(ctx); alone || err != nil {
			return err
		}
	}
	t.store = place.Folder(name + "-" + t.id)
	if err := t.store.Prepare(ctx); err != nil {
		return err
	}
	parent, why, err := t.chooseParent(ctx, place)
	if parent != nil {
		if t.parent, why = Open(ctx, folderOf(place, parent.Folder)); why == nil {
			t.index, why = t.cluster.loadIndex(ctx, t.parent)
		}
		if why == nil {
			m.Parent = &Parent{ID: t.parent.ID, Folder: parent.Folder}
		}
	}
	if why != nil && ctx.Err() == nil {
		t.parent = nil
		t.progress.noticef("This backup is a full one: %v.", why)
	}
	return cmp.Or(err, ctx.Err())
}

// isAlone claims an empty place. Of two backups that do so at once, at least one sees the other's marker.
func (t *taking) isAlone(ctx context.Context) (bool, error) {
	if err := t.mark(ctx, "-begun"); err != nil {
		return false, err
	}
	listed, err := t.store.List(ctx)
	if slices.ContainsFunc(listed, func(l Listed) bool { return l.Name != t.marker && ownFile.MatchString(l.Name) }) {
		t.unmark(ctx)
		return false, err
	}
	return true, err
}

// mark puts an empty file in the folder, for as long as the backup runs.
func (t *taking) mark(ctx context.Context, suffix string) error {
	t.unmark(ctx)
	t.marker = t.id + suffix
	return t.store.Put(ctx, t.marker, nil)
}

func (t *taking) unmark(ctx context.Context) {
	if t.marker != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		_ = t.store.Remove(ctx, t.marker) // One that stays only holds a prune back for a day.
	}
	t.marker = ""
}

// chooseParent returns the place's latest backup, or else perhaps why not.
//
// A prune deletes a backup only after it has seen a later one, and then looks for markers. This leaves a marker, and then
// looks for a later backup. So one of the two gives way, with no lock.
func (t *taking) chooseParent(ctx context.Context, place Store) (parent *Entry, why, err error) {
	for !t.Full {
		p, err := ReadPlace(ctx, place)
		if err != nil || len(p.Backups) == 0 {
			return nil, nil, err
		}
		latest := p.Backups[len(p.Backups)-1]
		if why := t.refuseParent(p, latest); why != nil {
			return nil, why, nil
		}
		if t.marker == t.id+markerOfParent+latest.ID {
			return latest, nil, nil
		}
		if err := t.mark(ctx, markerOfParent+latest.ID); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, nil
}

func (t *taking) refuseParent(p *Place, e *Entry) error {
	chain, every := p.chain(e.ID), cmp.Or(t.FullEvery, DefaultFullEvery)
	full, changes := chain[len(chain)-1], int64(0)
	for _, link := range chain[:len(chain)-1] {
		changes += link.Bytes
	}
	switch {
	case t.cluster.version.Load() < clusterpb.FourthVersion:
		return fmt.Errorf("an incremental one needs cluster version %d", clusterpb.FourthVersion)
	case e.Cluster != t.cluster.ID:
		return fmt.Errorf("the last one, %s, is of another cluster", e.ID)
	case e.Covers == nil:
		return fmt.Errorf("the last one, %s, has no index", e.ID)
	case e.EncryptedTo != "" && len(t.EncryptTo) == 0:
		return fmt.Errorf("the last one, %s, is encrypted, and without --encrypt-to this one is in clear text", e.ID)
	case e.EncryptedTo != fingerprint(t.EncryptTo):
		return fmt.Errorf("the last one, %s, was taken with another --encrypt-to", e.ID)
	case e.Folder != "" && !ownFolder.MatchString(e.Folder):
		return fmt.Errorf("the last one, %s, was taken to a place of its own", e.ID)
	case e.Problem != nil:
		return fmt.Errorf("the last one, %s, is not whole: %w", e.ID, e.Problem)
	case time.Since(full.Started) >= every:
		return fmt.Errorf("the last full one is over %v old", human.Duration(every))
	case changes > max(full.Bytes, leastChainBytes):
		return fmt.Errorf("the changes since the last full one, %s, outweigh it", full.ID)
	default:
		return nil
	}
}
