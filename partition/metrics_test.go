package partition

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/keys"
)

type nearlyFullFS struct{ vfs.FS }

func (nearlyFullFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: 200 << 20}, nil
}

func TestGaugesFollowTheDiskAndCompaction(t *testing.T) { synctest.Test(t, testGauges) }

func testGauges(t *testing.T) {
	registry := prometheus.NewRegistry()
	n, err := Open(Config{FS: nearlyFullFS{vfs.NewMem()}, Path: "/", Logger: slog.New(slog.DiscardHandler), Metrics: registry})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	gauges := func() map[string]float64 {
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		values := make(map[string]float64)
		for _, family := range families {
			values[family.GetName()] = family.Metric[0].Gauge.GetValue()
		}
		return values
	}
	before := gauges()
	if before["trestle_disk_low"] != 1 || before["trestle_disk_size_bytes"] != 10<<30 || before["trestle_disk_free_bytes"] != 200<<20 {
		t.Errorf("the disk shows as %v", before)
	}

	// Each flush of the same key adds a sublevel, and the first is compacted to give the rest a level to go to.
	all, state := keys.AllEntities(), n.store.State
	flush := func() error { return errors.Join(state.Set(all.Start, nil, pebble.NoSync), state.Flush()) }
	if err := errors.Join(flush(), state.Compact(t.Context(), all.Start, all.End, false), flush(), flush()); err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Second)
	after := gauges()
	for _, name := range []string{"trestle_compaction_depth", "trestle_compaction_debt_bytes", "trestle_store_bytes"} {
		if after[name] <= before[name] {
			t.Errorf("%s went from %v to %v", name, before[name], after[name])
		}
	}
}
