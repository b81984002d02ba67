package console

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRefusalsAreLoggedWithinABound(t *testing.T) { synctest.Test(t, floodWithRefusals) }

func floodWithRefusals(t *testing.T) {
	const refusalsAtOnce = 20
	var log strings.Builder
	c := &console{refusals: newRefusalLog(slog.New(slog.NewTextHandler(&log, nil)))}
	present := func(token string) {
		r := httptest.NewRequest(http.MethodPost, "/api/session", nil)
		r.Header.Set("Authorization", token)
		if _, err := c.viewerOf(&exchange{Request: r}); err == nil {
			t.Fatalf("%q was accepted", token)
		}
	}
	if present(""); log.Len() > 0 {
		t.Errorf("a visitor who has yet to sign in is logged: %s", &log)
	}

	for range refusalsAtOnce + 5 {
		present("Bearer operator..1.wrong")
	}
	if lines := strings.Count(log.String(), " client=192.0.2.1 credential=token\n"); lines != refusalsAtOnce {
		t.Errorf("the log has %d refusals, want %d:\n%s", lines, refusalsAtOnce, &log)
	}
	time.Sleep(time.Second)
	if present("Bearer wrong"); !strings.HasSuffix(log.String(), " skipped=5\n") || strings.Contains(log.String(), "wrong") {
		t.Errorf("the log must count what it left out, and quote no token:\n%s", &log)
	}
}
