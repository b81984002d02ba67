package copying

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/must"
)

// followUntilKilled catches up once, and returns the flags with which the next run makes only the last pass.
func (c copier) followUntilKilled() []string {
	c.t.Helper()
	done := filepath.Join(c.t.TempDir(), "done")
	follow := []string{"--follow", "--yes", "--finish-file", done, "--interval", "1h"}
	p := c.shell().Start(c.command(follow...)...)
	p.WaitForLog("Caught up")
	p.Kill()
	must.WriteFile(c.t, done, "")
	return follow
}

func TestFollowingWithdrawsTheSourcesExpiry(t *testing.T) {
	source, target, c := startPair(t)
	ctx, past := t.Context(), time.Unix(1, 0).UTC()
	until, hour := client.Expiry{Property: "Until"}, client.Expiry{TimeToLive: time.Hour}
	tables := map[string]struct {
		next, want client.Expiry
		// lapse has the target's entity expire just after the last pass has listed it.
		lapse *atomic.Bool
	}{
		"removed":  {client.Expiry{}, client.Expiry{}, new(atomic.Bool)},
		"replaced": {hour, hour, new(atomic.Bool)},
		"leftout":  {client.Expiry{Property: "Ends"}, client.Expiry{}, new(atomic.Bool)},
	}
	lease := driver.Row("p", "lease", "Until", time.Now().Add(time.Hour).UTC().Truncate(time.Second))
	for name := range tables {
		source.put(t, name, lease)
		must.OK(t, source.Table(name).SetExpiry(ctx, until))
	}
	source.put(t, "own", lease)
	target.put(t, "own")
	must.OK(t, target.Table("own").SetExpiry(ctx, until))
	c.to = behindProxy(t, target.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, r)
		for name, table := range tables {
			if filepath.Base(r.URL.Path) == name+"()" && r.URL.Query().Has("$select") && table.lapse.Swap(false) {
				if _, err := target.Table(name).InsertOrReplace(ctx, driver.Row("p", "lease", "Until", past)); err != nil {
					t.Error(err)
				}
			}
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes()) // The copy reports an answer that it doesn't get.
	}).ConnectionString() + "GrpcEndpoint=" + target.GRPC()

	finish := c.followUntilKilled()
	overdue := driver.Row("p", "overdue", "Until", past)
	for name, table := range tables {
		must.OK(t, source.Table(name).SetExpiry(ctx, table.next))
		source.put(t, name, overdue)
		table.lapse.Store(true)
	}
	target.put(t, "leftout", driver.Row("p", "stray", "Ends", past))
	last := c.run(0, finish...)
	for name, table := range tables {
		t.Run(name, func(t *testing.T) {
			must.Equal(t, []any{must.Get(target.Table(name).Describe(ctx)).Expiry, table.lapse.Load()}, []any{table.want, false})
			target.want(t, name, []client.Entity{lease, overdue})
		})
	}
	must.Equal(t, must.Get(target.Table("own").Describe(ctx)).Expiry, until)
	last.says("removed: removed its expiry", "leftout: the source's expiry is left out", "own: the target's table keeps its own expiry")
}

func TestFollowingWithdrawsTheSourcesPolicies(t *testing.T) {
	source, target, c := startPair(t)
	a, b, own := policy("a", "r"), policy("b", "r"), policy("own", "r")
	for _, name := range []string{"emptied", "full", "shared"} {
		source.put(t, name, driver.Row("p", "r"))
	}
	setPolicies(t, source.Endpoint, "emptied", a)
	setPolicies(t, source.Endpoint, "full", a, b, policy("c", "r"), policy("d", "r"), policy("e", "r"))
	setPolicies(t, source.Endpoint, "shared", a, b)
	target.put(t, "shared")
	setPolicies(t, target.Endpoint, "shared", own, a)

	finish := c.followUntilKilled()
	setPolicies(t, source.Endpoint, "emptied")
	setPolicies(t, source.Endpoint, "full", b, policy("c", "r"), policy("d", "r"), policy("e", "r"), policy("f", "r"))
	setPolicies(t, source.Endpoint, "shared", b)
	c.run(0, finish...).says(`emptied: removed the access policy "a"`)
	wantPolicies(t, target.Endpoint, "emptied")
	wantPolicies(t, target.Endpoint, "full", b, policy("c", "r"), policy("d", "r"), policy("e", "r"), policy("f", "r"))
	wantPolicies(t, target.Endpoint, "shared", own, b)
}

func TestAPolicyIsWithdrawnWhicheverWriteFailed(t *testing.T) {
	source, target, c := startPair(t)
	source.put(t, "orders", driver.Row("p", "r"))
	var applied, refused atomic.Bool
	c.to = behindProxy(t, target.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPut || !r.URL.Query().Has("comp") || !refused.Load() {
			server.ServeHTTP(w, r)
			return
		}
		if applied.Load() {
			server.ServeHTTP(httptest.NewRecorder(), r)
		}
		refuse(w, http.StatusForbidden, "AuthorizationFailure", "No.")
	}).ConnectionString()
	refused.Store(true)
	for _, id := range []string{"applied", "lost"} {
		setPolicies(t, source.Endpoint, "orders", policy(id, "r"))
		applied.Store(id == "applied")
		c.run(1, "--mirror", "--yes").says("set the access policies")
		wantPolicies(t, target.Endpoint, "orders", policy("applied", "r"))
	}
	refused.Store(false)
	c.run(0, "--mirror", "--yes")
	wantPolicies(t, target.Endpoint, "orders", policy("lost", "r"))
}
