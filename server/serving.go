package server

import (
	"context"
	"errors"
	"net/http"

	"google.golang.org/grpc"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/admin"
	"trestle/server/internal/auth"
	"trestle/server/internal/balance"
	"trestle/server/internal/janitor"
	"trestle/server/internal/monitor"
	"trestle/server/internal/peers"
	"trestle/server/internal/rest"
	"trestle/server/internal/rpc"
	"trestle/server/internal/standby"
)

func (n *Node) serveCluster() (err error) {
	n.serveCall = n.withAttempts(router.WithRateExchange(n.dir.Node(), n.replicas.Call))
	n.router = router.New(router.Config{
		Cluster: clusterView{n}, Budget: n.cfg.budget(), KeepDeleted: n.cfg.KeepDeleted, Now: n.now, Metrics: n.metrics, Logger: n.cfg.Logger,
		AwaitOthers: func(ctx context.Context) { n.adminService().AwaitRouters(ctx) },
	})
	n.auth = auth.New(n.router)
	n.recorder.AuditTo(n.router)
	n.workload = monitor.NewWorkload(n.router.Catalog())
	n.recorder.AddTo(n.workload)
	n.onClose(func() error { n.router.Close(); return nil })
	close(n.started)
	links := &standby.Source{Router: n.router, ClusterID: n.dir.Cluster, Logger: n.cfg.Logger}
	n.cluster, err = peers.NewServer(peers.ServerConfig{
		Secrets: n.cfg.Secrets, Node: n.dir.Node(), Cluster: n.dir.Cluster, Metrics: n.metrics,
		Catalog: n.router.Catalog(), WaitReady: n.router.WaitReady, NoteUse: n.auth.NoteUse, Trail: n.router.Trail(),
	})
	if err != nil {
		return err
	}
	n.replicas.Register(n.cluster)
	forwarded := admission.NewPool(n.cfg.budget().Forwarded())
	forwarded.Register(n.metrics, "forwarded")
	peers.RegisterRanges(n.cluster, n.serveCall, forwarded, n.recorder.Tracer())
	clusterpb.RegisterNodeServiceServer(n.cluster, nodeService{node: n})
	operators := n.adminService()
	clusterpb.RegisterAdminServiceServer(n.cluster, operators)
	links.Backups = &admin.Backups{Admin: operators, ReadRange: clusterView{n}.ReadRange}
	peers.RegisterBackups(n.cluster, links.Backups, nodeService{node: n})
	clusterpb.RegisterLinkServiceServer(n.cluster, links)
	n.serve("cluster", func() error { return n.cluster.Serve(n.listeners.cluster) })
	n.onClose(func() error { n.cluster.Stop(); return nil })

	balancer := &balance.Balancer{
		Cluster: clusterView{n}, Router: n.router, Leads: func() bool { return n.replicas.Leads(keys.CatalogID) },
		Merges:    balance.MergePolicy{After: n.cfg.MergeAfter, Eager: n.cfg.MergeEagerly},
		DeadAfter: n.cfg.DeadAfter, ScrubEvery: n.cfg.ScrubEvery, Logger: n.cfg.Logger, Note: n.activity.Note,
	}
	n.background.Go(n.rememberPeers)
	n.background.Go(n.followVersion)
	n.background.Go(n.catchUp)
	n.background.Go(func() { n.auth.StoreUses(n.ctx, n.router) })
	n.background.Go(func() { janitor.SweepAudit(n.ctx, n.router, janitor.AuditInterval, balancer.Leads, n.witnessedTime) })
	n.background.Go(func() { balancer.Run(n.ctx) })
	n.background.Go(func() { janitor.Run(n.ctx, n.router, janitor.Interval, balancer.Leads, n.cfg.Logger) })
	purger := &janitor.Purger{
		Router: n.router, Leads: balancer.Leads, Now: n.witnessedTime, Reports: balancer.Reports, TableSizes: clusterView{n}.TableSizes,
		Metrics: n.metrics, Logger: n.cfg.Logger, Note: n.activity.Note,
	}
	n.background.Go(func() { purger.Run(n.ctx, janitor.PurgeInterval) })
	keeper := &standby.Keeper{Router: n.router, Leads: balancer.Leads, ClusterID: n.dir.Cluster, Metrics: n.metrics, Logger: n.cfg.Logger}
	n.background.Go(func() { keeper.Run(n.ctx) })
	return nil
}

func (n *Node) adminService() *admin.Service {
	return &admin.Service{Cluster: clusterView{n}, Router: n.router, ClusterID: n.dir.Cluster, Describe: clusterView{n}.Describe, NameNodes: n.activity.NameNodes}
}

func (n *Node) serveClients() error {
	n.public = rpc.NewServer(n.router, n.auth, rpc.Options{
		TLS: n.cfg.TLS, Budget: n.cfg.budget(), Uploads: n.router.Uploads(), Recorder: n.recorder, Metrics: n.metrics, Injector: n.injector,
	})
	n.endDiscovery = rpc.RegisterDiscovery(n.public, n.whyNotServing)
	n.serve("gRPC", func() error { return n.public.Serve(n.listeners.public) })

	n.rest = rest.NewServer(n.router, n.auth, rest.Options{
		TLS: n.cfg.TLS, Domain: n.cfg.Domain, TrustedProxies: n.cfg.TrustedProxies, KeyIsPublished: n.cfg.Development,
		AnyDomain: n.cfg.Development, Injector: n.injector, Logger: n.cfg.Logger, Recorder: n.recorder,
	})
	n.rest.Handler = n.guardDevelopment(n.rest.Handler, n.listeners.rest)
	n.serve("REST", func() error {
		listener := rest.ChargeHeaders(n.listeners.rest, n.router.Uploads())
		if n.cfg.TLS != nil {
			return n.rest.ServeTLS(listener, "", "")
		}
		return n.rest.Serve(listener)
	})

	n.registerOwnMetrics()
	n.admin = n.newAdminServer()
	n.serve("admin", func() error { return n.admin.Serve(withOptionalTLS(n.listeners.admin, n.cfg.TLS)) })
	n.onClose(n.admin.Close)
	return nil
}

func (n *Node) serve(name string, run func() error) {
	go func() {
		if err := run(); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
			n.cfg.Logger.Error("stopped listening", "listener", name, "error", err)
		}
	}()
}
