package devcluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/internal/operator"
)

// Account is an account that the cluster is to have.
type Account struct {
	Name string
	// Keys has its first key, and perhaps its second.
	Keys [][]byte
}

var publishedKey, _ = base64.StdEncoding.DecodeString(tablepb.DevKey) // It is a constant.

// ParseAccounts reads lists in the form of AZURITE_ACCOUNTS: NAME:KEY[:KEY2], with semicolons between.
// No error quotes any of one, since a slip can put a key anywhere.
func ParseAccounts(lists []string) (accounts []Account, err error) {
	for _, list := range lists {
		for text := range strings.SplitSeq(strings.Trim(list, "; \t\r\n"), ";") {
			account, err := parseAccount(strings.TrimSpace(text))
			if err == nil && slices.ContainsFunc(accounts, func(other Account) bool { return other.Name == account.Name }) {
				err = errors.New("has the name of an earlier one")
			}
			if err != nil {
				return nil, fmt.Errorf("account %d of --account %w", len(accounts)+1, err)
			}
			accounts = append(accounts, account)
		}
	}
	return accounts, nil
}

func parseAccount(text string) (Account, error) {
	parts := strings.Split(strings.TrimSuffix(text, ":"), ":")
	a := Account{Name: parts[0]}
	if len(parts) < 2 || len(parts) > 3 {
		return a, errors.New("must be NAME:KEY or NAME:KEY:KEY2")
	}
	if !entity.IsAccountName(a.Name) {
		return a, errors.New("must have a name of 3 to 24 lower-case letters and digits")
	}
	for _, encoded := range parts[1:] {
		key, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(key) == 0 {
			return a, errors.New(`has a key that is not base64 ("openssl rand -base64 32" makes one)`)
		}
		a.Keys = append(a.Keys, key)
	}
	if a.Name == tablepb.DevAccount && !bytes.Equal(a.Keys[0], publishedKey) {
		return a, fmt.Errorf("is %s, whose first key is always the published one: give yours as the second, or choose another name", a.Name)
	}
	a.Keys = slices.CompactFunc(a.Keys, bytes.Equal)
	return a, nil
}

// AllAccounts returns the development account, and then the others that were asked for.
func (cfg Config) AllAccounts() []Account {
	others := slices.DeleteFunc(slices.Clone(cfg.Accounts), func(a Account) bool { return a.Name == tablepb.DevAccount })
	return append([]Account{{tablepb.DevAccount, [][]byte{publishedKey}}}, others...)
}

func randomKey() []byte {
	key := make([]byte, len(publishedKey))
	rand.Read(key)
	return key
}

func (c *cluster) addAccounts(ctx context.Context) error {
	op, err := operator.Dial(c.secrets, c.record.Nodes)
	if err != nil {
		return err
	}
	defer op.Close()
	existing, err := op.ListAccounts(ctx)
	if err != nil {
		return err
	}
	for _, a := range c.Accounts {
		if slices.ContainsFunc(existing, func(e *clusterpb.ListAccountsResponse_Entry) bool { return e.Name == a.Name }) {
			err = c.setKeys(ctx, op, a)
		} else {
			err = op.CreateAccount(ctx, &clusterpb.Account{Name: a.Name, Keys: append(slices.Clone(a.Keys), randomKey())[:2]})
		}
		if err != nil {
			return fmt.Errorf("account %s: %w", a.Name, err)
		}
	}
	return nil
}

// lacksDevAccount is false if it can't tell.
func (c *cluster) lacksDevAccount(ctx context.Context) bool {
	conn, err := server.Dial(c.secrets, c.record.Nodes[0])
	if err != nil {
		return false
	}
	defer conn.Close()
	_, err = clusterpb.NewAdminServiceClient(conn).GetAccount(ctx, &clusterpb.GetAccountRequest{Name: tablepb.DevAccount, WithoutKeys: true})
	return status.Code(err) == codes.NotFound
}

// setKeys gives an account from an earlier run the keys that are asked for now.
func (c *cluster) setKeys(ctx context.Context, op *operator.Client, a Account) error {
	old, err := op.LiveAccount(ctx, a.Name)
	if err != nil {
		return err
	}
	// An account can't have one key twice, so a key that moves first leaves its place.
	for i, key := range old.Keys {
		if to := slices.IndexFunc(a.Keys, func(wanted []byte) bool { return bytes.Equal(wanted, key) }); to >= 0 && to != i {
			if err := op.RotateKey(ctx, a.Name, i, randomKey()); err != nil {
				return err
			}
		}
	}
	for i, key := range a.Keys {
		if i < len(old.Keys) && bytes.Equal(old.Keys[i], key) {
			continue
		}
		if err := op.RotateKey(ctx, a.Name, i, key); err != nil {
			return err
		}
		c.notify("Key %d of the account %s is now the one in --account.", i+1, a.Name)
	}
	return nil
}
