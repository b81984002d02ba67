package catalog

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

const (
	// A signature does not name its key, so a wrong one is tried against each.
	maxNamedKeys = 64
	// An account's record goes to every router whenever it changes.
	maxGrants = 1000
)

func (e *edit) setPrincipal(cmd *clusterpb.SetPrincipal) *clusterpb.Outcome {
	if cmd.Account != "" && e.LiveAccount(cmd.Account) == nil {
		return errcode.NoAccount().Outcome()
	}
	if err := e.refuseTwin(cmd.Account, cmd.Principal.Name, cmd.Principal.Secret); err != nil {
		return err.Outcome()
	}
	change := withPrincipal
	if cmd.Remove {
		change = withoutPrincipal
	}
	principals, err := change(slices.Clone(e.Principals(cmd.Account)), cmd.Principal)
	if err != nil {
		return err.Outcome()
	}
	if cmd.Remove && cmd.Principal.IsKey() {
		e.forgetUse(cmd.Account, cmd.Principal.Name)
	}
	if cmd.Account != "" {
		return e.changeAccount(cmd.Account, func(account *clusterpb.Account) { account.Principals = principals })
	}
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Operators{Operators: &clusterpb.Operators{Principals: principals}}})
	return &clusterpb.Outcome{}
}

// refuseTwin keeps two of an account's keys from sharing a secret. A signature does not name its key, so one would
// have the other's role, and would outlast its revocation.
func (e *edit) refuseTwin(account, key string, secret []byte) *errcode.Error {
	stored := e.LiveAccount(account)
	others := slices.Clone(stored.GetPrincipals())
	for i, own := range stored.GetKeys() {
		others = append(others, &clusterpb.Principal{Name: clusterpb.OwnKeyName(i), Secret: own})
	}
	for _, other := range others {
		if len(secret) > 0 && other.Name != key && bytes.Equal(other.Secret, secret) {
			return errcode.New(errcode.InvalidInput, "the account has that key already, as its key %s: give a new one", other.Name)
		}
	}
	return nil
}

// withPrincipal knows a key's repeat by its secret.
func withPrincipal(all []*clusterpb.Principal, p *clusterpb.Principal) ([]*clusterpb.Principal, *errcode.Error) {
	if same := clusterpb.FindPrincipals(all, p.Kind, p.Name); p.IsKey() && len(same) > 0 {
		if !bytes.Equal(same[0].Secret, p.Secret) {
			return nil, errcode.New(errcode.KeyAlreadyExists, "the name %q is in use: revoke what has it, or choose another", p.Name)
		}
		return all, nil
	}
	i, found := slices.BinarySearchFunc(all, p, (*clusterpb.Principal).Compare)
	keys := clusterpb.CountKeys(all)
	switch {
	case found:
		return slices.Replace(all, i, i+1, p), nil
	case p.IsKey() && keys >= maxNamedKeys:
		return nil, errcode.New(errcode.InvalidInput, "there are %d already, which is the limit: revoke one", maxNamedKeys)
	case !p.IsKey() && len(all)-keys >= maxGrants:
		return nil, errcode.New(errcode.InvalidInput, "there are %d grants already, which is the limit: revoke one, or use groups", maxGrants)
	}
	return slices.Insert(all, i, p), nil
}

func withoutPrincipal(all []*clusterpb.Principal, p *clusterpb.Principal) ([]*clusterpb.Principal, *errcode.Error) {
	left := slices.DeleteFunc(all, func(stored *clusterpb.Principal) bool {
		return stored.Kind == p.Kind && stored.Name == p.Name && stored.Role == cmp.Or(p.Role, stored.Role)
	})
	if len(left) == len(all) {
		return nil, errcode.New(errcode.ResourceNotFound, "there is nothing of %q to revoke", p.Name)
	}
	return left, nil
}

func usesRecord(uses *clusterpb.KeyUses) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_KeyUses{KeyUses: uses}}
}

// noteUses takes each account at most once. It passes over the keys that have gone meanwhile.
func (e *edit) noteUses(cmd *clusterpb.NoteUses) *clusterpb.Outcome {
	for _, noted := range cmd.Accounts {
		stored := e.KeyUses(noted.Account)
		var names []string
		for i := range e.Account(noted.Account).GetKeys() {
			names = append(names, clusterpb.OwnKeyName(i))
		}
		for _, p := range e.Principals(noted.Account) {
			if p.IsKey() {
				names = append(names, p.Name)
			}
		}
		merged := &clusterpb.KeyUses{Account: noted.Account}
		for _, name := range names {
			if last := max(stored.Last(name), noted.Last(name)); last != 0 {
				merged.Uses = append(merged.Uses, &clusterpb.KeyUses_Use{Name: name, Time: last})
			}
		}
		if len(merged.Uses) > 0 && !proto.Equal(merged, stored) {
			e.put(usesRecord(merged))
		}
	}
	return &clusterpb.Outcome{}
}

// forgetUse keeps a new key from inheriting the last use of one that had its name.
func (e *edit) forgetUse(account, name string) {
	if uses := proto.CloneOf(e.KeyUses(account)); uses.Last(name) != 0 {
		uses.Uses = slices.DeleteFunc(uses.Uses, func(use *clusterpb.KeyUses_Use) bool { return use.Name == name })
		e.put(usesRecord(uses))
	}
}
