package server

import (
	"io"
	"net/http"
	"time"
)

func (n *Node) newHealthServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case n.stopping.Load():
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case !n.Initialized():
			http.Error(w, "not in a cluster yet", http.StatusServiceUnavailable)
		case !n.router.Ready():
			http.Error(w, "no word from the catalog's leader", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	return &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
}
