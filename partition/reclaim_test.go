package partition

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// bytesIn returns the size of the files of one of a node's stores.
func (s *store) bytesIn(folder string) (bytes int64) {
	names, _ := s.fs.List(s.fs.PathJoin(s.path, folder))
	for _, name := range names {
		if info, err := s.fs.Stat(s.fs.PathJoin(s.path, folder, name)); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

func randomBlob(size int) []byte {
	blob := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(blob)
	return blob
}

// awaitSpace runs rounds, as if far apart, until a store has little more than a MiB.
func (r *loneReplica) awaitSpace(t *testing.T, folder string) {
	n := r.node
	n.pacer, n.cfg.FS = newPacer(nil), n.store.fs
	reclaimer := newReclaimer(n)
	for deadline := time.Now().Add(time.Minute); n.store.bytesIn(folder) > 3<<19; runtime.Gosched() {
		if reclaimer.round(t.Context(), []*replica{r.replica}); time.Now().After(deadline) {
			t.Fatalf("the store still takes %d KiB", n.store.bytesIn(folder)>>10)
		}
	}
}

func TestSpaceComesBackAfterEachKindOfDeletion(t *testing.T) {
	const rows = 200
	layout := &clusterpb.TableLayout{Id: 1, Slots: 1}
	for kind, cmd := range map[string]*clusterpb.Command{
		"rows":     writeTo(1, entity.Delete, rows, nil),
		"table":    {Kind: &clusterpb.Command_DropTable{DropTable: layout}},
		"truncate": {Kind: &clusterpb.Command_Clear{Clear: &clusterpb.Clear{Table: layout, Keys: keys.AllEntities().Proto()}}},
	} {
		t.Run(kind, func(t *testing.T) {
			r := newLoneReplica(t)
			blob := []entity.Property{{Name: "B", Value: entity.Binary(randomBlob(30_000))}}
			r.applyAll(writeTo(1, entity.Insert, rows, blob), writeTo(2, entity.Insert, 30, blob))
			r.node.must(r.node.store.state.Flush())
			if r.applyAll(cmd); kind != "rows" {
				// Pebble does this ten seconds after a range tombstone.
				r.node.must(r.node.store.state.Flush())
			}
			r.awaitSpace(t, "state")
		})
	}
}

func TestSpaceComesBackAfterALogIsDropped(t *testing.T) {
	r := newLoneReplica(t)
	log, blob := r.node.store.log, randomBlob(100_000)
	for i := range 60 {
		r.node.must(log.Set(fmt.Append(nil, "e", i), blob, pebble.NoSync))
	}
	r.node.must(log.Flush())
	r.node.must(log.DeleteRange([]byte("e"), []byte("f"), pebble.NoSync))
	r.node.must(log.Flush())
	r.awaitSpace(t, "log")
}
