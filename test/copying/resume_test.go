package copying

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/must"
)

// interruption is a copy of the table "orders", which is killed while the target holds back one write.
type interruption struct {
	copier
	source, target node
	entities       []client.Entity
}

// interrupt kills a copy once the write that mentions heldKey has arrived, and the checkpoint has counted at least recorded.
// If applied is set, that write takes effect all the same.
func interrupt(t *testing.T, heldKey string, applied bool, recorded int64, args ...string) interruption {
	t.Helper()
	i := interruption{entities: numbered(0, 1000)}
	i.source, i.target, i.copier = startPair(t)
	i.source.put(t, "orders", i.entities...)
	var holding, killed atomic.Bool
	i.from = sas(t, i.source.Endpoint, "account", "--permissions", "rl")
	i.to = behindProxy(t, i.target.Endpoint, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body) // A short body makes the server refuse it.
		r.Body = io.NopCloser(bytes.NewReader(body))
		if killed.Load() || !strings.Contains(string(body), heldKey) {
			server.ServeHTTP(w, r)
			return
		}
		if applied {
			server.ServeHTTP(httptest.NewRecorder(), r)
		}
		holding.Store(true)
		<-r.Context().Done()
	}).ConnectionString()

	p := i.shell().Start(i.command(args...)...)
	p.Eventually("a write to be held, and the checkpoint", func() error {
		if !holding.Load() {
			return errors.New("no write is held")
		}
		var saved struct{ Copied int64 }
		if err := json.Unmarshal(i.checkpoint(), &saved); err != nil || saved.Copied < recorded {
			return fmt.Errorf("the checkpoint has %+v, with %w", saved, err)
		}
		// The writes after the held one don't wait for it, and the checkpoint must not take that for progress.
		if got := len(i.target.all(t, "orders")); recorded > 0 && got < len(i.entities)-100 {
			return fmt.Errorf("the target has %d entities", got)
		}
		return nil
	})
	p.Kill()
	killed.Store(true)
	i.wantNoSecret(p.Log() + string(i.checkpoint()))
	return i
}

func (i interruption) checkpointPath() string {
	i.t.Helper()
	paths, err := filepath.Glob(filepath.Join(i.checkpoints, "*.json"))
	if err != nil || len(paths) != 1 {
		i.t.Fatalf("the checkpoints are %q, with %v", paths, err)
	}
	return paths[0]
}

func (i interruption) checkpoint() []byte {
	i.t.Helper()
	text, err := os.ReadFile(i.checkpointPath())
	must.OK(i.t, err)
	return text
}

func interruptMidway(t *testing.T, args ...string) interruption {
	t.Helper()
	return interrupt(t, "p000003", false, 100, args...)
}

func TestACopyResumesAfterAKill(t *testing.T) {
	for _, args := range [][]string{{"--verify"}, {"--overwrite"}} {
		t.Run(args[0], func(t *testing.T) {
			i := interruptMidway(t, args...)
			// A new signature is still the same source.
			i.from = sas(t, i.source.Endpoint, "account", "--permissions", "rl", "--expiry", "2h")
			i.run(0, args...).says("orders: resuming, with 100 entities", "orders: copied 1000 entities", "Copied 900 entities",
				"orders: changes since 20", "were not copied: --verify finds them, and --restart")
			i.target.want(t, "orders", i.entities)
			i.run(1).says("already has entities")
		})
	}
}

func TestACopyResumesAfterAKillAtItsFirstWrite(t *testing.T) {
	for _, applied := range []bool{false, true} {
		t.Run(fmt.Sprint("applied=", applied), func(t *testing.T) {
			i := interrupt(t, "p000000", applied, 0)
			i.run(0)
			i.target.want(t, "orders", i.entities)
		})
	}
}

func TestACheckpointIsNoLicenceToOverwrite(t *testing.T) {
	newer := driver.Row("p000003", "r07", "Written", "by someone else")

	t.Run("an entity that came since", func(t *testing.T) {
		i := interruptMidway(t)
		i.target.put(t, "orders", newer)
		i.run(1).says(`RowKey "r07": the target has a different entity`)
		if e, err := i.target.Table("orders").Get(t.Context(), "p000003", "r07"); err != nil || e.Get("Written") == nil {
			t.Errorf("the newer entity is now %v, with %v", e, err)
		}
	})
	t.Run("a table that was filled before the first write", func(t *testing.T) {
		i := interrupt(t, "p000000", false, 0)
		i.target.put(t, "orders", newer)
		i.run(1).says("the target has changed since", "already has entities")
		i.target.want(t, "orders", []client.Entity{newer})
	})
	t.Run("another run", func(t *testing.T) {
		i := interruptMidway(t, "--overwrite")
		before := i.target.all(t, "orders")
		i.run(1).says("only one of the two runs has --overwrite", "already has entities")
		otherAddress := i.copier
		otherAddress.to = i.target.ConnectionString()
		otherAddress.run(1).says("already has entities")
		i.target.want(t, "orders", before)
	})
}

func TestAStaleCheckpointSkipsNothing(t *testing.T) {
	recreate := func(t *testing.T, n node, entities ...client.Entity) {
		must.OK(t, n.DeleteTable(t.Context(), "orders"))
		n.put(t, "orders", entities...)
	}
	t.Run("an emptied target", func(t *testing.T) {
		i := interruptMidway(t)
		recreate(t, i.target)
		i.run(0)
		i.target.want(t, "orders", i.entities)
	})
	t.Run("another target at the same address", func(t *testing.T) {
		i := interruptMidway(t)
		recreate(t, i.target, i.entities[0])
		i.run(1).says("the target has changed since", "already has entities")
	})
	t.Run("another source at the same address", func(t *testing.T) {
		i := interruptMidway(t, "--overwrite")
		i.entities[5].Set("New", true)
		recreate(t, i.source, i.entities...)
		i.run(0, "--overwrite").says("the source has changed since")
		i.target.want(t, "orders", i.entities)
	})
	t.Run("a table that an earlier run finished", func(t *testing.T) {
		i := interruptMidway(t, "--overwrite")
		must.WriteFile(t, i.checkpointPath(), bytes.Replace(i.checkpoint(), []byte(`"Done":false`), []byte(`"Done":true`), 1))
		i.run(0, "--overwrite").says("it is read again", "Copied 1000 entities")
		i.target.want(t, "orders", i.entities)
	})
	t.Run("an old or damaged checkpoint", func(t *testing.T) {
		i := interruptMidway(t)
		must.WriteFile(t, i.checkpointPath(), bytes.Replace(i.checkpoint(), []byte(`"Saved":"20`), []byte(`"Saved":"19`), 1))
		i.run(1).says("over a week old", "already has entities")
		must.WriteFile(t, i.checkpointPath(), "{")
		i.run(1).says("its checkpoint cannot be read")
		i.run(0, "--restart", "--overwrite").says("Copied 1000 entities")
		i.target.want(t, "orders", i.entities)
	})
}
