// Package catalog is the state machine that holds accounts, tables, the directory of ranges and the audit trail.
// It uses no Raft, network or clock. An error from it means that the store has failed.
package catalog

import (
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/proto/wait"
)

// journalLength is how many recent changes are kept. A router that is further behind gets the whole catalog.
const journalLength = 1024

// Machine applies the catalog's commands, one at a time, and tells routers what has changed.
type Machine struct {
	registry registry.Registry
	changed  wait.Signal

	// mu keeps the journal ending at the registry's revision.
	mu      sync.Mutex
	journal []*clusterpb.Change
}

// Seed writes the first records of a catalog whose state record is about to be written.
func Seed(batch *pebble.Batch, state *clusterpb.RangeState, first []*clusterpb.Record) error {
	state.Revision = 1
	for _, record := range first {
		if err := records.Put(batch, keys.CatalogRecord(registry.Name(record)), record); err != nil {
			return err
		}
	}
	return nil
}

// Open returns the machine of the catalog in store.
func Open(store pebble.Reader, state *clusterpb.RangeState) (*Machine, error) {
	whole := &clusterpb.SyncResponse{Revision: state.GetRevision(), Whole: true}
	err := records.Each(store, keys.CatalogRecords(), func(_, value []byte) error {
		record := new(clusterpb.Record)
		whole.Changes = append(whole.Changes, &clusterpb.Change{Record: record})
		return proto.Unmarshal(value, record)
	})
	m := new(Machine)
	m.registry.Update(whole)
	return m, err
}

// Apply adds a command's effects to batch and to state.
func (m *Machine) Apply(batch *pebble.Batch, state *clusterpb.RangeState, cmd *clusterpb.Command) (*clusterpb.Outcome, error) {
	if m.registry.Site().ReadOnly() && !suitsReadOnly(cmd) {
		return errcode.ReadOnly().Outcome(), nil
	}
	e := &edit{Registry: &m.registry}
	var outcome *clusterpb.Outcome
	switch kind := cmd.Kind.(type) {
	case *clusterpb.Command_CreateTable:
		outcome = e.createTable(kind.CreateTable)
	case *clusterpb.Command_StartTableDeletion:
		outcome = e.startTableDeletion(kind.StartTableDeletion, nil)
	case *clusterpb.Command_FinishTableDeletion:
		outcome = e.finishTableDeletion(kind.FinishTableDeletion)
	case *clusterpb.Command_SetAccessPolicies:
		outcome = e.setAccessPolicies(kind.SetAccessPolicies)
	case *clusterpb.Command_ChangeAccessPolicy:
		outcome = e.changeAccessPolicy(kind.ChangeAccessPolicy)
	case *clusterpb.Command_SetServiceProperties:
		outcome = e.setServiceProperties(kind.SetServiceProperties)
	case *clusterpb.Command_AllocateId:
		outcome = &clusterpb.Outcome{Number: e.newIDsFrom(kind.AllocateId.GetLeast(), max(1, kind.AllocateId.GetCount()))}
	case *clusterpb.Command_UpdateRanges:
		outcome = e.updateRanges(kind.UpdateRanges)
	case *clusterpb.Command_ObserveNode:
		outcome = e.observeNode(kind.ObserveNode)
	case *clusterpb.Command_ForgetNode:
		outcome = e.forgetNode(kind.ForgetNode)
	case *clusterpb.Command_DrainNode:
		outcome = e.drainNode(kind.DrainNode)
	case *clusterpb.Command_SetReplicas:
		outcome = e.setReplicas(kind.SetReplicas)
	case *clusterpb.Command_SetLastBackup:
		outcome = e.setLastBackup(kind.SetLastBackup)
	case *clusterpb.Command_RaiseVersion:
		outcome = e.raiseVersion(kind.RaiseVersion)
	case *clusterpb.Command_CreateAccount:
		outcome = e.createAccount(kind.CreateAccount)
	case *clusterpb.Command_SetAccountKey:
		outcome = e.setAccountKey(kind.SetAccountKey)
	case *clusterpb.Command_SetRateLimit:
		outcome = e.changeAccount(kind.SetRateLimit.Account, func(a *clusterpb.Account) { a.RateLimit = kind.SetRateLimit.RateLimit })
	case *clusterpb.Command_DeleteAccount:
		outcome = e.deleteAccount(kind.DeleteAccount, nil)
	case *clusterpb.Command_RestoreAccount:
		outcome = e.restoreAccount(kind.RestoreAccount)
	case *clusterpb.Command_StartRestore:
		outcome = e.startRestore(kind.StartRestore)
	case *clusterpb.Command_AdvanceRestore:
		outcome = e.advanceRestore(kind.AdvanceRestore)
	case *clusterpb.Command_AlterTable:
		outcome = e.alterTable(kind.AlterTable)
	case *clusterpb.Command_FinishTableChange:
		outcome = e.finishTableChange(kind.FinishTableChange)
	case *clusterpb.Command_SaveConsumer:
		outcome = e.saveConsumer(kind.SaveConsumer)
	case *clusterpb.Command_SoftDeleteTable:
		outcome = e.startTableDeletion(kind.SoftDeleteTable.Table, kind.SoftDeleteTable)
	case *clusterpb.Command_SoftDeleteAccount:
		outcome = e.deleteAccount(kind.SoftDeleteAccount.Table.Account, kind.SoftDeleteAccount)
	case *clusterpb.Command_StartTruncation:
		outcome = e.startTruncation(kind.StartTruncation)
	case *clusterpb.Command_StartRename:
		outcome = e.startRename(kind.StartRename)
	case *clusterpb.Command_FinishHandover:
		outcome = e.finishHandover(kind.FinishHandover)
	case *clusterpb.Command_UndeleteTable:
		outcome = e.undeleteTable(kind.UndeleteTable)
	case *clusterpb.Command_UndeleteAccount:
		outcome = e.undeleteAccount(kind.UndeleteAccount)
	case *clusterpb.Command_StartPurge:
		outcome = e.startPurge(kind.StartPurge.Tables)
	case *clusterpb.Command_FinishPurge:
		outcome = e.finishPurge(kind.FinishPurge)
	case *clusterpb.Command_SetProtection:
		outcome = e.setProtection(kind.SetProtection)
	case *clusterpb.Command_Swap:
		outcome = e.swap(kind.Swap)
	case *clusterpb.Command_SetPrincipal:
		outcome = e.setPrincipal(kind.SetPrincipal)
	case *clusterpb.Command_NoteUses:
		outcome = e.noteUses(kind.NoteUses)
	case *clusterpb.Command_SetAuditRetention:
		outcome = e.setAuditRetention(kind.SetAuditRetention)
	case *clusterpb.Command_AddAudit:
		return &clusterpb.Outcome{}, addAudit(batch, kind.AddAudit.Records)
	case *clusterpb.Command_SweepAudit:
		return &clusterpb.Outcome{}, records.Clear(batch, keys.AuditRecords(0, kind.SweepAudit))
	default:
		return nil, fmt.Errorf("unknown command %T, perhaps from a newer version", kind)
	}
	if err := e.auditChange(batch, cmd, outcome); err != nil {
		return nil, err
	}
	e.countSchemaEdit(cmd)
	return outcome, m.commit(batch, state, e.changes)
}

func (m *Machine) commit(batch *pebble.Batch, state *clusterpb.RangeState, changes []*clusterpb.Change) error {
	for _, change := range changes {
		var err error
		if key := keys.CatalogRecord(registry.Name(change.Record)); change.Deleted {
			err = batch.Delete(key, nil)
		} else {
			err = records.Put(batch, key, change.Record)
		}
		if err != nil {
			return err
		}
	}
	state.Revision += uint64(len(changes))

	m.mu.Lock()
	defer m.mu.Unlock()
	m.registry.Update(&clusterpb.SyncResponse{Revision: state.Revision, Changes: changes})
	m.journal = append(m.journal, changes...)
	m.journal = m.journal[max(0, len(m.journal)-journalLength):]
	m.changed.Raise()
	return nil
}

// Since returns the update for a copy of the catalog that is at the given revision.
func (m *Machine) Since(revision uint64) *clusterpb.SyncResponse {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.registry.Revision()
	if revision == 0 || revision > current || current-revision > uint64(len(m.journal)) {
		return m.registry.Whole()
	}
	missed := m.journal[len(m.journal)-int(current-revision):]
	return &clusterpb.SyncResponse{Revision: current, Changes: slices.Clone(missed)}
}

// Revision returns the catalog's revision, and a channel that is closed when that next changes.
func (m *Machine) Revision() (uint64, <-chan struct{}) {
	changed := m.changed.Next()
	return m.registry.Revision(), changed
}
