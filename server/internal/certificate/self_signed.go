package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"slices"
	"time"
)

const selfSignedLifetime, selfSignedMargin = 365 * 24 * time.Hour, 30 * 24 * time.Hour

// SelfSign writes a certificate for some hosts and its key, unless the files hold such a pair that will last a while.
// It is no authority, so trusting it lets nobody pose as any other host.
func SelfSign(certFile, keyFile string, hosts ...string) error {
	if old, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil && time.Until(old.Leaf.NotAfter) > selfSignedMargin &&
		!slices.ContainsFunc(hosts, func(host string) bool { return old.Leaf.VerifyHostname(host) != nil }) {
		return nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Trestle development"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(selfSignedLifetime),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
}
