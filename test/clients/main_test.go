// Package clients drives real trestle processes with Azure's own clients. The tests of the Go SDK are part of
// "make test". The others need more than Go, so they have the build tag "clients" and run with "make test-clients".
package clients

import (
	"strings"
	"testing"

	"trestle/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// printed holds connection strings exactly as Trestle prints them. The SAS reads the whole account.
type printed struct{ withKey, withSAS string }

func printedBy(t *testing.T, dev *harness.Dev) printed {
	t.Helper()
	withKey := dev.WaitForConnectionString()
	p := printed{withKey, harness.NewShell(t).Run("sas", "account", "--connection-string", withKey, "-o", "connection-string")}
	// A wrong string could lead an SDK to Azure itself, so none gets that far.
	endpoint := "TableEndpoint=" + dev.REST()
	if !strings.Contains(p.withKey, endpoint) || !strings.Contains(p.withSAS, endpoint) || strings.Contains(p.withSAS, "AccountName") {
		t.Fatalf("the strings %+v might not lead to %s", p, dev.REST())
	}
	return p
}
