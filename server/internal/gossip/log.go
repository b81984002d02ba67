package gossip

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const warningInterval = time.Minute

// memberlist reports every restart and missed probe as an error. Only these lines call for an operator.
var warnings = map[string]string{
	"could decrypt the message":      "a node is gossiping with a different cluster secret",
	"over TCP but UDP probes failed": "a node answers gossip over TCP but not UDP: check the firewall",
	"Error accepting TCP connection": "the gossip port cannot accept connections",
}

// logBridge carries memberlist's lines, and the roster's, to slog. It falls silent once gossip has stopped.
type logBridge struct {
	logger  *slog.Logger
	stopped <-chan struct{}

	mu       sync.Mutex
	warnedAt map[string]time.Time // by message
}

func (b *logBridge) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	for sign, message := range warnings {
		if strings.Contains(line, sign) {
			b.warn(message, "detail", line)
		}
	}
	b.log(slog.LevelDebug, "gossip", "detail", line)
	return len(p), nil
}

// warn logs a message at most once in each warningInterval.
func (b *logBridge) warn(message string, args ...any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.warnedAt[message]) > warningInterval {
		b.warnedAt[message] = time.Now()
		b.log(slog.LevelWarn, message, args...)
	}
}

func (b *logBridge) log(level slog.Level, message string, args ...any) {
	select {
	case <-b.stopped:
	default:
		b.logger.Log(context.Background(), level, message, args...)
	}
}
