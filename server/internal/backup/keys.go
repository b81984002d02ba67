package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"filippo.io/age"

	"trestle/proto/clusterpb"
)

// accountKeys holds an account's own keys by its name, and a named key by its labelOf.
type accountKeys map[string][][]byte

// labelOf tells a key from a revoked one of the same name, since a journal's accounts may be later than the keys that go with them.
func labelOf(account string, key *clusterpb.Principal) string {
	return fmt.Sprintf("%s/%s/%d", account, key.Name, key.Created)
}

// giveNamed gives an account's named keys their secrets. It removes those that it has none for, and returns their names.
func (k accountKeys) giveNamed(account *clusterpb.Account) (leftOut []string) {
	account.Principals = slices.DeleteFunc(account.Principals, func(p *clusterpb.Principal) bool {
		if !p.IsKey() {
			return false
		}
		if secret := k[labelOf(account.Name, p)]; len(secret) == 1 {
			p.Secret = secret[0]
			return false
		}
		leftOut = append(leftOut, p.Name)
		return true
	})
	return leftOut
}

// splitKeys takes the keys from accounts. It returns them encrypted, if there are recipients.
func splitKeys(records []*clusterpb.Account, recipients []age.Recipient) (accounts []Account, encrypted []byte, err error) {
	secret := make(accountKeys)
	for _, account := range records {
		secret[account.Name], account.Keys = account.Keys, nil
		for _, p := range account.Principals {
			if p.IsKey() {
				secret[labelOf(account.Name, p)] = [][]byte{p.Secret}
			}
		}
		account.Principals = clusterpb.WithoutSecrets(account.Principals)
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
	return b.hasJournalKeys() || b.Keys != nil || b.IsLocked() && !b.NoKeys
}

func (b *Backup) hasJournalKeys() bool { return b.replay != nil && b.replay.keys != nil }

func (b *Backup) decryptKeys(ctx context.Context) (keys accountKeys, err error) {
	var encrypted []byte
	switch {
	case !b.HasKeys() && b.NoKeys:
		return nil, nil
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

// checkMayRead finds what the caller's role does not allow before anything is stored, and returns the cluster's version.
func (c *Cluster) checkMayRead(ctx context.Context, o *TakeOptions) (version uint32, err error) {
	catalog, err := c.readCatalog(ctx, false)
	if err == nil && len(o.keysTo()) > 0 {
		if _, err = c.readCatalog(ctx, true); isRefused(err) {
			err = fmt.Errorf("%w This backup would have them: use such a credential, or leave them out with --no-keys", err)
		}
	}
	return catalog.GetVersion(), err
}
