// Package console serves the web console: a page, built from ui into dist, and the calls that the page makes.
//
// Every call is a POST of JSON, so no key, filter or token is in a URL. There are no cookies, which a browser
// would share with every other port of the host: the page sends its token in a header.
package console

import (
	"context"
	"embed"
	"io/fs"
	"log/slog"
	"net/http"
	"net/netip"

	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/balance"
	"trestle/server/internal/monitor"
	"trestle/server/secret"
)

//go:embed dist
var built embed.FS

// Cluster reaches the nodes, including this one.
type Cluster interface {
	balance.Cluster
	Activity(ctx context.Context, node string) (*clusterpb.ActivityResponse, error)
	TableSizes(ctx context.Context, node string) (*clusterpb.TableSizesResponse, error)
}

// Config is what the console needs of its node.
type Config struct {
	Router    *router.Router
	Cluster   Cluster
	Recorder  *monitor.Recorder
	Logger    *slog.Logger
	Secrets   secret.Ring
	Endpoints Endpoints
	// Development lets this machine see and change everything without a sign-in.
	Development    bool
	TrustedProxies []netip.Prefix
	// TempDir is where a CSV's rows wait for their header, or empty for the system's directory.
	TempDir string
}

type console struct {
	Config
	overview monitor.Recent[*overview]
	sizes    monitor.Recent[tableSizes]
	exports  *admission.Pool
	refusals *monitor.LimitedLog
}

// New returns the handler of the console's page and calls.
func New(cfg Config) http.Handler {
	c := &console{Config: cfg, exports: admission.NewPool(admission.Limits{Capacity: maxExports}), refusals: newRefusalLog(cfg.Logger)}
	page, err := fs.Sub(built, "dist")
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("POST /api/session", c.call(c.session))
	mux.Handle("POST /api/sign-in", c.call(c.signIn))
	mux.Handle("POST /api/cluster", c.forOperator(c.describeCluster))
	mux.Handle("POST /api/accounts", c.forOperator(c.listAccounts))
	for name, handler := range map[string]http.Handler{
		"tables":            forAccount(c, monitor.ListTables, c.listTables),
		"create-table":      forAccount(c, monitor.CreateTable, c.createTable),
		"delete-table":      forAccount(c, monitor.DeleteTable, c.deleteTable),
		"deleted-tables":    forAccount(c, monitor.ListTables, c.listDeleted),
		"undelete-table":    forAccount(c, monitor.CreateTable, c.undeleteTable),
		"set-protection":    forAccount(c, monitor.Settings, c.setProtection),
		"settings":          forAccount(c, monitor.Settings, c.tableSettings),
		"create-index":      forAccount(c, monitor.Settings, c.createIndex),
		"drop-index":        forAccount(c, monitor.Settings, c.dropIndex),
		"set-expiry":        forAccount(c, monitor.Settings, c.setExpiry),
		"sas":               forAccount(c, monitor.Settings, c.makeSAS),
		"connection-string": forAccount(c, monitor.Settings, c.connectionString),
		"query":             forAccount(c, monitor.Query, c.query),
		"count":             forAccount(c, monitor.Query, c.count),
		"export":            forAccount(c, monitor.Query, c.export),
		"get":               forAccount(c, monitor.Get, c.get),
		"insert":            forAccount(c, monitor.Write, c.insert),
		"edit":              forAccount(c, monitor.Write, c.edit),
		"delete":            forAccount(c, monitor.Write, c.delete),
	} {
		mux.Handle("POST /api/accounts/{account}/"+name, handler)
	}
	return c.guard(mux)
}
