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
	name := clusterpb.OwnKeyName(int(cmd.Index))
	// A replica of the release before would not refuse it.
	if err := e.refuseTwin(cmd.Account, name, cmd.Key); err != nil && e.Version() >= clusterpb.FourthVersion {
		return err.Outcome()
	}
	e.forgetUse(cmd.Account, name)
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
// With soft, its tables are kept, as orphans that only undeleteAccount can reach.
func (e *edit) deleteAccount(name string, soft *clusterpb.SoftDelete) *clusterpb.Outcome {
	if e.LiveAccount(name) == nil {
		return &clusterpb.Outcome{}
	}
	tables := e.Tables(name)
	for _, table := range tables {
		if refusal := refuseDeletion(table); refusal != nil {
			return refusal
		}
	}
	if uses := e.KeyUses(name); uses != nil {
		e.remove(usesRecord(uses))
	}
	var orphanedBy uint64
	if soft == nil {
		e.startPurge(e.DeletedTables(name, ""))
	} else {
		orphanedBy = e.newIDs(1)
		for _, table := range e.DeletedTables(name, "") {
			e.setOrphanedBy(table, orphanedBy)
		}
	}
	if len(tables) == 0 {
		e.remove(accountRecord(&clusterpb.Account{Name: name}))
		return &clusterpb.Outcome{}
	}
	e.put(accountRecord(&clusterpb.Account{Name: name, Deleting: true}))
	for _, table := range tables {
		marked := e.markedDeleting(table, soft, clusterpb.Deletion_CAUSE_ACCOUNT_DELETE)
		if marked.Deletion != nil {
			marked.Deletion.OrphanedBy = orphanedBy
		}
		e.put(tableRecord(marked))
	}
	return &clusterpb.Outcome{}
}

// undeleteAccount knows a repeat by its keys.
func (e *edit) undeleteAccount(cmd *clusterpb.UndeleteAccount) *clusterpb.Outcome {
	name := cmd.Account.Name
	existing, orphans := e.Account(name), e.Orphans(name, cmd.OrphanedBy)
	switch {
	case existing.GetDeleting() || existing != nil && len(cmd.Account.Keys) > 0 && slices.EqualFunc(existing.Keys, cmd.Account.Keys, bytes.Equal):
		return e.createAccount(cmd.Account)
	case len(orphans) == 0:
		return errcode.New(errcode.ResourceNotFound, "no table of the deleted account %q is kept any longer", name).Outcome()
	case (existing == nil) != (len(cmd.Account.Keys) > 0):
		return errcode.New(errcode.InvalidInput, "an account %q has been made or deleted meanwhile, so nothing was done", name).Outcome()
	case existing == nil:
		e.put(accountRecord(cmd.Account))
	}
	for _, table := range orphans {
		if existing == nil && table.Deletion.Cause == clusterpb.Deletion_CAUSE_ACCOUNT_DELETE {
			e.revive(table, table.Name)
		} else {
			e.setOrphanedBy(table, 0)
		}
	}
	return &clusterpb.Outcome{}
}
