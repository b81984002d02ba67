package encryption

import (
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
)

// Records encrypts the values in a file that is not written through an FS, as Bolt's is not. Each is AES-256-GCM with a
// random nonce, since a record may be written again. The zero Records leaves them plain.
type Records struct {
	header header
	aead   cipher.AEAD
}

func (k *Keys) records(h header) Records {
	if len(h) == 0 {
		return Records{}
	}
	return Records{h, always(cipher.NewGCMWithRandomNonce(k.block(h, recordsPurpose)))}
}

// NewRecords returns the Records for a new file, which must store its Header.
func (f *FS) NewRecords() Records {
	keys := f.State().Keys
	return keys.records(newHeader(keys.First()))
}

// OpenRecords returns the Records that had a Header. f may be nil.
func (f *FS) OpenRecords(stored []byte, name string) (Records, error) {
	if len(stored) == 0 {
		return Records{}, nil
	}
	h, keys := parseHeader(stored), f.State().Keys
	if h == nil {
		return Records{}, errors.New("its header fails its checksum")
	}
	if err := keys.Check(h.keyID()); err != nil {
		return Records{}, fmt.Errorf("%s %w", name, err)
	}
	return keys.records(h), nil
}

// Header is empty if the records are plain.
func (r Records) Header() []byte { return r.header }

// KeyID returns the id of the operator's key.
func (r Records) KeyID() string { return r.header.keyID() }

// Encrypt leaves value as it is.
func (r Records) Encrypt(number uint64, value []byte) []byte {
	if r.aead == nil {
		return value
	}
	return r.aead.Seal(nil, nil, value, binary.BigEndian.AppendUint64(nil, number))
}

// Decrypt fails unless Encrypt gave the value for the same number.
func (r Records) Decrypt(number uint64, value []byte) ([]byte, error) {
	if r.aead == nil {
		return value, nil
	}
	return r.aead.Open(nil, nil, value, binary.BigEndian.AppendUint64(nil, number))
}
