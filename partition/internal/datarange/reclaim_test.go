package datarange

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// bytesIn returns the size of the files of one of a node's stores.
func bytesIn(s *store.Store, folder string) (bytes int64) {
	names, _ := s.FS.List(s.FS.PathJoin(s.Path, folder))
	for _, name := range names {
		if info, err := s.FS.Stat(s.FS.PathJoin(s.Path, folder, name)); err == nil {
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
	reclaimer := store.NewReclaimer(r.Store)
	for deadline := time.Now().Add(time.Minute); bytesIn(r.Store, folder) > 3<<19; runtime.Gosched() {
		if reclaimer.Round(t.Context()); time.Now().After(deadline) {
			t.Fatalf("the store still takes %d KiB", bytesIn(r.Store, folder)>>10)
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
			r.Store.Must(r.Store.State.Flush())
			if r.applyAll(cmd); kind != "rows" {
				// Pebble does this ten seconds after a range tombstone.
				r.Store.Must(r.Store.State.Flush())
			}
			r.awaitSpace(t, "state")
		})
	}
}

func TestSpaceComesBackAfterALogIsDropped(t *testing.T) {
	r := newLoneReplica(t)
	log, blob := r.Store.Log, randomBlob(100_000)
	for i := range 60 {
		r.Store.Must(log.Set(fmt.Append(nil, "e", i), blob, pebble.NoSync))
	}
	r.Store.Must(log.Flush())
	r.Store.Must(log.DeleteRange([]byte("e"), []byte("f"), pebble.NoSync))
	r.Store.Must(log.Flush())
	r.awaitSpace(t, "log")
}

func TestSpaceComesBackAfterLargeEntitiesAreEmptied(t *testing.T) {
	const rows = 200
	empty := writeTo(1, entity.InsertOrReplace, rows, nil)
	remove := writeTo(1, entity.Delete, rows, nil)
	for kind, commands := range map[string][]*clusterpb.Command{"kept": {empty}, "then deleted": {empty, remove}, "first deleted": {remove, empty}} {
		t.Run(kind, func(t *testing.T) {
			r := newLoneReplica(t)
			r.applyAll(writeTo(1, entity.Insert, rows, []entity.Property{{Name: "B", Value: entity.Binary(randomBlob(30_000))}}))
			r.Store.Must(r.Store.State.Flush())
			r.applyAll(commands...)
			r.awaitSpace(t, "state")
		})
	}
}
