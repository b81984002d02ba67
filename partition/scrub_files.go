package partition

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/integrity"
	"trestle/proto/keys"
	"trestle/proto/wait"
)

const (
	fileWatchInterval = time.Second
	// scrubStepBytes is how much a scrub reads between waits.
	scrubStepBytes = 256 << 10
)

// watchFiles soon notices a file that is deleted or cut while the node runs, and keeps the seals on disk recent.
func (n *Node) watchFiles() {
	for wait.Pause(n.ctx, fileWatchInterval) {
		n.must(n.checkSealed(nil))
		if n.store.seals.Dirty() {
			n.must(n.store.seals.Sync())
		}
	}
}

// checkSealed first saves what the node has in memory if a file is broken. After that, no write-ahead log is needed.
func (n *Node) checkSealed(read integrity.Reading) error {
	broken, err := n.store.seals.Check(read)
	if len(broken) == 0 {
		return err
	}
	if err := n.store.flush(); err != nil {
		return err
	}
	for _, file := range broken {
		if !integrity.IsWAL(file.Name) {
			return file.Err()
		}
		n.cfg.Logger.Warn("a write-ahead log was damaged; all that it held has been saved from memory", "error", file.Err())
	}
	n.metrics.mendedFiles.Add(float64(len(broken)))
	return n.store.seals.Forget(func(name string) bool {
		return slices.ContainsFunc(broken, func(file integrity.Broken) bool { return file.Name == name })
	})
}

// scrubFiles reads all of the node's files at the start, and then once in each period. Damage to data that nobody
// reads is then found while the other replicas are still whole.
func (n *Node) scrubFiles() {
	read := func(file vfs.File) vfs.File { return pacedFile{file, n} }
	for {
		began := time.Now()
		err := errors.Join(n.store.files(stateFolder).CheckTables(n.store.state, read), n.store.files(logFolder).CheckTables(n.store.log, read))
		if r := n.replica(keys.CatalogID); r != nil {
			err = errors.Join(err, r.group.CheckLog())
		}
		if integrity.IsDamage(err) {
			// A recovery can then use what is in memory too.
			n.must(errors.Join(err, n.store.flush()))
		} else if err == nil {
			err = n.checkSealed(read)
		}
		if n.ctx.Err() != nil {
			return
		}
		n.must(err)
		n.metrics.fileScrubs.Inc()
		if !wait.Pause(n.ctx, n.cfg.ScrubEvery-time.Since(began)) {
			return
		}
	}
}

// paceScrub waits until the node's rate allows for bytes that a scrub has read, or until ctx ends.
func (n *Node) paceScrub(ctx context.Context, bytes int) error {
	n.metrics.scrubbedBytes.Add(float64(bytes))
	for ; bytes > 0; bytes -= scrubStepBytes {
		if err := n.scrubRate.WaitN(ctx, min(bytes, scrubStepBytes)); err != nil {
			return err
		}
	}
	return nil
}

type pacedFile struct {
	vfs.File
	node *Node
}

func (f pacedFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.node.paceScrub(f.node.ctx, len(p)); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}
