package secret

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// CredentialPrefix begins the text of every Credential, so that a scanner can find one that has leaked.
const CredentialPrefix = "trestle-operator."

var credentialText = regexp.MustCompile(`^` + regexp.QuoteMeta(CredentialPrefix) + `([a-z0-9-]{1,40})\.([A-Za-z0-9_-]{86})$`)

// Proof is what an operator shows to a node: the cluster secret's Ring, or a Credential.
type Proof interface {
	// Operator returns a Credential's name, or "".
	Operator() string
	// DialTLS returns the settings for calling any node of the cluster.
	DialTLS() (*tls.Config, error)
	// BackupKeys returns the AES-256 keys of encrypted backups' indexes. The first encrypts.
	BackupKeys() [][]byte
}

// Operator implements Proof.
func (Ring) Operator() string { return "" }

// DialTLS implements Proof.
func (r Ring) DialTLS() (*tls.Config, error) { return r.ClientTLS("") }

// Credential is an operator's name and End. Printing one shows no key.
type Credential struct {
	name string
	// This is a function for the same reason as a Ring's.
	end func() End
}

// NewCredential also returns the End for the cluster to keep.
func NewCredential(name string) (Credential, End) {
	own, cluster := NewEnds()
	return Credential{name, func() End { return own }}, cluster
}

// ParseCredential reads what Text returns, and quotes none of it in an error.
func ParseCredential(text string) (Credential, error) {
	parts := credentialText.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Credential{}, errors.New(`the credential is not what "trestle operator create" prints`)
	}
	keys, err := base64.RawURLEncoding.DecodeString(parts[2])
	return Credential{parts[1], func() End { return End{Seed: keys[:ed25519.SeedSize], Other: keys[ed25519.SeedSize:]} }}, err
}

// Text returns the credential as one line, with its private key.
func (c Credential) Text() string {
	return CredentialPrefix + c.name + "." + base64.RawURLEncoding.EncodeToString(slices.Concat(c.end().Seed, c.end().Other))
}

// Operator implements Proof.
func (c Credential) Operator() string { return c.name }

// DialTLS implements Proof.
func (c Credential) DialTLS() (*tls.Config, error) { return c.end().TLS() }

// BackupKeys implements Proof. The key is the credential's own, so a revoked one can't read its successor's indexes.
func (c Credential) BackupKeys() [][]byte {
	key := derive(string(c.end().Seed), backupPurpose)
	return [][]byte{key[:]}
}

// Sign returns a signature that the cluster's End can check. No handshake signs a text without a NUL, so neither stands in for the other.
func (c Credential) Sign(text string) []byte {
	return ed25519.Sign(ed25519.NewKeyFromSeed(c.end().Seed), []byte(text))
}
