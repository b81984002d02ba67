package monitor

import (
	"context"
	"log"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"
)

const (
	linesPerSecond = 1
	linesAtOnce    = 20
)

// LimitedLog writes one kind of line at a bounded rate. Each says how many were left out before it.
type LimitedLog struct {
	logger  *slog.Logger
	level   slog.Level
	message string
	limiter *rate.Limiter
	skipped atomic.Int64
}

// NewLimitedLog returns a log for lines with one level and message.
func NewLimitedLog(logger *slog.Logger, level slog.Level, message string) *LimitedLog {
	return &LimitedLog{logger: logger, level: level, message: message, limiter: rate.NewLimiter(linesPerSecond, linesAtOnce)}
}

// Admit reports whether to write a line. It comes first so that a line that is left out costs little.
func (l *LimitedLog) Admit() bool {
	admitted := l.limiter.Allow()
	if !admitted {
		l.skipped.Add(1)
	}
	return admitted
}

// Write logs a line that Admit has allowed.
func (l *LimitedLog) Write(attributes ...slog.Attr) {
	if skipped := l.skipped.Swap(0); skipped > 0 {
		attributes = append(attributes, slog.Int64("skipped", skipped))
	}
	l.logger.LogAttrs(context.Background(), l.level, l.message, attributes...)
}

// HTTPErrorLog returns an ErrorLog for an http.Server. Most of its lines are about a client, such as a
// probe that hangs up before the TLS handshake, and those go to the debug level.
func HTTPErrorLog(logger *slog.Logger) *log.Logger {
	return log.New(httpErrors{NewLimitedLog(logger, slog.LevelWarn, "the HTTP server has a problem")}, "", 0)
}

type httpErrors struct{ own *LimitedLog }

func (h httpErrors) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	_, event, _ := strings.Cut(line, ": ") // After "http" or "http2".
	if !strings.HasPrefix(event, "Accept error") && !strings.HasPrefix(event, "panic") {
		h.own.logger.Debug("http", "event", line)
	} else if h.own.Admit() {
		h.own.Write(slog.String("error", line))
	}
	return len(p), nil
}
