//go:build kubernetes && linux

package kubernetes

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"trestle/test/driver"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

const backupClaim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: backups}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

func testOneNode(c *cluster) {
	t, r := c.t, c.newRelease("backups")
	r.apply(backupClaim)
	r.helmInstall("--set=nodes=1,init.replicas=1,shutdownDelaySeconds=1,backup.schedule=@yearly,backup.existingClaim=backups")
	r.awaitPods("storage", 1)
	connectionString, config := r.followNotes()
	rest, _ := driver.OverTLS(t, "the Service", connectionString, config)
	written := ledger.New(t, rest, "Orders")
	written.MustWrite(rest, ledger.Partitions)
	t.Run("a plain volume shows its values", func(t *testing.T) {
		must.Equal(t, r.in(t).onVolume("data-trestle-0", storeMarks(t, rest, connectionString)), []string{"account key", "table name", "value"})
	})
	t.Run("scheduled backups", func(t *testing.T) { testScheduledBackups(r.in(t)) })
	t.Run("a domain", func(t *testing.T) { testDomain(r.in(t), written) })
}

func (r release) backUp(jobs ...string) {
	r.t.Helper()
	for _, job := range jobs {
		r.run("kubectl", "create", "job", job, "--from=cronjob/trestle-backup")
		r.run("kubectl", "wait", "job", job, "--for=condition=Complete", "--timeout=2m")
	}
}

func testScheduledBackups(r release) {
	t := r.t
	r.backUp("first", "second")
	manifests, err := filepath.Glob(filepath.Join(r.volumeOf("backups"), "*", "manifest.json"))
	if must.OK(t, err); len(manifests) != 2 {
		t.Fatalf("two runs have left %q", manifests)
	}
	for _, manifest := range manifests {
		if listed := r.run(r.kubelet.image.binary(), "backup", "verify", filepath.Dir(manifest)); !strings.Contains(listed, "Orders") {
			t.Errorf("the backup has:\n%s", listed)
		}
	}

	t.Log("The next backup goes on from the second, so a prune can delete only the first.")
	r.upgrade("--set=backup.incremental=true,backup.prune.keep=1")
	r.backUp("third")
	place := filepath.Dir(filepath.Dir(manifests[0]))
	var left struct {
		Backups []struct{ Location, Parent string }
	}
	must.OK(t, json.Unmarshal([]byte(r.run(r.kubelet.image.binary(), "backup", "list", place, "--json")), &left))
	if len(left.Backups) != 2 || left.Backups[0].Location != filepath.Dir(manifests[1]) || left.Backups[1].Parent == "" {
		t.Errorf("of %q and one more, a prune has left %+v", manifests, left.Backups)
	}
	must.Contain(t, r.run(r.kubelet.image.binary(), "backup", "verify", place), "Orders")
}
