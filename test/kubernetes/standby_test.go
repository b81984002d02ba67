//go:build kubernetes && linux

package kubernetes

import (
	"fmt"
	"path/filepath"
	"strings"

	"trestle/test/must"
)

func testStandby(c *cluster) {
	t, primary := c.t, c.newRelease("east")
	const small = "--set=nodes=1,init.replicas=1"
	primary.helmInstall(small, "--set=link.service.type=ClusterIP",
		`--set-json=networkPolicy.standbys=[{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "west"}}}]`)
	primary.awaitPods("storage", 1)
	keys := primary.exec("trestle-0", "account", "keys", "trestle")
	must.WriteFile(t, filepath.Join(c.home, "link.json"), primary.exec("trestle-0", "standby", "link", "--via", "trestle-link.east:10002"))

	standby := c.newRelease("west")
	standby.run("kubectl", "create", "secret", "generic", "my-link", "--from-file=link.json")
	standby.helmInstall(small, "--set=init.account=,link.existingSecret=my-link")
	standby.awaitPods("storage", 1)
	_, follow, _ := strings.Cut(standby.run("helm", "get", "notes", "trestle"), "/trestle standby follow")
	follow, _, _ = strings.Cut("standby follow"+follow, "\n")
	standby.exec("trestle-0", strings.Fields(follow)...)
	eventually(t, "the standby to follow", func() error {
		if status := standby.exec("trestle-0", "standby", "status", "--json"); !strings.Contains(status, `"following"`) {
			return fmt.Errorf("its status is %s", status)
		}
		return nil
	})
	must.Equal(t, standby.exec("trestle-0", "account", "keys", "trestle") == keys, true)
}
