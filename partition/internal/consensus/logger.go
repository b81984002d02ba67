package consensus

import (
	"context"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes Raft's lines to slog at debug level. Its warnings and errors are routine here,
// such as one for each heartbeat to a node that is down, and storage errors take another path.
type raftLogger struct {
	hclog.Logger
	to *slog.Logger
}

func newRaftLogger(to *slog.Logger) hclog.Logger {
	return raftLogger{hclog.New(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard}), to}
}

func (l raftLogger) Info(msg string, args ...any)  { l.emit(msg, args) }
func (l raftLogger) Warn(msg string, args ...any)  { l.emit(msg, args) }
func (l raftLogger) Error(msg string, args ...any) { l.emit(msg, args) }

func (l raftLogger) emit(msg string, args []any) {
	if l.to.Enabled(context.Background(), slog.LevelDebug) {
		l.to.With(args...).Debug("raft", "event", msg)
	}
}
