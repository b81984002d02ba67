package catalog

import (
	"bytes"
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

func accountRecord(account *clusterpb.Account) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Account{Account: account}}
}

// createAccount knows a repeat by its keys, one of which is random.
func (e *edit) createAccount(account *clusterpb.Account) *clusterpb.Outcome {
	switch existing := e.Account(account.Name); {
	case existing == nil:
		e.put(accountRecord(account))
	case existing.Deleting:
		return errcode.New(errcode.AccountAlreadyExists, "the account %q is still being deleted", account.Name).Outcome()
	case !slices.EqualFunc(existing.Keys, account.Keys, bytes.Equal):
		return errcode.New(errcode.AccountAlreadyExists, "the account %q already exists", account.Name).Outcome()
	}
	return &clusterpb.Outcome{}
}

func (e *edit) changeAccount(name string, change func(*clusterpb.Account)) *clusterpb.Outcome {
	account := proto.CloneOf(e.LiveAccount(name))
	if account == nil {
		return errcode.NoAccount().Outcome()
	}
	change(account)
	e.put(accountRecord(account))
	return &clusterpb.Outcome{}
}

func (e *edit) setAccountKey(cmd *clusterpb.SetAccountKey) *clusterpb.Outcome {
	if account := e.LiveAccount(cmd.Account); account != nil && int(cmd.Index) >= len(account.Keys) {
		return errcode.New(errcode.InvalidInput, "the account %q has no key %d", cmd.Account, cmd.Index+1).Outcome()
	}
	return e.changeAccount(cmd.Account, func(account *clusterpb.Account) { account.Keys[cmd.Index] = cmd.Key })
}

func (e *edit) setServiceProperties(cmd *clusterpb.SetServiceProperties) *clusterpb.Outcome {
	return e.changeAccount(cmd.Account, func(account *clusterpb.Account) {
		given, kept := cmd.Properties, account.Properties
		account.Properties = &clusterpb.ServiceProperties{
			Logging:       cmp.Or(given.GetLogging(), kept.GetLogging()),
			HourMetrics:   cmp.Or(given.GetHourMetrics(), kept.GetHourMetrics()),
			MinuteMetrics: cmp.Or(given.GetMinuteMetrics(), kept.GetMinuteMetrics()),
			Cors:          cmp.Or(given.GetCors(), kept.GetCors()),
		}
	})
}

// deleteAccount keeps the name taken until the last table is gone, so that a new account never inherits one.
func (e *edit) deleteAccount(name string) *clusterpb.Outcome {
	account, tables := e.LiveAccount(name), e.Tables(name)
	switch {
	case account == nil:
	case len(tables) == 0:
		e.remove(accountRecord(&clusterpb.Account{Name: name}))
	default:
		e.put(accountRecord(&clusterpb.Account{Name: name, Deleting: true}))
		for _, table := range tables {
			e.markDeleting(table)
		}
	}
	return &clusterpb.Outcome{}
}
