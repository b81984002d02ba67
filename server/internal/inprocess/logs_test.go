package inprocess

import (
	"bytes"
	"log/slog"
	"os"
	"sync"
	"testing"
)

// logWatcher keeps the nodes' logs, to search and to show if the test fails.
type logWatcher struct {
	slog.Handler
	mu   sync.Mutex
	text bytes.Buffer
}

func newLogWatcher(t *testing.T) *logWatcher {
	w := new(logWatcher)
	w.Handler = slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug})
	t.Cleanup(func() {
		if t.Failed() {
			w.mu.Lock()
			defer w.mu.Unlock()
			t.Log(w.text.String())
		}
	})
	return w
}

func (w *logWatcher) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if bytes.Contains(line, []byte("msg=pebble")) {
		return len(line), nil
	}
	// The node is about to end the process, and with it this log.
	if bytes.Contains(line, []byte(`msg="stopping after`)) {
		_, _ = os.Stderr.Write(line)
	}
	return w.text.Write(line)
}

func (w *logWatcher) count(text string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Count(w.text.Bytes(), []byte(text))
}
