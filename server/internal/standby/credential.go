package standby

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"

	"trestle/proto/clusterpb"
	"trestle/server/secret"
)

var linkID = regexp.MustCompile(`^[0-9a-f]{12}$`)

// NewLink returns both halves of a link to a cluster. The addresses are those of its cluster ports.
func NewLink(cluster string, addresses []string) (*clusterpb.Link, *clusterpb.LinkCredential) {
	random := make([]byte, 6)
	rand.Read(random)
	id := hex.EncodeToString(random)
	standby, primary := secret.NewEnds()
	return &clusterpb.Link{Id: id, StandbyKey: primary.Other, PrivateKey: primary.Seed},
		&clusterpb.LinkCredential{Primary: cluster, Link: id, Addresses: addresses, PrivateKey: standby.Seed, PrimaryKey: standby.Other}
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
