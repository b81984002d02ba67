package memory

import (
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheDefaultFitsTheContainer(t *testing.T) {
	for _, c := range []struct {
		limitMiB uint64
		err      error
		wantMiB  int64
		logged   string
	}{
		{4096, nil, 1024, ""},
		{1024, nil, 896, ""},
		{293, nil, 256, ""},
		{128, nil, 256, "needed_mib=293"},
		{0, memlimit.ErrNoLimit, 1024, ""},
		{0, errors.New("no permission"), 1024, "no permission"},
	} {
		var log strings.Builder
		got := fitting(func() (uint64, error) { return c.limitMiB << 20, c.err }, slog.New(slog.NewTextHandler(&log, nil)))
		if got>>20 != c.wantMiB || !strings.Contains(log.String(), c.logged) || c.logged == "" && log.Len() > 0 {
			t.Errorf("%+v: got %d MiB, and logged %q", c, got>>20, &log)
		}
	}
}

func TestGoGetsWhatTheStoreLeavesAndAlwaysRoomForGarbage(t *testing.T) {
	for used, wantMiB := range map[usage]int64{
		{live: 100 << 20}:                                        896,
		{live: 100 << 20, foreign: 400 << 20}:                    496,
		{live: 2000 << 20, overhead: 50 << 20}:                   2450,
		{live: 10 << 20, overhead: 10 << 20, foreign: 900 << 20}: 36,
	} {
		if got := used.limit(1<<30) >> 20; got != wantMiB {
			t.Errorf("%+v: the limit is %d MiB, want %d", used, got, wantMiB)
		}
	}
}

func TestTheLiveHeapIsMeasured(t *testing.T) {
	held := make([]byte, 64<<20)
	runtime.GC()
	if got := measure(); got.live < int64(len(held)) || got.live > 80<<20 || got.overhead <= 0 || got.overhead > 32<<20 {
		t.Errorf("with 64 MiB held, measured %+v", got)
	}
	runtime.KeepAlive(held)
}
