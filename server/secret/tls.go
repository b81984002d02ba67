package secret

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"
)

// Each secret is the seed of a certificate authority, so whoever holds it can make their own certificate and
// check anyone else's. Trust ends when the secret is dropped, never with time. Certificates are therefore
// made and checked at one fixed instant, and no clock can cut a node off.
func fixedInstant() time.Time { return time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC) }

// ServerTLS returns the settings for a node's cluster port. Clients must hold one of the secrets.
func (r Ring) ServerTLS(nodeID string) (*tls.Config, error) {
	if nodeID == "" {
		return nil, errors.New("a node's certificate needs its id")
	}
	certificate, authorities, err := r.issue(nodeID, x509.ExtKeyUsageServerAuth)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Time:                   fixedInstant,
		Certificates:           []tls.Certificate{certificate},
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              authorities,
		SessionTicketsDisabled: true,
	}, nil
}

// ClientTLS returns the settings for calling a node, which must prove that it is nodeID.
// With "", any holder of one of the secrets will do.
func (r Ring) ClientTLS(nodeID string) (*tls.Config, error) {
	certificate, authorities, err := r.issue("client", x509.ExtKeyUsageClientAuth)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{certificate},
		// The usual check is of the host name, and a node has none that lasts. VerifyConnection replaces it.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyServer(state.PeerCertificates[0], authorities, nodeID)
		},
	}, nil
}

// ErrMismatch fails a handshake with a node that signs with none of the Ring's secrets.
var ErrMismatch = errors.New("the node has a different cluster secret")

func verifyServer(leaf *x509.Certificate, authorities *x509.CertPool, nodeID string) error {
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: authorities, CurrentTime: fixedInstant()}); err != nil {
		return ErrMismatch
	}
	if got := leaf.Subject.CommonName; nodeID != "" && got != nodeID {
		return fmt.Errorf("node %s answered in place of node %s", got, nodeID)
	}
	return nil
}

// issue returns a new certificate from the first secret's authority, and the authorities of all the secrets.
func (r Ring) issue(name string, usage x509.ExtKeyUsage) (tls.Certificate, *x509.CertPool, error) {
	items := r.list()
	if len(items) == 0 {
		return tls.Certificate{}, nil, errEmpty
	}
	var certificate tls.Certificate
	authorities := x509.NewCertPool()
	for i, it := range items {
		a, err := newAuthority(it.authoritySeed)
		if err == nil && i == 0 {
			certificate, err = a.issue(name, usage)
		}
		if err != nil {
			return tls.Certificate{}, nil, fmt.Errorf("make a certificate from the cluster secret: %w", err)
		}
		authorities.AddCert(a.certificate)
	}
	return certificate, authorities, nil
}

type authority struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

func newAuthority(seed [keyBytes]byte) (authority, error) {
	key := ed25519.NewKeyFromSeed(seed[:])
	template := newTemplate("Trestle cluster")
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return authority{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	return authority{certificate, key}, err
}

func (a authority) issue(name string, usage x509.ExtKeyUsage) (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := newTemplate(name)
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{usage}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, public, a.key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

func newTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             fixedInstant().Add(-time.Hour),
		NotAfter:              fixedInstant().Add(time.Hour),
		BasicConstraintsValid: true,
	}
}
