package cli_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server/secret"
	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

// wantInitToGiveUp tries again if a busy machine made the short timeout strike before the expected cause was found.
func wantInitToGiveUp(t *testing.T, want string, sh harness.Shell, join string) {
	t.Helper()
	must.Eventually(t, "init to report "+want, func() error {
		r := sh.Exits(1, "init", "--join", join, "--timeout", "500ms")
		if r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
			t.Fatalf("want a refusal in one line, got %v", r)
		}
		if !strings.Contains(r.Stderr, want) {
			return errors.New(r.Stderr)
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
	wantInitToGiveUp(t, "cannot reach node "+absent, c.Shell(), join+","+absent)
	wantInitToGiveUp(t, "another cluster secret", withSecret(t), join)
	for _, node := range c.Nodes {
		if node.Ready() == nil {
			t.Fatal("a refused init made a cluster")
		}
	}

	connection := initialize(t, c.Shell(), "--join", join)
	pattern := fmt.Sprintf(`^DefaultEndpointsProtocol=http;AccountName=trestle;AccountKey=(\S{88});TableEndpoint=http://%s/trestle$`, c.Addresses()[0])
	match := regexp.MustCompile(pattern).FindStringSubmatch(connection)
	if match == nil {
		t.Fatalf("the connection string is %s, want %s", connection, pattern)
	}
	note.Write(t, connection, nil)
	c.Shell().Refuses("already in a cluster", "init", "--join", join)
	note.Want(t, connection)

	development := harness.Endpoint{Port: c.Nodes[0].Port, Account: tablepb.DevAccount, Key: tablepb.DevKey}
	_, err := note.Table(t, development.ConnectionString(), nil).CreateTable(t.Context(), nil)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); !ok || refusal.StatusCode != http.StatusForbidden {
		t.Errorf("the development account got %v, want status 403", err)
	}
	for _, node := range c.Nodes {
		node.StopCleanly()
		if log := node.Log(); strings.Contains(log, c.Secret) || strings.Contains(log, match[1]) {
			t.Error("a secret reached the log")
		}
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	port, key := harness.Ports(t), harness.NewKey()
	sh := harness.NewShell(t,
		"TRESTLE_DATA="+t.TempDir(),
		"TRESTLE_PORT="+strconv.Itoa(port),
		"TRESTLE_JOIN="+harness.Address(port),
		"TRESTLE_CLUSTER_SECRET_FILE="+must.TempFile(t, secret.Generate()+"\n"),
		"TRESTLE_REPLICAS=1",
		"TRESTLE_ACCOUNT=shop",
		"TRESTLE_ACCOUNT_KEY_FILE="+must.TempFile(t, key+"\n"),
	)
	node := startServe(t, sh)
	initialize(t, sh)
	note.Write(t, harness.Endpoint{Port: port, Account: "shop", Key: key}.ConnectionString(), nil)
	node.StopCleanly()

	startServe(t, sh, "--port", strconv.Itoa(port+10)).WaitForLog("msg=ready")
	note.Want(t, harness.Endpoint{Port: port + 10, Account: "shop", Key: key}.ConnectionString())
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
		node := startServe(t, withSecret(t), append(strings.Fields(flags), "--data", t.TempDir(), "--port", strconv.Itoa(port))...)
		wantHosts(t, port, hosts)
		node.StopCleanly()
	}
}

// startAlone makes a cluster of one node.
func startAlone(t *testing.T, flags ...string) (node *harness.Process, port int, connectionString string) {
	t.Helper()
	port = harness.Ports(t)
	node = startServe(t, withSecret(t), append(flags, "--data", t.TempDir(), "--port", strconv.Itoa(port))...)
	return node, port, initialize(t, withSecret(t), "--join", harness.Address(port), "--replicas", "1")
}

func TestPlainTextBeyondLoopbackWhenTold(t *testing.T) {
	t.Parallel()
	_, _, connection := startAlone(t, "--host", "0.0.0.0", "--allow-plaintext", "--cluster-host", harness.Host, "--admin-host", harness.Host)
	note.Write(t, connection, nil)
	note.Want(t, connection)
}

func TestCertificateSecuresRESTAndGRPC(t *testing.T) {
	t.Parallel()
	cert, key := harness.NewCertificate(time.Now().Add(time.Hour))
	_, _, connection := startAlone(t, "--tls-cert", must.TempFile(t, cert), "--tls-key", must.TempFile(t, key))
	if !strings.HasPrefix(connection, "DefaultEndpointsProtocol=https;") || !strings.Contains(connection, ";TableEndpoint=https://") {
		t.Fatalf("the connection string is %s, want HTTPS throughout", connection)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cert))
	note.Write(t, connection, &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}})
	note.Want(t, connection, client.WithTLS(&tls.Config{RootCAs: roots}))

	plain := strings.ReplaceAll(connection, "=https", "=http")
	if _, err := note.Table(t, plain, nil).GetEntity(t.Context(), "p", "r", nil); err == nil {
		t.Error("REST answered in plain text")
	}
	if _, err := connect(t, plain).Table("notes").Get(t.Context(), "p", "r"); err == nil {
		t.Error("gRPC answered in plain text")
	}
}
