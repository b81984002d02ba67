package cli_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/must"
)

// wantInitToGiveUp tries again if a busy machine made the short timeout strike before the expected cause was found.
func wantInitToGiveUp(t *testing.T, want string, env []string, join string) {
	t.Helper()
	must.Eventually(t, "init to report "+want, func() error {
		stdout, stderr, err := run(t, env, "init", "--join", join, "--timeout", "500ms")
		if err == nil || stdout != "" || strings.Count(stderr, "\n") != 1 {
			t.Fatalf("got %v, output %q and errors %q; want a refusal in one line", err, stdout, stderr)
		}
		if !strings.Contains(stderr, want) {
			return errors.New(stderr)
		}
		return nil
	})
}

func TestInitMakesAClusterOnce(t *testing.T) {
	t.Parallel()
	c := harness.StartEmptyNodes(t, harness.Options{})
	join := strings.Join(c.Addresses(), ",")
	for _, node := range c.Nodes {
		node.WaitForLog("not in a cluster yet")
	}

	absent := harness.Address(harness.Ports(t))
	wantInitToGiveUp(t, "cannot reach node "+absent, c.Env(), join+","+absent)
	wantInitToGiveUp(t, "another cluster secret", secretEnv, join)
	for _, node := range c.Nodes {
		if node.Ready() == nil {
			t.Fatal("a refused init made a cluster")
		}
	}

	connection := initialize(t, c.Env(), "--join", join)
	pattern := fmt.Sprintf(`^DefaultEndpointsProtocol=http;AccountName=trestle;AccountKey=(\S{88});TableEndpoint=http://%s/trestle$`, c.Addresses()[0])
	match := regexp.MustCompile(pattern).FindStringSubmatch(connection)
	if match == nil {
		t.Fatalf("the connection string is %s, want %s", connection, pattern)
	}
	writeNote(t, connection, nil)
	wantRefusal(t, "already in a cluster", c.Env(), "init", "--join", join)
	wantNote(t, connection)

	development := harness.Endpoint{Port: c.Nodes[0].Port, Account: tablepb.DevAccount, Key: tablepb.DevKey}
	_, err := azureTable(t, development.ConnectionString(), nil).CreateTable(t.Context(), nil)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); !ok || refusal.StatusCode != http.StatusForbidden {
		t.Errorf("the development account got %v, want status 403", err)
	}
	for _, node := range c.Nodes {
		wantCleanStop(t, node.Process)
		if log := node.Log(); strings.Contains(log, c.Secret) || strings.Contains(log, match[1]) {
			t.Error("a secret reached the log")
		}
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	port, files, key := harness.Ports(t), t.TempDir(), harness.NewKey()
	env := []string{
		"TRESTLE_DATA=" + t.TempDir(),
		"TRESTLE_PORT=" + strconv.Itoa(port),
		"TRESTLE_JOIN=" + harness.Address(port),
		"TRESTLE_CLUSTER_SECRET_FILE=" + writeFile(t, files, "secret", secret.Generate()+"\n"),
		"TRESTLE_REPLICAS=1",
		"TRESTLE_ACCOUNT=shop",
		"TRESTLE_ACCOUNT_KEY_FILE=" + writeFile(t, files, "key", key+"\n"),
	}
	node := startServe(t, env)
	initialize(t, env)
	writeNote(t, harness.Endpoint{Port: port, Account: "shop", Key: key}.ConnectionString(), nil)
	wantCleanStop(t, node)

	startServe(t, env, "--port", strconv.Itoa(port+10)).WaitForLog("msg=ready")
	wantNote(t, harness.Endpoint{Port: port + 10, Account: "shop", Key: key}.ConnectionString())
}

func TestServesListenersFollowHostUnlessSet(t *testing.T) {
	t.Parallel()
	needOtherHost(t)
	const local, other = harness.Host, otherHost
	for flags, hosts := range map[string][5]string{
		"":                        {local, local, local, local, local},
		"--host " + other:         {other, other, other, other, other},
		"--cluster-host " + other: {local, local, other, other, local},
		"--admin-host " + other:   {local, local, local, local, other},
	} {
		port := harness.Ports(t)
		node := startServe(t, secretEnv, append(strings.Fields(flags), "--data", t.TempDir(), "--port", strconv.Itoa(port))...)
		wantHosts(t, port, hosts)
		wantCleanStop(t, node)
	}
}

// startAlone makes a cluster of one node.
func startAlone(t *testing.T, flags ...string) (node *harness.Process, port int, connectionString string) {
	t.Helper()
	port = harness.Ports(t)
	node = startServe(t, secretEnv, append(flags, "--data", t.TempDir(), "--port", strconv.Itoa(port))...)
	return node, port, initialize(t, secretEnv, "--join", harness.Address(port), "--replicas", "1")
}

func TestPlainTextBeyondLoopbackWhenTold(t *testing.T) {
	t.Parallel()
	_, _, connection := startAlone(t, "--host", "0.0.0.0", "--allow-plaintext", "--cluster-host", harness.Host, "--admin-host", harness.Host)
	writeNote(t, connection, nil)
	wantNote(t, connection)
}

func TestCertificateSecuresRESTAndGRPC(t *testing.T) {
	t.Parallel()
	// httptest has a certificate for 127.0.0.1, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must.OK(t, err)
	writePEM := func(kind string, content []byte) string {
		return writeFile(t, t.TempDir(), "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	_, _, connection := startAlone(t, "--tls-cert", writePEM("CERTIFICATE", donor.Certificate().Raw), "--tls-key", writePEM("PRIVATE KEY", key))
	if !strings.HasPrefix(connection, "DefaultEndpointsProtocol=https;") || !strings.Contains(connection, ";TableEndpoint=https://") {
		t.Fatalf("the connection string is %s, want HTTPS throughout", connection)
	}
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	writeNote(t, connection, donor.Client())
	wantNote(t, connection, client.WithTLS(&tls.Config{RootCAs: roots}))

	plain := strings.ReplaceAll(connection, "=https", "=http")
	if _, err := azureTable(t, plain, nil).GetEntity(t.Context(), "p", "r", nil); err == nil {
		t.Error("REST answered in plain text")
	}
	c, err := client.New(plain, client.WithRetryTime(0))
	must.OK(t, err)
	defer c.Close()
	if _, err := c.Table("notes").Get(t.Context(), "p", "r"); err == nil {
		t.Error("gRPC answered in plain text")
	}
}
