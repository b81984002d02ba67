//go:build kubernetes && linux

package kubernetes

import (
	"crypto/tls"
	"encoding/json"
	"errors"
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

// manual returns the blocks of shell under a heading of docs/kubernetes.md, joined.
func manual(t *testing.T, heading string) (commands string) {
	t.Helper()
	_, section, _ := strings.Cut(must.ReadFile(t, "../../docs/kubernetes.md"), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		commands += block[1]
	}
	if commands == "" {
		t.Fatalf("the manual has no commands under %q", heading)
	}
	// The manual allows for far more data.
	return regexp.MustCompile(`--timeout \d+h`).ReplaceAllString(commands, "--timeout 2m")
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

func (r release) helmInstall(flags ...string) {
	r.t.Helper()
	r.run("helm", append([]string{"install", "trestle", chart, "--timeout=2m", "--set=image.repository=" + publicRepository}, flags...)...)
}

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

// These commands need a kubelet's server. The first may have its output sent to a file.
var (
	execCommand = regexp.MustCompile(`^(?:\(umask 077; )?kubectl .*exec (\S+) -- /trestle ([^>]*)(?:> ([^\s)]+))?`)
	logsCommand = regexp.MustCompile(`^kubectl logs job/(\S+)`)
)

// follow is script, but stands in for "kubectl exec" and "kubectl logs". No shell variable outlasts one of those.
func (r release) follow(commands string) (printed string) {
	r.t.Helper()
	var pending string
	flush := func() { printed, pending = printed+r.script(pending), "" }
	for line := range strings.Lines(commands) {
		if command := execCommand.FindStringSubmatch(line); command != nil {
			flush()
			if output := r.exec(command[1], strings.Fields(command[2])...); command[3] != "" {
				must.WriteFile(r.t, filepath.Join(r.home, command[3]), output)
			} else {
				printed += output
			}
		} else if command := logsCommand.FindStringSubmatch(line); command != nil {
			flush()
			printed += must.ReadFile(r.t, r.podOfJob(command[1]).path("log"))
		} else {
			pending += line
		}
	}
	flush()
	return printed
}

func (r release) podOfJob(name string) *podRun {
	return r.kubelet.find(func(run *podRun) bool {
		return run.Metadata.Namespace == r.namespace && run.Metadata.Labels["job-name"] == name
	})
}

// indented returns the commands in a text, which are its indented lines.
func indented(text string) (commands string) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "  ") {
			commands += strings.TrimLeft(line, " ")
		}
	}
	return commands
}

// volumeOf returns the directory of a claim's volume.
func (r release) volumeOf(claim string) string {
	r.t.Helper()
	return filepath.Join(r.kubelet.dir, "volumes", r.run("kubectl", "get", "pvc", claim, "--output=jsonpath={.spec.volumeName}"))
}

// loseVolume kills a storage pod, and destroys its data.
func (r release) loseVolume(name string) {
	r.t.Helper()
	run := r.latest(name)
	run.broken.Store(true)
	eventually(r.t, name+" to be killed", func() error {
		if r.pods("storage")[name].ready() {
			return errors.New("it is ready")
		}
		return nil
	})
	must.OK(r.t, os.RemoveAll(run.box.Load().dataDir))
}

// followNotes runs the commands in the release's notes, and returns the connection string and the authority that they give.
func (r release) followNotes() (connectionString string, config *tls.Config) {
	r.t.Helper()
	printed := strings.Split(strings.TrimSpace(r.follow(indented(r.run("helm", "get", "notes", "trestle")))), "\n")
	config, err := trusting(filepath.Join(r.home, "trestle-ca.crt"))
	must.OK(r.t, err)
	return printed[len(printed)-1], config
}
