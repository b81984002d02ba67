package auth

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
	"trestle/proto/wait"
)

const (
	// A key's last use is stored again only once it is this old, since each change of the catalog goes to every node.
	usePrecision = time.Minute
	useInterval  = time.Second
)

type keyName struct{ account, name string }

// uses has the keys that have been used since the last look.
type uses struct {
	mu    sync.RWMutex
	keys  map[keyName]bool
	begun wait.Signal
}

// NoteUse notes that an account's key, or with no account an operator's credential, has just been used.
func (a *Authenticator) NoteUse(account, name string) {
	u, key := &a.uses, keyName{account, name}
	u.mu.RLock()
	noted := u.keys[key]
	u.mu.RUnlock()
	if noted {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.keys == nil {
		u.keys = map[keyName]bool{}
		u.begun.Raise()
	}
	u.keys[key] = true
}

// Catalog is where keys' last uses are stored.
type Catalog interface {
	Catalog() *registry.Registry
	ChangeCatalog(context.Context, *clusterpb.Command) (*clusterpb.Outcome, error)
}

// StoreUses keeps the catalog's record of each key's last use right to within a minute, until ctx ends.
func (a *Authenticator) StoreUses(ctx context.Context, in Catalog) {
	u := &a.uses
	for u.begun.Until(ctx, u.exist) == nil && ctx.Err() == nil {
		used := u.take()
		if noted := newUses(in.Catalog(), used, time.Now()); len(noted.Accounts) > 0 && in.Catalog().Version() >= clusterpb.FourthVersion {
			if _, err := in.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_NoteUses{NoteUses: noted}}); err != nil {
				for key := range used {
					a.NoteUse(key.account, key.name)
				}
			}
		}
		wait.Pause(ctx, useInterval)
	}
}

func (u *uses) exist() bool {
	u.mu.RLock()
	defer u.mu.RUnlock()
	return u.keys != nil
}

func (u *uses) take() (used map[keyName]bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	used, u.keys = u.keys, nil
	return used
}

func newUses(catalog *registry.Registry, used map[keyName]bool, now time.Time) *clusterpb.NoteUses {
	accounts := map[string]*clusterpb.KeyUses{}
	for key := range used {
		if last := entity.Ticks(catalog.KeyUses(key.account).Last(key.name)); now.Sub(last.Time()) < usePrecision {
			continue
		}
		if accounts[key.account] == nil {
			accounts[key.account] = &clusterpb.KeyUses{Account: key.account}
		}
		accounts[key.account].Uses = append(accounts[key.account].Uses, &clusterpb.KeyUses_Use{Name: key.name, Time: int64(entity.TicksOf(now))})
	}
	return &clusterpb.NoteUses{Accounts: slices.Collect(maps.Values(accounts))}
}
