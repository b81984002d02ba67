//go:build kubernetes && linux

package kubernetes

import (
	"crypto/tls"
	"encoding/json"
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
	r.checkIngressCertificate()
	refused(r.t, r.tryUpgrade("--set=domain=tables.example.co"), "does not cover *.tables.example.co:")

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

	r.run("kubectl", "delete", "secret", "trestle-tls")
	r.upgrade("--set=ingress.host=paths.example.com")
	r.checkIngressCertificate()
}

// checkIngressCertificate checks that a controller that ends TLS would have a certificate for each of the hosts.
func (r release) checkIngressCertificate() {
	r.t.Helper()
	var wanted struct {
		Hosts      []string
		SecretName string
	}
	must.OK(r.t, json.Unmarshal([]byte(r.run("kubectl", "get", "ingress", "trestle", "--output=jsonpath={.spec.tls[0]}")), &wanted))
	files := r.secrets()[wanted.SecretName].Data
	pair, err := tls.X509KeyPair(files["tls.crt"], files["tls.key"])
	must.OK(r.t, err)
	for _, host := range wanted.Hosts {
		must.OK(r.t, pair.Leaf.VerifyHostname(strings.Replace(host, "*", "shop", 1)))
	}
}
