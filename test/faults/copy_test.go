//go:build faults && linux

package faults

import (
	"path/filepath"
	"strings"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

// startCopy follows some tables into others of the same cluster, so that both ends meet the faults.
// What it returns is for when the workload has stopped, and nothing more expires.
func startCopy(w *workload, feeds []*follower) (finish func()) {
	const suffix = "copied"
	var tables, renames []string
	for _, f := range feeds {
		tables, renames = append(tables, f.table), append(renames, f.table+"="+f.table+suffix)
	}
	done := filepath.Join(w.t.TempDir(), "done")
	sh := harness.NewShell(w.t, "TRESTLE_COPY_FROM="+pick(w.random, w.Nodes).ConnectionString(), "TRESTLE_COPY_TO="+pick(w.random, w.Nodes).ConnectionString())
	p := sh.Start("copy", "--follow", "--yes", "--finish-file", done, "--checkpoints", w.t.TempDir(), "--interval", "300ms", "--no-settings",
		"--table", strings.Join(tables, ","), "--rename", strings.Join(renames, ","))
	p.WaitForLog("Caught up")

	read := func(table string) (all []client.Entity) {
		must.Eventually(w.t, "a read of "+table, func() (err error) {
			all, err = driver.All(w.t.Context(), w.drivers[0][1], table, client.Query{})
			return err
		})
		return all
	}
	return func() {
		if must.WriteFile(w.t, done, ""); p.Wait() != 0 {
			w.t.Errorf("the copy has failed:\n%s", p.Log())
			return
		}
		for _, table := range tables {
			if diff := cmp.Diff(spelled(read(table)...), spelled(read(table+suffix)...)); diff != "" {
				w.t.Errorf("the copy of %s differs (-source +target):\n%s", table, diff)
			}
		}
		w.t.Log(p.WaitForLog("Mirrored .*")[0])
	}
}
