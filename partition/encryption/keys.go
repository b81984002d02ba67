// Package encryption keeps a node's files unreadable without the operator's key.
//
// Each file begins with a header that names a key and has a random salt. HKDF-SHA256 of the two is the file's own key,
// and its content is AES-256-CTR by offset. So there is no registry of keys to lose, and a file stays readable under any
// name. No offset is written twice under one salt: a file that is reused or overwritten gets a new header, and none is
// appended to by a later run.
//
// A change of key copies every file under the new one, after which the old key opens nothing. Nothing here detects
// damage or tampering. The seals and Pebble's checksums, which see the plain content, find damage as they do without it.
package encryption

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// Plain stands for no encryption, both as a line of a key file and as a key's id.
	Plain = "plain"

	keyBytes        = 32
	idBytes         = 8
	maxKeyFileBytes = 64 << 10

	// Stored files depend on these, so they never change.
	idPurpose      = "trestle key id v1"
	streamPurpose  = "trestle file v1"
	recordsPurpose = "trestle records v1"

	howToMakeAKey = `"openssl rand -hex 32" makes one`
)

// Keys is the content of a key file. The first key encrypts, and all can decrypt. Printing it shows only their ids.
type Keys struct {
	ids []string
	// This is a function because reflection, and so fmt and slog, cannot look inside one.
	secret func(id string) []byte
}

// ReadKeys reads a key file.
func ReadKeys(path string) (*Keys, error) {
	// A pipe could not be read again, and opening one may hang.
	if info, err := os.Stat(path); err != nil {
		return nil, errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	// PowerShell's > writes UTF-16.
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxKeyFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxKeyFileBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxKeyFileBytes)
	}
	return ParseKeys(string(content))
}

// ParseKeys reads a key from each line that has more than a comment. Its errors never quote the text.
func ParseKeys(text string) (*Keys, error) {
	var ids []string
	secrets := make(map[string][]byte)
	for i, line := range strings.Split(text, "\n") {
		// Putting a new key before an old file leaves that file's byte-order mark on a later line.
		line, _, _ = strings.Cut(strings.TrimPrefix(line, "\uFEFF"), "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		id := strings.ToLower(strings.Trim(line, `"'`))
		if id != Plain {
			secret, err := hex.DecodeString(id)
			if length := utf8.RuneCountInString(id); length != 2*keyBytes {
				return nil, fmt.Errorf("line %d is not a key: it has %d characters, not %d hex digits (%s)", i+1, length, 2*keyBytes, howToMakeAKey)
			} else if err != nil {
				return nil, fmt.Errorf("line %d is not a key: it has a character that is no hex digit (%s)", i+1, howToMakeAKey)
			}
			id = hex.EncodeToString(derive(secret, nil, idPurpose)[:idBytes])
			secrets[id] = secret
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("it has no key (%s)", howToMakeAKey)
	}
	return &Keys{ids, func(id string) []byte { return secrets[id] }}, nil
}

func derive(secret, salt []byte, purpose string) []byte {
	return always(hkdf.Key(sha256.New, secret, salt, purpose, keyBytes))
}

// always is for calls that fail only if given a wrong size.
func always[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// IDs returns the keys' ids in the file's order. An id tells nothing of its key. k may be nil.
func (k *Keys) IDs() []string {
	if k == nil {
		return nil
	}
	return slices.Clone(k.ids)
}

func (k *Keys) followedBy(others *Keys) *Keys {
	has := func(id string) bool { return slices.Contains(k.ids, id) }
	return &Keys{slices.Concat(k.ids, slices.DeleteFunc(others.IDs(), has)), func(id string) []byte {
		if has(id) {
			return k.secret(id)
		}
		return others.secret(id)
	}}
}

// First returns the id of the key that encrypts.
func (k *Keys) First() string { return k.ids[0] }

// Check returns a KeyError unless it has all the keys with these ids. k may be nil.
func (k *Keys) Check(needed ...string) error {
	for _, id := range needed {
		if id != Plain && !slices.Contains(k.IDs(), id) {
			return &KeyError{id, k.IDs()}
		}
	}
	return nil
}

// KeyError says that a key is wrong or missing. It is never damage. Its text is a sentence without its subject.
type KeyError struct {
	Needed string
	Given  []string
}

func (e *KeyError) Error() string {
	if len(e.Given) == 0 {
		return fmt.Sprintf("is encrypted with key %s: name the file that has it with --encryption-key-file", e.Needed)
	}
	return fmt.Sprintf("is encrypted with key %s, but the key file has only %s", e.Needed, strings.Join(e.Given, " and "))
}
