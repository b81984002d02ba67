//go:build kubernetes && linux

package kubernetes

import (
	"regexp"
	"strings"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

// testDomain gives a running release a domain, as the manual does.
func testDomain(r release, written *ledger.Ledger) {
	byPath, config := r.followNotes()
	refused(r.t, r.tryUpgrade("--set=domain=tables.example.com"), "delete secret trestle-tls")
	r.script(manual(r.t, "Accounts in host names"))

	endpoint := regexp.MustCompile(`TableEndpoint=\S+`)
	_, advice, _ := strings.Cut(r.run("helm", "get", "notes", "trestle"), "Point *.tables.example.com at the Ingress")
	named := endpoint.FindString(advice)
	must.Equal(r.t, named, "TableEndpoint=https://trestle.tables.example.com")
	// A controller would listen on 443.
	for _, connectionString := range []string{endpoint.ReplaceAllString(byPath, named+":10002"), byPath} {
		rest, _ := driver.OverTLS(r.t, "the Ingress", connectionString, config)
		eventually(r.t, "the new pod to be reached", func() error { return must.ErrorOf(rest.ListTables(r.t.Context(), client.TableQuery{})) })
		written.MustWrite(rest, 1)
		written.Verify(rest)
	}
}
