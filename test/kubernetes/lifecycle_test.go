//go:build kubernetes && linux

package kubernetes

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"trestle/test/driver"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func TestInKubernetes(t *testing.T) {
	c := startCluster(t)
	t.Run("the API server accepts every option", func(t *testing.T) { testOptions(c.in(t)) })
	t.Run("one release, from install to reinstall", func(t *testing.T) { testLife(c.in(t)) })
	t.Run("helm template with the user's own secrets", func(t *testing.T) { testGitOps(c.in(t)) })
	t.Run("one node, with backups and a domain", func(t *testing.T) { testOneNode(c.in(t)) })
	t.Run("a release with every safeguard", func(t *testing.T) { testSecured(c.in(t)) })
	t.Run("a standby", func(t *testing.T) { testStandby(c.in(t)) })
}

// life is a release, and what must stay true of it.
type life struct {
	release
	load      workload
	clusterID string
	// kept is what the Secrets should hold.
	kept map[string]secret
}

func testLife(c *cluster) {
	story := c.t
	l := &life{release: c.newRelease("life")}
	l.install()
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"the network policy", l.checkNetworkPolicy},
		{"the disruption budget", l.evict},
		{"a rolling upgrade", l.rollOut},
		{"an upgrade that never becomes ready", l.failToRollOut},
		{"scaling up", l.scaleUp},
		{"a scale-down that fails", l.failToScaleDown},
		{"scaling down", l.scaleDown},
		{"a rollback onto drained volumes, and back", l.rollBack},
		{"losing each volume in turn", l.loseVolumes},
		{"an upgrade while the cluster is down", l.upgradeWhileDown},
		{"a new size of volume", l.changeClaims},
		{"routers", l.addRouters},
		{"a new certificate", l.replaceCertificate},
		{"a new cluster secret", l.replaceClusterSecret},
		{"uninstall and reinstall", l.reinstall},
	} {
		if !story.Run(step.name, func(t *testing.T) {
			l.release = l.in(t)
			step.run()
			l.checkSecrets()
		}) {
			return
		}
	}
}

func (l *life) install() {
	l.helmInstall("--wait")
	zones, machines := map[string]bool{}, map[string]bool{}
	pods := l.pods("storage")
	l.awaitHolders(3)
	status := l.status()
	for name, p := range pods {
		if !p.ready() {
			l.t.Errorf("helm has not waited for %s", name)
		}
		zones[named(status, name).Zone], machines[p.Spec.NodeName] = true, true
	}
	if len(zones) != 3 || len(machines) != 3 {
		l.t.Errorf("the nodes are in the zones %v, on %v", zones, machines)
	}
	l.clusterID, l.kept = status.Cluster, l.secrets()
	if got, want := slices.Sorted(maps.Keys(l.kept)), []string{"trestle-account", "trestle-ca", "trestle-cluster", "trestle-tls"}; !slices.Equal(got, want) {
		l.t.Fatalf("the Secrets are %v, want %v", got, want)
	}

	l.load.connectionString, l.load.config = l.followNotes()
	rest := l.load.drivers(l.t)[0]
	l.load.Ledger = ledger.New(l.t, rest, "Life")
	l.load.MustWrite(rest, ledger.Partitions)
	suspicious, _ := driver.OverTLS(l.t, "the Service", l.load.connectionString, &tls.Config{})
	refused(l.t, suspicious.CreateTable(l.t.Context(), "Never"), "unknown authority")
}

func (l *life) checkSecrets() {
	if !reflect.DeepEqual(l.secrets(), l.kept) {
		l.t.Error("the Secrets have changed")
	}
	for _, log := range l.kubelet.logs() {
		if strings.Contains(log, string(l.kept["trestle-account"].Data["account-key"])) ||
			strings.Contains(log, string(l.kept["trestle-cluster"].Data["cluster-secret"])) {
			name, _, _ := strings.Cut(log, "\n")
			l.t.Errorf("%s has logged a secret", name)
		}
	}
}

// restarted counts the pods that have been replaced, each of which must have a new address.
func (l *life) restarted(before map[string]pod) (count int) {
	for name, p := range l.pods("storage") {
		if old, existed := before[name]; existed && old.Metadata.UID != p.Metadata.UID {
			if count++; old.Status.PodIP == p.Status.PodIP {
				l.t.Errorf("%s has kept its address", name)
			}
		}
	}
	return count
}

func (l *life) evict() {
	evict := func(p pod) error {
		return l.api.call(http.MethodPost, p.path()+"/eviction", object{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": object{"name": p.Metadata.Name}}, nil)
	}
	l.load.unnoticed(l.t, 1, func() {
		pods := l.pods("storage")
		eventually(l.t, "the first eviction", func() error { return evict(pods["trestle-1"]) })
		refused(l.t, evict(pods["trestle-2"]), "disruption budget")
		l.awaitPods("storage", 3)
	})
}

func (l *life) rollOut() {
	before := l.pods("storage")
	l.load.unnoticed(l.t, 3, func() {
		// The shorter delay speeds up the steps that follow. It must still outlast kube-proxy's lag.
		must.OK(l.t, l.tryUpgrade("--set=image.tag=next,shutdownDelaySeconds=2"))
		eventually(l.t, "every pod to be replaced", func() error {
			var unready, old int
			pods := l.pods("storage")
			for name := range before {
				if !pods[name].ready() {
					unready++
				} else if pods[name].Spec.Containers[0].Image != nextImage {
					old++
				}
			}
			if unready > 1 {
				l.t.Fatalf("%d pods are out at once", unready)
			}
			if unready+old > 0 {
				return fmt.Errorf("%d are left", unready+old)
			}
			return nil
		})
	})
	if count := l.restarted(before); count != 3 {
		l.t.Errorf("%d pods were restarted", count)
	}
	if jobs := l.run("kubectl", "get", "jobs", "--output=name"); jobs != "" {
		l.t.Errorf("an upgrade has left %s", jobs)
	}
}

func (l *life) failToRollOut() {
	before := l.pods("storage")
	l.load.unnoticed(l.t, 1, func() {
		must.OK(l.t, l.tryUpgrade("--set=image.tag=missing"))
		eventually(l.t, "the last pod to be replaced", func() error {
			if l.latest("trestle-2").container().Image == nextImage {
				return errors.New("it has not been")
			}
			return nil
		})
		l.run("helm", "rollback", "trestle", "--wait", "--timeout=2m")
		l.awaitPods("storage", 3)
	})
	if count := l.restarted(before); count != 1 {
		l.t.Errorf("%d pods were restarted", count)
	}
}

// resize makes a change that must leave so many nodes, restart none, and keep the volumes of all five.
func (l *life) resize(count int, change func()) {
	before := l.pods("storage")
	l.load.unnoticed(l.t, max(0, len(before)-count), func() {
		change()
		// A pod that is removed without a drain holds its replicas for ten minutes.
		after := l.pods("storage")
		for _, n := range l.status().Nodes {
			if !after[n.Name].ready() && n.Replicas > 0 {
				l.t.Errorf("the pod of %+v was removed too soon", n)
			}
		}
		l.awaitPods("storage", count)
		l.awaitHolders(count)
	})
	if count := l.restarted(before); count != 0 {
		l.t.Errorf("%d pods were restarted", count)
	}
	if claims := strings.Fields(l.run("kubectl", "get", "pvc", "--output=name")); len(claims) != 5 {
		l.t.Errorf("the claims are %v", claims)
	}
}

func (l *life) scaleUp()   { l.resize(5, func() { l.script(manual(l.t, "Scaling")) }) }
func (l *life) scaleDown() { l.resize(3, func() { l.upgrade("--set=nodes=3") }) }

func (l *life) rollBack() {
	for _, count := range []int{5, 3} {
		l.resize(count, func() { l.run("helm", "rollback", "trestle", "--wait", "--timeout=2m") })
	}
}

// failToScaleDown leaves a node draining and the hook unfinished, as when Helm's time runs out. The next upgrade undoes both.
func (l *life) failToScaleDown() {
	l.resize(5, func() {
		l.exec("trestle-0", "cluster", "drain", "trestle-4", "--no-wait")
		refused(l.t, l.tryUpgrade("--set=nodes=3,image.tag=missing", "--timeout=1s"), "pre-upgrade")
		l.awaitPods("storage", 5)
		l.upgrade("--set=nodes=5,image.tag=next")
	})
}

// loseVolumes waits only for readiness between losses. Were that to come before the rebuilding, the data would be gone.
func (l *life) loseVolumes() {
	failed := l.load.during(l.t, func() {
		for name := range l.pods("storage") {
			l.loseVolume(name)
			l.script(strings.ReplaceAll(manual(l.t, "A lost volume"), "trestle-1", name))
			l.awaitPods("storage", 3)
			if status := l.status(); named(status, name).Replicas != status.Ranges+1 {
				l.t.Fatalf("%s is ready without all its replicas: %+v", name, status)
			}
		}
		l.awaitHolders(3)
	})
	if len(failed.servers) > 0 {
		l.t.Errorf("servers failed writes:\n%v", errors.Join(failed.servers...))
	}
	l.exec("trestle-0", "cluster", "verify")
}

func (l *life) addRouters() {
	l.load.unnoticed(l.t, 0, func() { l.upgrade("--set=routers.count=1") })
	l.load.connectionString, l.load.config = l.followNotes()
	if !strings.Contains(l.load.connectionString, "https://trestle-router.") {
		l.t.Error("the notes don't name the routers' Service")
	}
	for _, d := range l.load.drivers(l.t) {
		l.load.Verify(d)
	}
	for name := range l.awaitPods("router", 1) {
		eventually(l.t, "the router to be listed", func() error {
			if n := named(l.status(), name); n.State != "router-only" {
				return fmt.Errorf("%s is %+v", name, n)
			}
			return nil
		})
	}
}

func (l *life) replaceCertificate() {
	before := l.pods("storage")
	l.load.unnoticed(l.t, 0, func() {
		l.script(manual(l.t, "Replacing the certificate"))
		config := l.load.config.Clone()
		config.ServerName = "tables.example.com"
		for _, p := range append(slices.Collect(maps.Values(before)), slices.Collect(maps.Values(l.pods("router")))...) {
			eventually(l.t, p.Metadata.Name+" to show the new name, under the old authority", func() error {
				conn, err := tls.Dial("tcp", net.JoinHostPort(p.Status.PodIP, "10002"), config)
				if err != nil {
					return err
				}
				return conn.Close()
			})
		}
	})
	if count := l.restarted(before); count != 0 {
		l.t.Errorf("%d pods were restarted", count)
	}
	l.kept["trestle-tls"] = l.secrets()["trestle-tls"]
}

func (l *life) replaceClusterSecret() {
	// Clients are on the router, which restarts at each of the three steps.
	l.load.unnoticed(l.t, 3, func() { l.script(manual(l.t, "Replacing the cluster secret")) })
	old, replaced := l.kept["trestle-cluster"], l.secrets()["trestle-cluster"]
	if bytes.Contains(replaced.Data["cluster-secret"], old.Data["cluster-secret"]) {
		l.t.Error("the old secret is still in use")
	}
	l.kept["trestle-cluster"] = replaced
	l.awaitHolders(3)
}

func (l *life) upgradeWhileDown() {
	l.run("kubectl", "scale", "statefulset/trestle", "--replicas=0")
	l.awaitPods("storage", 0)
	l.upgrade("--set=clusterSecret.generation=2")
	l.awaitHolders(3)
	l.load.Verify(l.load.drivers(l.t)[1])
}

func (l *life) changeClaims() {
	before := l.pods("storage")
	l.run("kubectl", "delete", "statefulset", "trestle", "--cascade=orphan")
	l.upgrade("--set=storage.size=40Gi")
	if count := l.restarted(before); count != 0 {
		l.t.Errorf("%d pods were restarted", count)
	}
}

func (l *life) reinstall() {
	l.run("helm", "uninstall", "trestle")
	l.awaitPods("storage", 0)
	l.awaitPods("router", 0)
	l.checkSecrets()
	if left := strings.Fields(l.run("kubectl", "get", "pvc,secret", "--selector=app.kubernetes.io/instance=trestle", "--output=name")); len(left) != 5+len(l.kept) {
		l.t.Errorf("the release's label finds only %v", left)
	}
	l.helmInstall("--wait", "--wait-for-jobs")
	if id := l.status().Cluster; id != l.clusterID {
		l.t.Errorf("the cluster is %s, but was %s", id, l.clusterID)
	}
	l.load.connectionString, _ = l.followNotes()
	for _, d := range l.load.drivers(l.t) {
		l.load.MustWrite(d, ledger.Partitions)
		l.load.Verify(d)
	}
}
