// Package secret turns the cluster secret into gossip keys and mutual TLS between nodes. It also has the keys of those
// who call a cluster without the secret: standbys, and operators with credentials.
package secret

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// MinLength is the fewest characters that a secret may have.
	MinLength = 32
	// MaxItems bounds a Ring, since every gossip packet may be tried against every item.
	MaxItems = 8

	keyBytes = 32

	// Nodes of every version must derive the same keys, so these never change.
	salt             = "trestle cluster secret"
	gossipPurpose    = "gossip key v1"
	authorityPurpose = "certificate authority v1"
	consolePurpose   = "console token v1"
	backupPurpose    = "backup index v1"
)

var errEmpty = errors.New("the cluster secret is empty")

// Ring is a list of cluster secrets. The first signs, and all are accepted, so that a secret can be replaced
// one node at a time. Printing a Ring shows none of them.
type Ring struct {
	// This is a function because reflection, and so fmt and slog, cannot look inside one.
	items func() []item
}

// item holds what is derived from one secret.
type item struct {
	gossipKey, authoritySeed, consoleKey, backupKey [keyBytes]byte
}

// Parse reads secrets that are separated by newlines or commas. Space around each is ignored.
func Parse(text string) (Ring, error) {
	var items []item
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == ',' }) {
		field = strings.TrimSpace(field)
		switch length := utf8.RuneCountInString(field); {
		case length == 0:
			continue
		case length < MinLength:
			return Ring{}, fmt.Errorf("the cluster secret is too short: item %d has %d characters, and each needs at least %d", len(items)+1, length, MinLength)
		case len(items) == MaxItems:
			return Ring{}, fmt.Errorf("the cluster secret lists more than %d items", MaxItems)
		}
		items = append(items, item{
			gossipKey: derive(field, gossipPurpose), authoritySeed: derive(field, authorityPurpose), consoleKey: derive(field, consolePurpose),
			backupKey: derive(field, backupPurpose),
		})
	}
	if len(items) == 0 {
		return Ring{}, errEmpty
	}
	return Ring{items: func() []item { return items }}, nil
}

func derive(secret, purpose string) [keyBytes]byte {
	key, err := hkdf.Key(sha256.New, []byte(secret), []byte(salt), purpose, keyBytes)
	if err != nil {
		panic(fmt.Sprintf("HKDF refused to make %d bytes: %v", keyBytes, err))
	}
	return [keyBytes]byte(key)
}

// Generate returns a new random secret.
func Generate() string {
	return hex.EncodeToString(randomKey())
}

// GossipKeys returns an AES-256 key for each secret, in order.
func (r Ring) GossipKeys() [][]byte {
	var keys [][]byte
	for _, it := range r.list() {
		keys = append(keys, it.gossipKey[:])
	}
	return keys
}

// ConsoleKeys returns the key that signs the console's tokens for each secret, in order.
func (r Ring) ConsoleKeys() [][]byte {
	var keys [][]byte
	for _, it := range r.list() {
		keys = append(keys, it.consoleKey[:])
	}
	return keys
}

// BackupKeys returns the AES-256 key of encrypted backups' indexes for each secret, in order.
func (r Ring) BackupKeys() [][]byte {
	var keys [][]byte
	for _, it := range r.list() {
		keys = append(keys, it.backupKey[:])
	}
	return keys
}

func (r Ring) list() []item {
	if r.items == nil {
		return nil
	}
	return r.items()
}

// String stands in for the secrets.
func (Ring) String() string { return "[redacted]" }

// MarshalText keeps a struct that holds a Ring fit for JSON logs.
func (r Ring) MarshalText() ([]byte, error) { return []byte(r.String()), nil }
