//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"trestle/test/harness"
	"trestle/test/must"
)

// Only what is written to a disk takes memory.
const diskBytes = 2 << 30

// mountDisk puts an empty file system in memory on a directory.
func (l *lab) mountDisk(dir string) {
	must.OK(l.t, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", diskBytes)))
	l.t.Cleanup(func() { must.OK(l.t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
}

func resize(dir string, bytes int64) error {
	return syscall.Mount("", dir, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes))
}

// fillDisk shrinks a node's disk until so much of it is free.
func (l *lab) fillDisk(n *harness.Node, free int64) (heal func()) {
	l.diskWasLow.Store(true)
	// This fails if the node has written more meanwhile than would fit.
	must.Eventually(l.t, "the disk to shrink", func() error {
		var disk syscall.Statfs_t
		err := syscall.Statfs(n.Dir, &disk)
		// A size of 0 would mean no limit.
		return errors.Join(err, resize(n.Dir, max(1, int64(disk.Blocks-disk.Bfree)*disk.Bsize+free)))
	})
	return func() { must.OK(l.t, resize(n.Dir, diskBytes)) }
}

func (l *lab) wipeDisk(n *harness.Node) {
	entries, err := os.ReadDir(n.Dir)
	must.OK(l.t, err)
	for _, entry := range entries {
		must.OK(l.t, os.RemoveAll(filepath.Join(n.Dir, entry.Name())))
	}
}
