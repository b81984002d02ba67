package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"filippo.io/age"

	"trestle/proto/clusterpb"
)

// accountKeys holds keys by the name of their account.
type accountKeys map[string][][]byte

// splitKeys takes the keys from accounts. It returns them encrypted, if there are recipients.
func splitKeys(records []*clusterpb.Account, recipients []age.Recipient) (accounts []Account, encrypted []byte, err error) {
	secret := make(accountKeys)
	for _, account := range records {
		secret[account.Name], account.Keys = account.Keys, nil
		accounts = append(accounts, Account{Name: account.Name, Record: Record[clusterpb.Account]{account}})
	}
	if len(recipients) == 0 {
		return accounts, nil, nil
	}
	text, err := json.Marshal(secret)
	if err == nil {
		encrypted, err = encrypt(nil, text, recipients)
	}
	return accounts, encrypted, err
}

// HasKeys reports whether the backup has the account keys.
func (b *Backup) HasKeys() bool {
	return b.hasJournalKeys() || b.Keys != nil || b.IsLocked()
}

func (b *Backup) hasJournalKeys() bool { return b.replay != nil && b.replay.keys != nil }

func (b *Backup) decryptKeys(ctx context.Context) (keys accountKeys, err error) {
	var encrypted []byte
	switch {
	case !b.HasKeys():
		return nil, errors.New("the backup has no account keys, so there is nothing for an identity to decrypt")
	case b.hasJournalKeys():
		encrypted = b.replay.keys
	default:
		if encrypted, err = b.read(ctx, *b.Keys); err != nil {
			return nil, err
		}
	}
	text, err := decrypt(encrypted, b.identities)
	if err != nil {
		return nil, fmt.Errorf("decrypt the account keys: %w", err)
	}
	// A decoder's error could quote a key.
	if json.Unmarshal(text, &keys) != nil {
		return nil, damaged("its file of keys does not hold keys")
	}
	for _, account := range b.Accounts {
		// A journal may lack those of an account that was deleted at about the time, and the backup those of a newer one.
		if len(keys[account.Name]) == 0 && b.replay == nil {
			return nil, damaged("%s has no keys for account %s", b.Keys.Name, account.Name)
		}
	}
	return keys, nil
}
