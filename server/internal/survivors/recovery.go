// Package survivors is "trestle recover": it reads the data directories that are left of a cluster, reports what may be
// lost, and writes the directory of a new cluster's only node.
package survivors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/encryption"
	"trestle/partition/integrity"
	"trestle/partition/recovery"
	"trestle/server/internal/datadir"
)

// Recovery is a plan to make a new cluster of one node out of the survivors of one that has lost a majority.
// It keeps the survivors locked until Close, and never changes them.
type Recovery struct {
	*recovery.Plan

	// oldCluster is the id of the survivors' cluster.
	oldCluster string
	// damage says what is wrong with the survivors' files, a line for each fault.
	damage []string
	// unreadable says why nothing could be read of some stores that were set aside.
	unreadable []string
	// setAside has the stores that were read besides those in from, and pathOf the directory of each node that was read.
	setAside []string
	pathOf   map[string]string
	from     []string
	to       string
	keys     *encryption.Keys
	closers  []io.Closer
}

// PlanRecovery reads the survivors' data directories, and checks that another can take the result.
// Until Close, that directory also holds whatever could be read from a damaged survivor.
// A key file, if one is named, must have the survivors' keys. Its first encrypts all that is written.
func PlanRecovery(ctx context.Context, from []string, to, keyFile string, logger *slog.Logger) (*Recovery, error) {
	keys, err := datadir.ReadKeys(keyFile, to)
	if err != nil {
		return nil, err
	}
	r := &Recovery{from: from, to: to, keys: keys}
	err = r.plan(ctx, nil, logger)
	// A node that was being rebuilt has the rest in what it set aside. Reading that takes time and room, so it is done only at need.
	if aside := setAsideIn(from); len(aside) > 0 && (errors.Is(err, recovery.ErrNoCatalog) || err == nil && slices.ContainsFunc(r.Parts, recovery.Part.Lost)) {
		if err := r.Close(); err != nil {
			return nil, err
		}
		r = &Recovery{from: from, to: to, keys: keys}
		err = r.plan(ctx, aside, logger)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// setAsideIn returns the stores that the survivors have set aside, but for any that are named as survivors themselves.
func setAsideIn(from []string) (aside []string) {
	for _, path := range from {
		aside = append(aside, datadir.SetAsideStores(path)...)
	}
	return slices.DeleteFunc(aside, func(path string) bool {
		return slices.ContainsFunc(from, func(named string) bool { return datadir.IsSame(named, path) })
	})
}

func (r *Recovery) plan(ctx context.Context, aside []string, logger *slog.Logger) error {
	if err := datadir.CheckUnused(r.to); err != nil {
		return err
	}
	scratch := &datadir.Scratch{Path: r.to}
	r.closers = append(r.closers, scratch)
	var survivors []*recovery.Survivor
	for i, path := range r.from {
		// Locking a directory twice, under two names, would succeed, and the first unlock would end both.
		if slices.ContainsFunc(r.from[:i], func(earlier string) bool { return datadir.IsSame(earlier, path) }) {
			return fmt.Errorf("data directory %s is named twice", path)
		}
		if datadir.IsWithin(r.to, path) {
			return fmt.Errorf("the new directory must not be inside the survivor %s", path)
		}
		survivor, err := r.open(ctx, path, scratch)
		if err != nil {
			return err
		}
		survivors = append(survivors, survivor)
	}
	for _, path := range aside {
		switch survivor, err := r.open(ctx, path, scratch); {
		case err == nil:
			survivor.SetAside, survivors, r.setAside = true, append(survivors, survivor), append(r.setAside, path)
		case integrity.IsDamage(err):
			r.unreadable = append(r.unreadable, err.Error())
		default:
			// Something that can be mended, such as a missing key, must not make entities count as lost.
			return fmt.Errorf("%w. It was set aside, and may hold what the survivors lack. To go on without it, move it out of its data directory", err)
		}
	}
	var err error
	if r.Plan, err = recovery.NewPlan(ctx, survivors, logger); err != nil && len(r.damage)+len(r.unreadable) > 0 {
		return fmt.Errorf("%w (%s)", err, strings.Join(slices.Concat(r.damage, r.unreadable), "; "))
	}
	return err
}

// open reads a directory, which must be of the first one's cluster.
func (r *Recovery) open(ctx context.Context, path string, scratch *datadir.Scratch) (*recovery.Survivor, error) {
	dir, err := datadir.OpenSurvivor(path, r.keys)
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, dir)
	if r.pathOf == nil {
		r.oldCluster, r.pathOf = dir.Cluster(), make(map[string]string)
	}
	if dir.Cluster() != r.oldCluster {
		return nil, fmt.Errorf("the survivors are of different clusters: %s is of %s, and %s of %s", r.from[0], r.oldCluster, path, dir.Cluster())
	}
	if twin, found := r.pathOf[dir.Node()]; found {
		return nil, fmt.Errorf("%s and %s are copies of the same node: name only the newer", twin, path)
	}
	survivor, err := recovery.OpenSurvivor(ctx, dir.Node(), dir.FS(), dir.StorePath(), scratch.Folder)
	if err != nil {
		return nil, fmt.Errorf("data directory %s cannot be read: %w", path, cmp.Or(dir.CheckStores(), err))
	}
	for _, problem := range survivor.Damage {
		r.damage = append(r.damage, path+": "+problem)
	}
	r.pathOf[dir.Node()], r.closers = path, append(r.closers, survivor)
	return survivor, nil
}

// Run writes the new node's data directory, and returns the ids of the node and of its cluster.
func (r *Recovery) Run(ctx context.Context) (node, cluster string, err error) {
	return datadir.Bootstrap(r.to, r.keys, func(node string, disk vfs.FS, storePath string) error { return r.Write(ctx, node, disk, storePath) })
}

// Close unlocks the survivors.
func (r *Recovery) Close() error {
	var errs []error
	for _, closer := range slices.Backward(r.closers) {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
