package standby

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"

	"trestle/proto/clusterpb"
)

// A link has a key pair for each end, and each end holds the other's public key. So neither needs an authority or a
// clock, the cluster secret can be replaced freely, and the primary stores nothing with which it could be followed.

var (
	linkID      = regexp.MustCompile(`^[0-9a-f]{12}$`)
	errWrongKey = errors.New("tls: the other end does not have the link's key")
)

// NewLink returns both halves of a link to a cluster. The addresses are those of its cluster ports.
func NewLink(cluster string, addresses []string) (*clusterpb.Link, *clusterpb.LinkCredential) {
	id := hex.EncodeToString(randomBytes(6))
	standby, primary := randomBytes(ed25519.SeedSize), randomBytes(ed25519.SeedSize)
	return &clusterpb.Link{Id: id, StandbyKey: publicKey(standby), PrivateKey: primary},
		&clusterpb.LinkCredential{Primary: cluster, Link: id, Addresses: addresses, PrivateKey: standby, PrimaryKey: publicKey(primary)}
}

func randomBytes(n int) []byte {
	random := make([]byte, n)
	rand.Read(random)
	return random
}

func publicKey(seed []byte) ed25519.PublicKey {
	return ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey)
}

// LinkFile is a credential as operators keep it, in JSON.
type LinkFile struct {
	Primary    string   `json:"primary"`
	Link       string   `json:"link"`
	Addresses  []string `json:"addresses"`
	PrivateKey []byte   `json:"private_key"`
	PrimaryKey []byte   `json:"primary_key"`
}

// FileOf returns what ParseLinkFile reads.
func FileOf(c *clusterpb.LinkCredential) LinkFile {
	return LinkFile{c.Primary, c.Link, c.Addresses, c.PrivateKey, c.PrimaryKey}
}

// ParseLinkFile quotes no key in its errors.
func ParseLinkFile(content []byte) (*clusterpb.LinkCredential, error) {
	var f LinkFile
	if json.Unmarshal(content, &f) != nil {
		return nil, errNoCredential
	}
	c := &clusterpb.LinkCredential{Primary: f.Primary, Link: f.Link, Addresses: f.Addresses, PrivateKey: f.PrivateKey, PrimaryKey: f.PrimaryKey}
	return c, checkCredential(c)
}

var errNoCredential = errors.New(`it is not what "trestle standby link" prints`)

func checkCredential(c *clusterpb.LinkCredential) error {
	if c.GetPrimary() == "" || !linkID.MatchString(c.Link) || len(c.Addresses) == 0 || len(c.PrivateKey) != ed25519.SeedSize || len(c.PrimaryKey) != ed25519.PublicKeySize {
		return errNoCredential
	}
	for _, address := range c.Addresses {
		if !NamesHost(address) {
			return fmt.Errorf("its address %.80q is not HOST:PORT", address)
		}
	}
	return nil
}

// NamesHost reports whether an address is HOST:PORT. With no host, or 0.0.0.0, a standby would dial its own machine.
func NamesHost(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && host != "" && !net.ParseIP(host).IsUnspecified()
}

// tlsConfig suits either end of a link.
func tlsConfig(seed []byte, other ed25519.PublicKey) (*tls.Config, error) {
	key, template := ed25519.NewKeyFromSeed(seed), new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// The handshake proves that the other end has its certificate's key, and VerifyConnection that it is the right one.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !other.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
	}, err
}
