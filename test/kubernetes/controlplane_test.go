//go:build kubernetes && linux

package kubernetes

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"trestle/test/harness"
	"trestle/test/internal/sandbox"
	"trestle/test/must"
)

const (
	// sandboxAddress is where pods reach the DNS server, and where probes and the tests' clients come from.
	sandboxAddress = "10.255.0.1"
	serviceNetwork = "10.96.0.0/16"
	apiServer      = "https://" + sandboxAddress + ":6443"
	// apiServiceAddress is that of the Service "kubernetes".
	apiServiceAddress = "10.96.0.1"
	issuer            = "https://kubernetes.default.svc." + clusterDomain

	machineCount = 6
	zoneCount    = 3
	volumeCount  = 24
)

// cluster is a Kubernetes cluster. A sandbox has room for one.
type cluster struct {
	terminal
	api     *api
	kubelet *kubelet
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{terminal: newTerminal(t)}
	image := buildImage(t)
	// What a pod sends to one that has gone gets no answer, as on most real networks.
	must.OK(t, sandbox.Run(fmt.Sprintf("address add %[1]s dev lo\nroute add %[2]s dev lo src %[1]s\nroute add blackhole %[3]s\n",
		sandboxAddress, serviceNetwork, sandbox.HostNetwork), "ip", "-batch", "-"))
	c.startAPIServer()
	c.apply(machinesAndVolumes())

	kubeconfig := "--kubeconfig=" + filepath.Join(c.home, ".kube", "config")
	// Nothing renews the machines' leases, so nothing may watch them.
	c.start("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0", "--controllers=*,-node-lifecycle-controller",
		"--root-ca-file=certificates/apiserver.crt", "--flex-volume-plugin-dir="+filepath.Join(c.home, "plugins"))
	c.start("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
	c.start("kube-proxy", kubeconfig, "--proxy-mode=nftables", "--hostname-override=machine-0", "--iptables-min-sync-period=10ms",
		// These keep it from changing settings that need the real root.
		"--oom-score-adj=0", "--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
	serveDNS(t, c.api)
	c.kubelet = startKubelet(t, c.api, image)
	return c
}

// in returns the cluster for use by a subtest.
func (c *cluster) in(t *testing.T) *cluster {
	return &cluster{terminal: terminal{t, c.home}, api: c.api, kubelet: c.kubelet}
}

// start runs a part of the control plane. Its output is shown only if it ends by itself.
func (c *cluster) start(name string, args ...string) *harness.Process {
	p := harness.Start(c.t, name, c.command(name, args...))
	c.t.Cleanup(func() {
		if p.Quiet = !p.Exited(); !p.Quiet {
			c.t.Errorf("%s ended by itself", name)
		}
	})
	return p
}

func (c *cluster) startAPIServer() {
	token := rand.Text()
	must.WriteFile(c.t, filepath.Join(c.home, "tokens.csv"), token+",admin,admin,system:masters\n")
	c.run("openssl", "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", "accounts.key")
	c.start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
	server := c.start("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certificates",
		"--bind-address="+sandboxAddress, "--advertise-address="+sandboxAddress, "--service-cluster-ip-range="+serviceNetwork,
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-account-issuer="+issuer,
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--disable-admission-plugins=TaintNodesByCondition", "--feature-gates=PodTopologyLabelsAdmission=true")

	certificate := filepath.Join(c.home, "certificates", "apiserver.crt")
	server.Eventually("the API server to be ready", func() (err error) {
		if c.api, err = newAPI(certificate, token); err != nil {
			return err
		}
		return c.api.get("/readyz", nil)
	})
	c.run("kubectl", "config", "set-cluster", "test", "--server="+apiServer, "--certificate-authority="+certificate)
	c.run("kubectl", "config", "set-credentials", "admin", "--token="+token)
	c.run("kubectl", "config", "set-context", "test", "--cluster=test", "--user=admin")
	c.run("kubectl", "config", "use-context", "test")
}

// machinesAndVolumes lists them. The volumes are never used twice, and the kubelet keeps each in a directory.
func machinesAndVolumes() string {
	var manifest strings.Builder
	for i := range machineCount {
		fmt.Fprintf(&manifest, `---
apiVersion: v1
kind: Node
metadata:
  name: machine-%[1]d
  labels: {kubernetes.io/hostname: machine-%[1]d, topology.kubernetes.io/zone: zone-%[2]d}
status:
  addresses: [{type: InternalIP, address: %[3]s}]
  capacity: {cpu: 8, memory: 32Gi, pods: 100}
  conditions: [{type: Ready, status: "True"}]
`, i, i%zoneCount, sandboxAddress)
	}
	for i := range volumeCount {
		fmt.Fprintf(&manifest, `---
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-%[1]d}
spec: {capacity: {storage: 100Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /volume-%[1]d}}
`, i)
	}
	return manifest.String()
}

// createNamespace makes one that admits only pods that meet the strictest security standard,
// and makes it the default of kubectl and helm.
func (c *cluster) createNamespace(name string) {
	c.t.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: restricted}}}`, name))
	c.run("kubectl", "config", "set-context", "--current", "--namespace="+name)
	eventually(c.t, "the namespace to admit pods", func() error {
		path := "/api/v1/namespaces/" + name
		return errors.Join(c.api.get(path+"/serviceaccounts/default", nil), c.api.get(path+"/configmaps/kube-root-ca.crt", nil))
	})
}
