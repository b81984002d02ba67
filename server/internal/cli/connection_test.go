package cli

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"trestle/test/must"
)

func TestAGivenAuthorityReplacesTheSystemsUnlessThoseAreKept(t *testing.T) {
	secure := httptest.NewTLSServer(nil)
	secure.Close()
	path := filepath.Join(t.TempDir(), "ca.pem")
	must.OK(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	system := must.Get(x509.SystemCertPool())
	for keepSystem, want := range map[bool]*x509.CertPool{false: x509.NewCertPool(), true: system} {
		want.AddCert(secure.Certificate())
		if config, err := (&authoritiesFlag{path, keepSystem}).config(); err != nil || !config.RootCAs.Equal(want) {
			t.Errorf("with keepSystem %v: got other authorities, or %v", keepSystem, err)
		}
	}
}
