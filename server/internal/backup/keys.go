package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
)

// accountKeys holds keys by the name of their account.
type accountKeys map[string][][]byte

func (k accountKeys) encrypt(recipients []age.Recipient) ([]byte, error) {
	var encrypted bytes.Buffer
	writer, err := age.Encrypt(&encrypted, recipients...)
	if err != nil {
		return nil, fmt.Errorf("encrypt the account keys: %w", err)
	}
	err = errors.Join(json.NewEncoder(writer).Encode(k), writer.Close())
	return encrypted.Bytes(), err
}

func (b *Backup) decryptKeys(ctx context.Context, identities []age.Identity) (keys accountKeys, err error) {
	if b.Keys == nil {
		return nil, errors.New("the backup has no account keys, so there is nothing for an identity to decrypt")
	}
	encrypted, err := b.read(ctx, *b.Keys)
	if err != nil {
		return nil, err
	}
	reader, err := age.Decrypt(bytes.NewReader(encrypted), identities...)
	if err != nil {
		return nil, fmt.Errorf("decrypt the account keys: %w", err)
	}
	// A decoder's error could quote a key.
	if text, err := io.ReadAll(reader); err != nil || json.Unmarshal(text, &keys) != nil {
		return nil, damaged("%s does not hold keys", b.Keys.Name)
	}
	for _, account := range b.Accounts {
		if len(keys[account.Name]) == 0 {
			return nil, damaged("%s has no keys for account %s", b.Keys.Name, account.Name)
		}
	}
	return keys, nil
}
