//go:build kubernetes && linux

package kubernetes

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/must"
)

// chart is its path from a terminal's home, as it is from a checkout.
const chart = "deploy/helm/trestle"

func newTerminal(t *testing.T) terminal {
	u := terminal{t, t.TempDir()}
	deploy, err := filepath.Abs("../../deploy")
	must.OK(t, err)
	must.OK(t, os.Symlink(deploy, filepath.Join(u.home, "deploy")))
	return u
}

// manual returns the first block of shell under a heading of docs/kubernetes.md.
func manual(t *testing.T, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(must.ReadFile(t, "../../docs/kubernetes.md"), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	block := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)
	if block == nil {
		t.Fatalf("the manual has no commands under %q", heading)
	}
	return block[1]
}

// release is the one named "trestle" in a namespace.
type release struct {
	*cluster
	namespace string
}

func (c *cluster) newRelease(namespace string) release {
	c.createNamespace(namespace)
	return release{c, namespace}
}

func (r release) in(t *testing.T) release { return release{r.cluster.in(t), r.namespace} }

func (r release) tryUpgrade(flags ...string) error {
	_, err := r.try("", "helm", append([]string{"upgrade", "trestle", chart, "--reset-then-reuse-values", "--timeout=2m"}, flags...)...)
	return err
}

func (r release) upgrade(flags ...string) {
	r.t.Helper()
	must.OK(r.t, r.tryUpgrade(append(flags, "--wait")...))
}

// pods returns a component's pods by name.
func (r release) pods(component string) map[string]pod {
	r.t.Helper()
	pods, err := list[pod](r.api, "/api/v1/namespaces/"+r.namespace+"/pods?labelSelector=app.kubernetes.io/component="+component)
	must.OK(r.t, err)
	named := map[string]pod{}
	for _, p := range pods {
		named[p.Metadata.Name] = p
	}
	return named
}

// awaitPods waits until a component has exactly so many pods, and all are ready.
func (r release) awaitPods(component string, count int) (pods map[string]pod) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(count, " ", component, " pods"), func() error {
		pods = r.pods(component)
		if len(pods) != count || slices.ContainsFunc(slices.Collect(maps.Values(pods)), func(p pod) bool { return !p.ready() }) {
			return fmt.Errorf("there are %v, or not all are ready", slices.Sorted(maps.Keys(pods)))
		}
		return nil
	})
	return pods
}

// latest returns the last pod of that name to have been given to the kubelet.
func (r release) latest(name string) *podRun {
	return r.kubelet.find(func(run *podRun) bool { return run.Metadata.Namespace == r.namespace && run.Metadata.Name == name })
}

// exec stands in for "kubectl exec POD -- /trestle", which needs a kubelet's streaming server.
func (r release) exec(pod string, args ...string) string {
	r.t.Helper()
	return harness.Output(r.t, r.latest(pod).box.Load().command(args...))
}

func (r release) status() (status harness.Status) {
	r.t.Helper()
	must.OK(r.t, json.Unmarshal([]byte(r.exec("trestle-0", "cluster", "status", "--json")), &status))
	return status
}

// named returns the node of that name that is up, or failing that any of that name.
func named(s harness.Status, name string) (found harness.NodeStatus) {
	for _, n := range s.Nodes {
		if n.Name == name && !found.Up {
			found = n
		}
	}
	return found
}

// awaitHolders waits until the cluster is healthy, and the first so many pods, and no other nodes, hold replicas.
func (r release) awaitHolders(count int) {
	r.t.Helper()
	var want []string
	for i := range count {
		want = append(want, fmt.Sprint("trestle-", i))
	}
	eventually(r.t, fmt.Sprint(want, " to hold the replicas"), func() error {
		status := r.status()
		var holders []string
		for _, n := range status.Nodes {
			if n.Replicas > 0 && !n.Draining {
				holders = append(holders, n.Name)
			}
		}
		if slices.Sort(holders); status.Health != "healthy" || !slices.Equal(holders, want) {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
}

// secrets returns the namespace's by name, without Helm's own.
func (r release) secrets() map[string]secret {
	r.t.Helper()
	secrets, err := list[secret](r.api, "/api/v1/namespaces/"+r.namespace+"/secrets?labelSelector=owner!=helm")
	must.OK(r.t, err)
	named := map[string]secret{}
	for _, s := range secrets {
		named[s.Metadata.Name] = s
	}
	return named
}

// followNotes runs the commands in the release's notes, and returns the connection string and the authority that they give.
func (r release) followNotes() (connectionString string, config *tls.Config) {
	r.t.Helper()
	var script strings.Builder
	for line := range strings.Lines(r.run("helm", "get", "notes", "trestle")) {
		if command := regexp.MustCompile(`exec (\S+) -- /trestle (.*)`).FindStringSubmatch(line); command != nil {
			r.exec(command[1], strings.Fields(command[2])...)
		} else if strings.HasPrefix(line, "  ") {
			script.WriteString(line)
		}
	}
	printed := strings.Split(strings.TrimSpace(r.script(script.String())), "\n")
	config, err := trusting(filepath.Join(r.home, "trestle-ca.crt"))
	must.OK(r.t, err)
	return printed[len(printed)-1], config
}
