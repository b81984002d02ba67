// Package registry holds the catalog's records in memory, for the catalog itself and for routers' caches.
package registry

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"trestle/proto/clusterpb"
)

// Registry is the catalog at one revision. It is safe for concurrent use.
// Records are shared, so none may be changed once it is put in or taken out.
type Registry struct {
	mu       sync.RWMutex
	revision uint64
	records  map[string]*clusterpb.Record
	// sorted is the keys of records.
	sorted []string
}

const (
	settingsName   = "settings"
	accountPrefix  = "account/"
	tablePrefix    = "table/"
	rangePrefix    = "range/"
	nodePrefix     = "node/"
	deletedPrefix  = "deleted/"
	claimPrefix    = "claim/"
	siteName       = "site"
	linkPrefix     = "link/"
	incomingPrefix = "incoming/"
	operatorsName  = "operators"
	usesPrefix     = "uses/"
)

func tableName(account, table string) string {
	return tablePrefix + account + "/" + strings.ToLower(table)
}

func claimName(account, table string) string {
	return claimPrefix + account + "/" + strings.ToLower(table)
}

func rangeName(id uint64) string { return fmt.Sprintf("%s%016x", rangePrefix, id) }

// Name returns the name under which a record is stored. It is part of the disk format.
func Name(record *clusterpb.Record) string {
	switch kind := record.Kind.(type) {
	case *clusterpb.Record_Settings:
		return settingsName
	case *clusterpb.Record_Account:
		return accountPrefix + kind.Account.Name
	case *clusterpb.Record_Table:
		return tableName(kind.Table.Account, kind.Table.Name)
	case *clusterpb.Record_DeletedTable:
		return deletedName(kind.DeletedTable)
	case *clusterpb.Record_Claim:
		return claimName(kind.Claim.Account, kind.Claim.Name)
	case *clusterpb.Record_Range:
		return rangeName(kind.Range.Id)
	case *clusterpb.Record_Node:
		return nodePrefix + kind.Node.Id
	case *clusterpb.Record_Site:
		return siteName
	case *clusterpb.Record_Link:
		return linkPrefix + kind.Link.Id
	case *clusterpb.Record_IncomingTable:
		return fmt.Sprintf("%s%016x", incomingPrefix, kind.IncomingTable.Layout.GetId())
	case *clusterpb.Record_Operators:
		return operatorsName
	case *clusterpb.Record_KeyUses:
		return usesPrefix + kind.KeyUses.Account
	default:
		return "" // From a newer version. Nothing here asks for it.
	}
}

// Update brings the registry to the update's revision, unless it is already there or beyond.
// The changes may start before the registry's revision, but not after it.
func (r *Registry) Update(update *clusterpb.SyncResponse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if update.Revision <= r.revision {
		return
	}
	r.revision = update.Revision
	if update.Whole {
		r.records, r.sorted = make(map[string]*clusterpb.Record, len(update.Changes)), nil
	}
	for _, change := range update.Changes {
		name := Name(change.Record)
		i, existed := slices.BinarySearch(r.sorted, name)
		switch {
		case change.Deleted && existed:
			r.sorted = slices.Delete(r.sorted, i, i+1)
		case !change.Deleted && !existed:
			r.sorted = slices.Insert(r.sorted, i, name)
		}
		if change.Deleted {
			delete(r.records, name)
		} else {
			r.records[name] = change.Record
		}
	}
}

// Revision is 0 until the first Update, which must be a whole one.
func (r *Registry) Revision() uint64 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.revision
}

// Whole returns the update that makes any other registry equal to this one.
func (r *Registry) Whole() *clusterpb.SyncResponse {
	r.mu.RLock()
	defer r.mu.RUnlock()
	whole := &clusterpb.SyncResponse{Revision: r.revision, Whole: true}
	// In this order, Update has only to append.
	for _, name := range r.sorted {
		whole.Changes = append(whole.Changes, &clusterpb.Change{Record: r.records[name]})
	}
	return whole
}

func (r *Registry) get(name string) *clusterpb.Record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.records[name]
}

// names returns the names that have a prefix. It needs r.mu.
func (r *Registry) names(prefix string) []string {
	first, _ := slices.BinarySearch(r.sorted, prefix)
	end, _ := slices.BinarySearch(r.sorted, prefix+"\xff")
	return r.sorted[first:end]
}

// list returns what is in the records whose names have a prefix, in the order of those names.
func list[T any](r *Registry, prefix string, content func(*clusterpb.Record) T) []T {
	return page(r, prefix, "", math.MaxInt, content)
}

// page is list for so many records, from the name prefix+from on.
func page[T any](r *Registry, prefix, from string, most int, content func(*clusterpb.Record) T) (found []T) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	names := r.names(prefix)
	first, _ := slices.BinarySearch(names, prefix+from)
	for _, name := range names[first:][:min(most, len(names)-first)] {
		found = append(found, content(r.records[name]))
	}
	return found
}

// Settings returns the cluster's settings.
func (r *Registry) Settings() *clusterpb.Settings { return r.get(settingsName).GetSettings() }

// Version returns the cluster's version.
func (r *Registry) Version() uint32 { return max(r.Settings().GetVersion(), clusterpb.ThirdVersion) }

// Account returns an account, even one that is being deleted, or nil.
func (r *Registry) Account(name string) *clusterpb.Account {
	return r.get(accountPrefix + name).GetAccount()
}

// LiveAccount is Account, but nil for one that is being deleted.
func (r *Registry) LiveAccount(name string) *clusterpb.Account {
	if account := r.Account(name); !account.GetDeleting() {
		return account
	}
	return nil
}

// Accounts returns so many accounts in order, from a name on.
func (r *Registry) Accounts(from string, most int) []*clusterpb.Account {
	return page(r, accountPrefix, from, most, (*clusterpb.Record).GetAccount)
}

// Table returns a table, even one that is being deleted, or nil. The name's case doesn't matter.
func (r *Registry) Table(account, name string) *clusterpb.Table {
	return r.get(tableName(account, name)).GetTable()
}

// Tables returns an account's tables, sorted by name without regard to case.
func (r *Registry) Tables(account string) []*clusterpb.Table {
	return list(r, tableName(account, ""), (*clusterpb.Record).GetTable)
}

// TablesFrom returns so many of Tables, from a name in lower case on.
func (r *Registry) TablesFrom(account, from string, most int) []*clusterpb.Table {
	return page(r, tableName(account, ""), from, most, (*clusterpb.Record).GetTable)
}

// CountTables returns the length of Tables.
func (r *Registry) CountTables(account string) int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.names(tableName(account, "")))
}

// AllTables returns the tables of every account.
func (r *Registry) AllTables() []*clusterpb.Table {
	return list(r, tablePrefix, (*clusterpb.Record).GetTable)
}

// Claimant returns the table that is being renamed to a name, or nil.
func (r *Registry) Claimant(account, name string) *clusterpb.Table {
	if claim := r.get(claimName(account, name)).GetClaim(); claim != nil {
		return r.Table(account, claim.Claimant)
	}
	return nil
}

// Range returns the directory's descriptor of a range, or nil.
func (r *Registry) Range(id uint64) *clusterpb.RangeDescriptor {
	return r.get(rangeName(id)).GetRange()
}

// Ranges returns the directory, sorted by id.
func (r *Registry) Ranges() []*clusterpb.RangeDescriptor {
	return list(r, rangePrefix, (*clusterpb.Record).GetRange)
}

// Node returns a node, or nil.
func (r *Registry) Node(id string) *clusterpb.Node { return r.get(nodePrefix + id).GetNode() }

// Nodes returns the nodes, sorted by id.
func (r *Registry) Nodes() []*clusterpb.Node { return list(r, nodePrefix, (*clusterpb.Record).GetNode) }
