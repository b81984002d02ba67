package replica

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"trestle/partition/internal/store"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/must"
)

// A second loss in the same entry would have the same number, and a correction for the first would make the sum wrong.
func TestNoCorrectionComesOfALossInTheChecksumsOwnEntry(t *testing.T) {
	disk := must.Get(store.Open(store.Config{FS: vfs.NewMem(), Logger: slog.Default()}))
	defer disk.Close()
	r := must.Get(Open(&Node{Store: disk, WallTime: func() entity.Ticks { return 0 }}, 1, nil))
	for _, c := range []struct {
		index         uint64
		commandsAhead uint32
		corrects      bool
	}{{49, 2, false}, {50, 0, false}, {50, 1, true}, {51, 0, true}} {
		state := &clusterpb.RangeState{Index: c.index, CommandsAhead: c.commandsAhead, Sum: &clusterpb.RowSum{UnknownAt: 50}}
		r.noteScrub(state, store.Scrubbed{Hash: make([]byte, 8)})
		if latest := r.checksums.scrubs.Load().Latest; (latest[len(latest)-1].Correction != nil) != c.corrects {
			t.Errorf("at %+v the results are %v", c, latest)
		}
	}
}
