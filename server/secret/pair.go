package secret

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
)

// End is one end of a standby's link or of an operator's credential. Each end has a key pair, and holds the other's public key.
// So neither needs an authority or a clock, the cluster secret can be replaced freely, and the cluster stores nothing with which it could be called.
type End struct {
	Seed  []byte
	Other ed25519.PublicKey
}

var errWrongKey = errors.New("tls: the other end does not have the expected key")

// NewEnds returns two that accept only each other.
func NewEnds() (End, End) {
	a, b := End{Seed: randomKey()}, End{Seed: randomKey()}
	a.Other, b.Other = b.public(), a.public()
	return a, b
}

func randomKey() []byte {
	random := make([]byte, keyBytes)
	rand.Read(random)
	return random
}

func (e End) public() ed25519.PublicKey {
	return ed25519.NewKeyFromSeed(e.Seed).Public().(ed25519.PublicKey)
}

// TLS suits a client or a server.
func (e End) TLS() (*tls.Config, error) {
	key, template := ed25519.NewKeyFromSeed(e.Seed), new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// The handshake proves that the other end has its certificate's key, and VerifyConnection that it is the right one.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !e.Other.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
	}, err
}
