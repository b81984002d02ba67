//go:build faults

package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"trestle/proto/wait"
	"trestle/server"
)

const (
	clockFileVariable = "TRESTLE_FAULT_CLOCK_FILE"
	clockFilePoll     = 50 * time.Millisecond
)

// wallClock lets a test make the node's clock jump: it adds the duration, such as -90m, that is in a file.
// A missing file adds nothing. Any other content changes nothing, since the file may be half written.
func wallClock(ctx context.Context) func() time.Time {
	path := os.Getenv(clockFileVariable)
	if path == "" {
		return time.Now
	}
	var offset atomic.Int64
	read := func() {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			offset.Store(0)
		} else if jump, err := time.ParseDuration(strings.TrimSpace(string(content))); err == nil {
			offset.Store(int64(jump))
		}
	}
	read()
	go func() {
		for wait.Pause(ctx, clockFilePoll) {
			read()
		}
	}()
	return func() time.Time { return time.Now().Add(time.Duration(offset.Load())) }
}

// addFaultFlags lets a test bring within its reach what otherwise takes minutes.
func addFaultFlags(flags *pflag.FlagSet, cfg *server.Config) {
	flags.DurationVar(&cfg.SweepInterval, "sweep-interval", 0, "the least time for which a write can be retried")
	flags.DurationVar(&cfg.LoadWindow, "load-window", 0, "the time over which a range's load is measured")
	flags.BoolVar(&cfg.MergeEagerly, "merge-eagerly", false, "merge even the ranges that are busy, or will split again")
}
