package backup

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
)

const encryptedSuffix = ".age"

var errNeedsIdentity = errors.New("the backup is encrypted: give --identity")

// fingerprint stands for a set of recipients, and is empty for none.
func fingerprint(recipients []age.Recipient) string {
	if len(recipients) == 0 {
		return ""
	}
	var texts []string
	for _, recipient := range recipients {
		texts = append(texts, fmt.Sprint(recipient))
	}
	slices.Sort(texts)
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(slices.Compact(texts), "\n"))))
}

// encrypt appends to dst.
func encrypt(dst, plain []byte, recipients []age.Recipient) ([]byte, error) {
	encrypted := bytes.NewBuffer(slices.Grow(dst, len(plain)+len(plain)/1024+1024))
	writer, err := age.Encrypt(encrypted, recipients...)
	if err != nil {
		return nil, fmt.Errorf("encrypt the backup: %w", err)
	}
	_, err = writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return encrypted.Bytes(), err
}

func decrypt(encrypted []byte, identities []age.Identity) ([]byte, error) {
	if len(identities) == 0 {
		return nil, errNeedsIdentity
	}
	reader, err := age.Decrypt(bytes.NewReader(encrypted), identities...)
	if err != nil {
		return nil, err
	}
	plain := bytes.NewBuffer(make([]byte, 0, len(encrypted)+bytes.MinRead))
	_, err = plain.ReadFrom(reader)
	return plain.Bytes(), err
}

// encryptIfAsked takes a compressed file, and may append to dst. It also returns how the file's name must end.
func encryptIfAsked(dst, compressed []byte, recipients []age.Recipient) (content []byte, suffix string, err error) {
	if len(recipients) == 0 {
		return compressed, ".zst", nil
	}
	content, err = encrypt(dst, compressed, recipients)
	return content, ".zst" + encryptedSuffix, err
}

// unpack decrypts a file if its name says so, and decompresses it. It is for content that matches its checksum.
func unpack(name string, content []byte, identities []age.Identity) (plain []byte, err error) {
	if strings.HasSuffix(name, encryptedSuffix) {
		if content, err = decrypt(content, identities); err != nil {
			return nil, fmt.Errorf("decrypt %s: %w", name, err)
		}
	}
	if plain, err = decompressor().DecodeAll(content, nil); err != nil {
		return nil, damaged("%s: %v", name, err)
	}
	return plain, nil
}

// newAEAD takes 32 bytes, with which nothing here fails.
func newAEAD(key []byte) cipher.AEAD {
	block, err := aes.NewCipher(key)
	if err != nil {
		panic(err)
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		panic(err)
	}
	return aead
}
