//go:build kubernetes && linux

package kubernetes

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strings"

	"trestle/test/driver"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func testGitOps(c *cluster) {
	t, r := c.t, c.newRelease("tables")
	r.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-noenc", "-keyout", "tls.key", "-out", "tls.crt",
		"-subj", "/CN=tables", "-addext", "subjectAltName=DNS:trestle.tables.svc."+clusterDomain)
	commands := manual(t, "Your own secrets, and GitOps")
	r.script(commands)
	r.run("kubectl", "wait", "jobs", "--all", "--for=condition=Complete", "--timeout=2m")
	before := r.awaitPods("storage", 3)

	secrets := r.secrets()
	if len(secrets) != 3 {
		t.Errorf("there are %d Secrets, but the user made 3", len(secrets))
	}
	config, err := trusting(filepath.Join(r.home, "tls.crt"))
	must.OK(t, err)
	rest, grpc := driver.OverTLS(t, "the Service", fmt.Sprintf("AccountName=trestle;AccountKey=%s;TableEndpoint=https://trestle.tables.svc.%s:10002/trestle",
		strings.TrimSpace(string(secrets["my-account"].Data["account-key"])), clusterDomain), config)
	written := ledger.New(t, rest, "GitOps")
	written.MustWrite(rest, ledger.Partitions)

	_, sync, _ := strings.Cut(commands, "helm template")
	render, _, _ := strings.Cut("helm template"+sync, "|")
	if first, second := r.script(render), r.script(render); first != second {
		t.Error("two renders differ")
	}
	// More nodes change the pod of the init Job, which Kubernetes would refuse under the Job's old name.
	r.script("helm template --set nodes=4" + sync)
	r.run("kubectl", "wait", "jobs", "--all", "--for=condition=Complete", "--timeout=2m")
	after := r.awaitPods("storage", 4)
	if delete(after, "trestle-3"); !maps.EqualFunc(before, after, func(a, b pod) bool { return a.Metadata.UID == b.Metadata.UID }) {
		t.Error("a second sync has restarted pods")
	}
	written.Verify(grpc)

	t.Log("After kubectl scale, the status says how to repair the cluster without the wait for --dead-after.")
	r.awaitHolders(4)
	drain := regexp.MustCompile(`"trestle (cluster drain \w+)"`).FindStringSubmatch(r.scaleDownByHand(3, "is degraded", "trestle cluster drain"))
	r.exec("trestle-0", strings.Fields(drain[1])...)
	r.awaitHolders(3)
	written.Verify(rest)
}
