package server

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"golang.org/x/sync/semaphore"

	"trestle/server/internal/conns"
	"trestle/server/internal/console"
	"trestle/server/internal/monitor"
)

// newAdminServer serves the probes, the metrics and the console. Operators' commands use the cluster port.
func (n *Node) newAdminServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(n.whyNotReady))
	mux.Handle("GET /servingz", probe(n.whyNotServing))
	mux.Handle("GET /metrics", n.metricsHandler())
	mux.Handle("/", n.newConsole())
	if n.cfg.Profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}
	return &http.Server{
		Handler: n.guardDevelopment(keepOpen(mux, n.listeners.limits.Admin/2), n.listeners.admin), ConnContext: conns.WithConn,
		MaxHeaderBytes: 32 << 10, ErrorLog: monitor.HTTPErrorLog(n.cfg.Logger),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 5 * time.Minute, IdleTimeout: time.Minute,
	}
}

// keepOpen protects the connections of at most so many requests from eviction. The port's other connections are left for probes.
func keepOpen(next http.Handler, most int) http.Handler {
	slots := semaphore.NewWeighted(int64(most))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn := conns.From(r.Context()); slots.TryAcquire(1) {
			conn.Begin()
			defer slots.Release(1)
			defer conn.End()
		}
		next.ServeHTTP(w, r)
	})
}

func probe(whyNot func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := whyNot(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

func (n *Node) newConsole() http.Handler {
	rest := n.listeners.rest.Addr().(*net.TCPAddr)
	endpoints := console.Endpoints{REST: rest.Port, GRPC: n.listeners.public.Addr().(*net.TCPAddr).Port, TLS: n.cfg.TLS != nil}
	if !rest.IP.IsUnspecified() && n.cfg.Host != n.cfg.AdminHost {
		endpoints.Host = n.cfg.Host
	}
	return console.New(console.Config{
		Router: n.router, Cluster: clusterView{n}, Auth: n.auth, Recorder: n.recorder, Activity: n.activity, Secrets: n.cfg.Secrets, Endpoints: endpoints,
		Development: n.cfg.Development, TrustedProxies: n.cfg.TrustedProxies, TempDir: n.cfg.DataDir, Admin: n.adminService(),
		ScrubEvery: cmp.Or(n.cfg.ScrubEvery, DefaultScrubEvery),
	})
}
