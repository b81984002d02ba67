package devcluster

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"trestle/server"
)

const maxProbeBytes = 1 << 10

var probeClient = &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Probe returns nil if this machine's node with the given --port is ready.
func Probe(ctx context.Context, port int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, adminURL(port)+"readyz", nil)
	if err != nil {
		return err
	}
	response, err := probeClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxProbeBytes))
	switch why := strings.TrimSpace(string(body)); {
	case err != nil || response.StatusCode == http.StatusOK:
		return err
	case why == server.ErrPreparing.Error():
		return server.ErrPreparing
	default:
		return errors.New(why)
	}
}

func adminURL(port int) string {
	return "http://" + net.JoinHostPort(loopback, strconv.Itoa(port+server.AdminPortOffset)) + "/"
}
