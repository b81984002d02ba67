// Package registry holds the catalog's records in memory, for the catalog itself and for routers' caches.
package registry

import (
	"fmt"
	"maps"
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
	// sorted is the keys of records, or nil if they need sorting again.
	sorted []string
}

const (
	settingsName  = "settings"
	accountPrefix = "account/"
	tablePrefix   = "table/"
	rangePrefix   = "range/"
	nodePrefix    = "node/"
)

func tableName(account, table string) string {
	return tablePrefix + account + "/" + strings.ToLower(table)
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
	case *clusterpb.Record_Range:
		return rangeName(kind.Range.Id)
	case *clusterpb.Record_Node:
		return nodePrefix + kind.Node.Id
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
		if _, existed := r.records[name]; change.Deleted || !existed {
			r.sorted = nil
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
	for _, record := range r.records {
		whole.Changes = append(whole.Changes, &clusterpb.Change{Record: record})
	}
	return whole
}

func (r *Registry) get(name string) *clusterpb.Record {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.records[name]
}

// list returns what is in the records whose names have a prefix, in the order of those names.
func list[T any](r *Registry, prefix string, content func(*clusterpb.Record) T) []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sorted == nil {
		r.sorted = slices.Sorted(maps.Keys(r.records))
	}
	var found []T
	for i, _ := slices.BinarySearch(r.sorted, prefix); i < len(r.sorted) && strings.HasPrefix(r.sorted[i], prefix); i++ {
		found = append(found, content(r.records[r.sorted[i]]))
	}
	return found
}

// Settings returns the cluster's settings.
func (r *Registry) Settings() *clusterpb.Settings { return r.get(settingsName).GetSettings() }

// Account returns an account, or nil.
func (r *Registry) Account(name string) *clusterpb.Account {
	return r.get(accountPrefix + name).GetAccount()
}

// Table returns a table, even one that is being deleted, or nil. The name's case doesn't matter.
func (r *Registry) Table(account, name string) *clusterpb.Table {
	return r.get(tableName(account, name)).GetTable()
}

// Tables returns an account's tables, sorted by name without regard to case.
func (r *Registry) Tables(account string) []*clusterpb.Table {
	return list(r, tableName(account, ""), (*clusterpb.Record).GetTable)
}

// AllTables returns the tables of every account.
func (r *Registry) AllTables() []*clusterpb.Table {
	return list(r, tablePrefix, (*clusterpb.Record).GetTable)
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
