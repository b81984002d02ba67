//go:build kubernetes && linux

package kubernetes

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

// securedValues have a user other than the image's, so that a pod that ignores them can't read the volumes.
const securedValues = `
image: {repository: ` + privateRepository + `, tag: ` + nextTag + `, pullSecrets: [` + pullSecret + `]}
podSecurityContext: {runAsUser: 1000680000, runAsGroup: 1000680000, fsGroup: 1000690000}
nodes: 4
routers: {count: 1}
shutdownDelaySeconds: 1
extraArgs: [--dead-after=5s]
init: {account: shop}
accountServices: [shop]
encryption: {existingSecret: my-keys}
oidc: {issuer: "` + issuer + `", audiences: [trestle], kubernetes: true}
backup: {schedule: "@yearly", existingClaim: backups}
podEnv:
  - {name: OTEL_RESOURCE_ATTRIBUTES, value: "k8s.pod.name=$(POD_NAME)"}
  - {name: TEAM, value: all}
extraEnv: [{name: TEAM, value: nodes}]
`

// secured is a release from a private registry, with encryption, bearer tokens and a router.
type secured struct {
	release
	load  workload
	marks map[string][]byte
}

func testSecured(c *cluster) {
	s := &secured{release: c.newRelease("secured")}
	s.apply(backupClaim)
	s.script(`kubectl create secret generic my-keys --from-file=encryption-keys=<(openssl rand -hex 32)`)
	s.run("helm", "install", "trestle", chart, "--wait", "--timeout=2m", "--values="+must.TempFile(c.t, securedValues))
	s.awaitHolders(4)
	s.load.connectionString, s.load.config = s.followNotes()
	must.Contain(c.t, s.load.connectionString+";", "TableEndpoint=https://shop.secured.svc:10002;")
	rest := s.load.drivers(c.t)[0]
	s.load.Ledger = ledger.New(c.t, rest, "Orders")
	s.load.MustWrite(rest, ledger.Partitions)
	s.marks = storeMarks(c.t, rest, s.load.connectionString)

	for _, step := range []struct {
		name string
		run  func()
	}{
		{"a pod's user and root", s.checkConfinement},
		{"encryption", s.checkEncryption},
		{"bearer tokens", s.useTokens},
		{"a backup with an operator's credential", s.backUpAsOperator},
		{"exports on a read-only root", s.export},
		{"kubectl scale", s.scaleWithoutDraining},
		{"a lost majority", s.loseMajority},
		{"variables for every pod", s.checkVariables},
	} {
		c.t.Run(step.name, func(t *testing.T) {
			s.release = s.in(t)
			step.run()
		})
	}
}

// storeMarks returns what an encrypted volume must not show. Each is random, so that compression can't hide it.
func storeMarks(t *testing.T, d driver.Driver, connectionString string) map[string][]byte {
	table, value := "T"+rand.Text(), rand.Text()
	must.OK(t, d.CreateTable(t.Context(), table))
	driver.Store(t, d, table, driver.Row("p", "r", "Value", value))
	key := must.Get(base64.StdEncoding.DecodeString(accountKey(connectionString)))
	return map[string][]byte{"table name": []byte(table), "value": []byte(value), "account key": key}
}

func accountKey(connectionString string) string {
	return regexp.MustCompile(`AccountKey=([^;]+)`).FindStringSubmatch(connectionString)[1]
}

// onVolume returns the names of the marks that any file of a claim has.
func (r release) onVolume(claim string, marks map[string][]byte) []string {
	r.t.Helper()
	found := map[string]bool{}
	must.OK(r.t, filepath.WalkDir(r.volumeOf(claim), func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // It may be a folder, or be gone.
		for name, mark := range marks {
			if bytes.Contains(content, mark) {
				found[name] = true
			}
		}
		return err
	}))
	return slices.Sorted(maps.Keys(found))
}

// checkConfinement tests the stand-in for the runtime, without which the other steps would pass whatever the chart mounted.
func (s *secured) checkConfinement() {
	owner := must.Get(os.Stat(filepath.Join(s.volumeOf("data-trestle-0"), "node"))).Sys().(*syscall.Stat_t)
	must.Equal(s.t, []uint32{owner.Uid, owner.Gid}, []uint32{1000680000, 1000690000})
	// The image's /tmp is open to every user, and a storage pod mounts nothing there.
	printed, _ := s.latest("trestle-0").box.Load().command(s.exportTo("/tmp/orders.csv")...).CombinedOutput() // The output has the error.
	must.Contain(s.t, string(printed), "read-only file system")
}

func (s *secured) exportTo(file string) []string {
	return []string{"export", "Orders", file, "--format=csv", "--tls-ca=/etc/trestle/tls/ca.crt", "--connection-string=" + s.load.connectionString}
}

func (s *secured) checkEncryption() {
	for name := range s.pods("storage") {
		if found := s.onVolume("data-"+name, s.marks); len(found) > 0 {
			s.t.Errorf("the volume of %s shows the %q", name, found)
		}
	}
	must.Contain(s.t, s.exec("trestle-0", "cluster", "status"), "Every node is encrypted")
}

// nodePods returns a router's pod, and a storage pod.
func (s *secured) nodePods() []pod {
	return append(slices.Collect(maps.Values(s.pods("router"))), s.pods("storage")["trestle-0"])
}

// post sends JSON to a pod, with any bearer token.
func (s *secured) post(p pod, port int, path, token string, body object) (status int, answer string) {
	s.t.Helper()
	config := s.load.config.Clone()
	config.ServerName = "localhost"
	address := "https://" + net.JoinHostPort(p.Status.PodIP, strconv.Itoa(port)) + path
	request := must.Get(http.NewRequestWithContext(s.t.Context(), http.MethodPost, address, bytes.NewReader(must.Get(json.Marshal(body)))))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Ms-Version": {"2020-12-06"}}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	must.OK(s.t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

func (s *secured) useTokens() {
	t := s.t
	s.script("kubectl create serviceaccount checkout; kubectl create serviceaccount reports")
	token := func(account string, flags ...string) string {
		return strings.TrimSpace(s.run("kubectl", append([]string{"create", "token", account}, flags...)...))
	}
	writer, reader := token("checkout", "--audience=trestle"), token("reports", "--audience=trestle")
	s.exec("trestle-0", "grant", "create", "shop", "--subject", "system:serviceaccount:secured:checkout", "--role", "writer")
	must.OK(t, s.load.drivers(t)[0].CreateTable(t.Context(), "Carts"))
	for _, p := range s.nodePods() {
		for _, test := range []struct {
			name, token string
			want        int
		}{
			{"one with a role", writer, http.StatusCreated},
			{"one with no role", reader, http.StatusForbidden},
			{"one for the API server", token("checkout"), http.StatusUnauthorized},
		} {
			eventually(t, p.Metadata.Name+" to judge "+test.name, func() error {
				if status, answer := s.post(p, 10002, "/shop/Carts", test.token, object{"PartitionKey": "p", "RowKey": rand.Text()}); status != test.want {
					return fmt.Errorf("%d: %s", status, answer)
				}
				return nil
			})
		}
	}
	c, err := client.New("AccountName=shop;TableEndpoint=https://shop.secured.svc:10002", client.WithTLS(s.load.config), client.WithTokenSource(client.TokenFile(must.TempFile(t, writer))))
	must.OK(t, err)
	defer c.Close()
	must.OK(t, c.CreateTable(t.Context(), "OverGRPC"))
	must.Contain(t, s.exec("trestle-0", "audit", "--table", "OverGRPC"), "system:serviceaccount:secured:checkout")
}

func (s *secured) backUpAsOperator() {
	s.follow(manual(s.t, "A credential for backups"))
	s.backUp("first")
	for _, v := range s.podOfJob("first").Spec.Volumes {
		if v.Secret != nil && v.Secret.SecretName != "my-credential" {
			s.t.Errorf("the backup's pod has the Secret %s", v.Secret.SecretName)
		}
	}
	must.Contain(s.t, s.run(s.kubelet.image.binary(), "backup", "verify", s.volumeOf("backups")), "Orders")
	must.Contain(s.t, s.exec("trestle-0", "cluster", "status"), "The last good backup")

	s.upgrade("--set=backup.incremental=true,backup.prune.keep=1")
	s.backUp("second")
}

// export uses CSV, whose rows wait in a temporary file until its header is known.
func (s *secured) export() {
	for _, p := range s.nodePods() {
		var session struct{ Token string }
		_, answer := s.post(p, 10006, "/api/sign-in", "", object{"account": "shop", "key": accountKey(s.load.connectionString)})
		must.OK(s.t, json.Unmarshal([]byte(answer), &session))
		if status, csv := s.post(p, 10006, "/api/accounts/shop/export", session.Token, object{"table": "Orders", "format": "csv"}); status != http.StatusOK || !strings.Contains(csv, "Serial") {
			s.t.Errorf("the console of %s answers %d: %s", p.Metadata.Name, status, csv)
		}
		must.Contain(s.t, s.exec(p.Metadata.Name, s.exportTo("-")...), "Serial")
	}
}

func (s *secured) loseMajority() {
	s.loseVolume("trestle-0")
	s.loseVolume("trestle-1")
	must.Contain(s.t, s.exec("trestle-2", "cluster", "status"), "trestle recover")
	refused(s.t, s.tryUpgrade("--no-hooks", "--set=stopped=true,recover.from={2,7}"), "no claim data-trestle-7")
	must.Contain(s.t, s.follow(manual(s.t, "A lost majority")), "Made cluster")
	s.awaitHolders(3)
	// A deleted claim lasts until its pod stops.
	if claims := s.run("kubectl", "get", "pvc"); strings.Contains(claims, "Terminating") {
		s.t.Errorf("a claim in use has been deleted:\n%s", claims)
	}
	for _, d := range s.load.drivers(s.t) {
		s.load.MustWrite(d, ledger.Partitions)
		s.load.Verify(d)
	}
	s.checkEncryption()
	s.backUp("recovered")
}

func (s *secured) checkVariables() {
	seen := map[string]bool{}
	s.kubelet.find(func(run *podRun) bool {
		if b := run.box.Load(); b != nil && run.Metadata.Namespace == s.namespace {
			team := map[bool]string{true: "nodes", false: "all"}[run.Metadata.Labels["trestle/node"] != ""]
			must.Contain(s.t, strings.Join(b.env, " "), "OTEL_RESOURCE_ATTRIBUTES=k8s.pod.name="+run.Metadata.Name, "TEAM="+team)
			seen[run.Metadata.Labels["app.kubernetes.io/component"]] = true
		}
		return false
	})
	must.Equal(s.t, slices.Sorted(maps.Keys(seen)), []string{"backup", "drain", "init", "recover", "router", "storage"})
}
