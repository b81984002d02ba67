package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"

	"trestle/test/must"
)

// NewCertificate returns a self-signed certificate for Host and any further addresses, and its key, both in PEM.
func NewCertificate(expires time.Time, addresses ...net.IP) (cert, key string) {
	private := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: expires, IPAddresses: append(addresses, net.ParseIP(Host))}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", must.Get(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))),
		encode("PRIVATE KEY", must.Get(x509.MarshalPKCS8PrivateKey(private)))
}
