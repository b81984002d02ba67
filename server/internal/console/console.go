// Package console serves the web console: a page, built from ui into dist, and the calls that the page makes.
//
// Every call is a POST of JSON, so no key, filter or token is in a URL. There are no cookies, which a browser
// would share with every other port of the host: the page sends its token in a header.
package console

import (
	"context"
	"embed"
	"io/fs"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/router/admission"
	"trestle/server/internal/activity"
	"trestle/server/internal/auth"
	"trestle/server/internal/balance"
	"trestle/server/internal/monitor"
	"trestle/server/secret"
)

//go:embed dist
var built embed.FS

// Cluster reaches the nodes, including this one.
type Cluster interface {
	balance.Cluster
	Workload(ctx context.Context, node string) (*clusterpb.WorkloadResponse, error)
	TableSizes(ctx context.Context, node string) (*clusterpb.TableSizesResponse, error)
}

// Config is what the console needs of its node.
type Config struct {
	Router    *router.Router
	Auth      *auth.Authenticator
	Cluster   Cluster
	Admin     clusterpb.AdminServiceServer
	Recorder  *monitor.Recorder
	Activity  *activity.Log
	Secrets   secret.Ring
	Endpoints Endpoints
	// Development lets this machine see and change everything without a sign-in.
	Development    bool
	TrustedProxies []netip.Prefix
	// TempDir is where exports and imports keep their files, or empty for the system's directory.
	TempDir string
	// ScrubEvery is how often all data should be checked.
	ScrubEvery time.Duration
}

type console struct {
	Config
	surveys    surveys
	sizes      monitor.Recent[tableSizes]
	workload   monitor.Recent[*workloadView]
	protection monitor.Recent[*protectionView]
	transfers  *admission.Pool
}

// New returns the handler of the console's page and calls.
func New(cfg Config) http.Handler {
	c := &console{Config: cfg, transfers: admission.NewPool(admission.Limits{Capacity: maxTransfers})}
	page, err := fs.Sub(built, "dist")
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("POST /api/session", c.call(c.session))
	mux.Handle("POST /api/sign-in", c.call(c.signIn))
	for name, handler := range c.clusterCalls() {
		mux.Handle("POST /api/"+name, handler)
	}
	for name, handler := range c.accountCalls() {
		mux.Handle("POST /api/accounts/{account}/"+name, handler)
	}
	return c.guard(mux)
}

// ClusterCalls returns the names of the calls that only an operator may make.
func ClusterCalls() []string { return slices.Collect(maps.Keys(new(console).clusterCalls())) }

func (c *console) clusterCalls() map[string]http.Handler {
	return map[string]http.Handler{
		"cluster":    c.forOperator(c.describeCluster),
		"workload":   c.forOperator(c.describeWorkload),
		"protection": c.forOperator(c.describeProtection),
		"accounts":   c.forOperator(c.listAccounts),
		"chart":      forOperatorWith(c, c.chart),
		"events":     forOperatorWith(c, c.listEvents),
		"node":       forOperatorWith(c, c.describeNode),
		"range":      forOperatorWith(c, c.describeRange),
		"ranges":     forOperatorWith(c, c.findRanges),
		"audit":      forAdmin(c, auth.ReadAudit, c.readAudit),
		"keys":       forAdmin(c, auth.ReadAudit, c.listKeys),
		"create-key": forAdmin(c, auth.ManageAccounts, c.createKey),
		"revoke-key": forAdmin(c, auth.ManageAccounts, c.revokeKey),
	}
}

// AccountCalls returns the names of the calls about an account's data.
func AccountCalls() []string { return slices.Collect(maps.Keys(new(console).accountCalls())) }

func (c *console) accountCalls() map[string]http.Handler {
	return map[string]http.Handler{
		"tables":            forAccount(c, monitor.ListTables, auth.ListTables, c.listTables),
		"create-table":      forAccount(c, monitor.CreateTable, auth.CreateTable, c.createTable),
		"delete-table":      forAccount(c, monitor.DeleteTable, auth.DeleteTable, c.deleteTable),
		"deleted-tables":    forAccount(c, monitor.ListTables, auth.ListTables, c.listDeleted),
		"undelete-table":    forAccount(c, monitor.CreateTable, auth.ManageDeleted, c.undeleteTable),
		"set-protection":    forAccount(c, monitor.Settings, auth.AlterTable, c.setProtection),
		"settings":          forAccount(c, monitor.Settings, auth.Query, c.tableSettings),
		"create-index":      forAccount(c, monitor.Settings, auth.AlterTable, c.createIndex),
		"drop-index":        forAccount(c, monitor.Settings, auth.AlterTable, c.dropIndex),
		"set-expiry":        forAccount(c, monitor.Settings, auth.AlterTable, c.setExpiry),
		"policies":          forAccount(c, monitor.Settings, auth.ReadPolicies, c.listPolicies),
		"set-policy":        forAccount(c, monitor.Settings, auth.SetPolicies, c.setPolicy),
		"delete-policy":     forAccount(c, monitor.Settings, auth.SetPolicies, c.deletePolicy),
		"history":           forAccount(c, monitor.Settings, auth.Query, c.describeHistory),
		"moment":            forAccount(c, monitor.Query, auth.Query, c.resolveMoment),
		"get-as-of":         forAccount(c, monitor.Query, auth.Get, c.getAsOf),
		"versions":          forAccount(c, monitor.Changes, auth.Get, c.listVersions),
		"change":            forAccount(c, monitor.Changes, auth.Get, c.getChange),
		"changes":           forAccount(c, monitor.Changes, auth.Query, c.followChanges),
		"restore":           forAccount(c, monitor.Restore, auth.RestoreTable, c.restore),
		"restores":          forAccount(c, monitor.ListTables, auth.ListTables, c.listRestores),
		"count-expiring":    forAccount(c, monitor.Query, auth.Query, c.countExpiring),
		"set-history":       forAccount(c, monitor.Settings, auth.AlterTable, c.setHistory),
		"sas":               forAccount(c, monitor.Settings, auth.ListTables, c.makeSAS),
		"connection-string": forAccount(c, monitor.Settings, auth.ListTables, c.revealKey),
		"query":             forAccount(c, monitor.Query, auth.Explain, c.query),
		"count":             forAccount(c, monitor.Query, auth.Query, c.count),
		"abilities":         forAccount(c, monitor.Settings, auth.Query, c.abilities),
		"preview-import":    withFile(forAccount(c, monitor.Query, auth.Insert, c.previewImport)),
		"import":            withFile(forAccount(c, monitor.Write, auth.Insert, c.importFile)),
		"export":            forAccount(c, monitor.Query, auth.Query, c.export),
		"get":               forAccount(c, monitor.Get, auth.Get, c.get),
		"compare":           forAccount(c, monitor.Get, auth.Get, c.compare),
		"insert":            forAccount(c, monitor.Write, auth.Insert, c.insert),
		"edit":              forAccount(c, monitor.Write, auth.Update, c.edit),
		"delete":            forAccount(c, monitor.Write, auth.Delete, c.delete),
	}
}
