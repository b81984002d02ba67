// Package copying runs "trestle copy" between real servers. The tests against Azurite need Node.js,
// so they have the build tag "azurite" and run with "make test-azurite".
package copying

import (
	"cmp"
	"net/url"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestMain(m *testing.M) { harness.Main(m) }

// node is a development server. Tests fill and read it over gRPC, which a copy doesn't use.
type node struct {
	harness.Endpoint
	*client.Client
}

func startNode(t testing.TB, flags ...string) node {
	t.Helper()
	if len(flags) == 0 {
		flags = []string{"--in-memory"}
	}
	return connect(t, harness.StartDev(t, flags...).Endpoint)
}

func connect(t testing.TB, e harness.Endpoint) node { return node{e, harness.Client(t, e)} }

// sas returns a connection string with a signature that "trestle sas" makes from args.
func sas(t *testing.T, e harness.Endpoint, args ...string) string {
	t.Helper()
	token := e.Shell(t).Run(append([]string{"sas"}, args...)...)
	// With an AccountName, some clients would ignore the endpoint.
	return "AccountName=" + e.Account + ";TableEndpoint=" + e.REST() + ";SharedAccessSignature=" + token
}

func azureTable(t *testing.T, e harness.Endpoint, table string) *aztables.Client {
	t.Helper()
	key, err := aztables.NewSharedKeyCredential(e.Account, e.Key)
	must.OK(t, err)
	c, err := aztables.NewClientWithSharedKey(e.REST()+"/"+table, key, nil)
	must.OK(t, err)
	return c
}

// copier runs copies from one account to another, which share their checkpoints.
type copier struct {
	t                     testing.TB
	from, to, checkpoints string
}

func newCopier(t testing.TB, from, to string) copier { return copier{t, from, to, t.TempDir()} }

// shell has "trestle copy" work between the copier's two accounts, which must be on this machine.
func (c copier) shell() harness.Shell {
	c.t.Helper()
	for _, text := range []string{c.from, c.to} {
		account, err := client.ParseAccount(text)
		must.OK(c.t, err)
		if endpoint, err := url.Parse(account.TableEndpoint); err != nil || endpoint.Hostname() != harness.Host {
			c.t.Fatalf("%v is not on this machine", account)
		}
	}
	return harness.NewShell(c.t, "TRESTLE_COPY_FROM="+c.from, "TRESTLE_COPY_TO="+c.to)
}

func (c copier) command(flags ...string) []string {
	return append([]string{"copy", "--checkpoints", c.checkpoints}, flags...)
}

type outcome struct {
	harness.Result
	t testing.TB
}

// run fails the test unless the command exits with the code, and keeps the credentials to itself.
func (c copier) run(code int, args ...string) outcome {
	c.t.Helper()
	r := c.shell().Exits(code, c.command(args...)...)
	c.wantNoSecret(r.Stdout + r.Stderr)
	return outcome{r, c.t}
}

func (c copier) wantNoSecret(text string) {
	c.t.Helper()
	for _, connection := range []string{c.from, c.to} {
		_, key, _ := strings.Cut(connection, "AccountKey=")
		_, signature, _ := strings.Cut(connection, "sig=")
		secret := cmp.Or(key, signature)[:24]
		unescaped, _ := url.PathUnescape(secret) // It is empty if the cut fell inside an escape.
		if strings.Contains(text, secret) || unescaped != "" && strings.Contains(text, unescaped) {
			c.t.Errorf("a credential is in %q", text)
		}
	}
}

func (o outcome) says(wanted ...string) outcome {
	o.t.Helper()
	must.Contain(o.t, o.Stderr, wanted...)
	return o
}
