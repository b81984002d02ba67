package registry

import (
	"fmt"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
)

// ownerName starts the names of the deleted tables of a live account or, with orphanedBy, of one that is gone.
func ownerName(account string, orphanedBy uint64) string {
	return fmt.Sprintf("%s%s/%016x/", deletedPrefix, account, orphanedBy)
}

func deletedName(table *clusterpb.Table) string {
	return ownerName(table.Account, table.Deletion.GetOrphanedBy()) + DeletedOrder(table)
}

// DeletedOrder returns what an account's deleted tables are sorted by: the name, and then the time of deletion.
func DeletedOrder(table *clusterpb.Table) string {
	return fmt.Sprintf("%s%016x%016x", namePrefix(table.Name), uint64(table.Deletion.GetDeletedAt()), table.Layout.GetId())
}

func namePrefix(table string) string {
	if table == "" {
		return ""
	}
	return strings.ToLower(table) + "/"
}

// Deleted returns the record of a deleted table as it is now, even if that is being purged, or nil.
func (r *Registry) Deleted(table *clusterpb.Table) *clusterpb.Table {
	return r.get(deletedName(table)).GetDeletedTable()
}

// DeletedTables returns those of an account's deleted tables that had a name, or all of them for "". It leaves out
// those that are being purged, and those of earlier accounts.
func (r *Registry) DeletedTables(account, name string) []*clusterpb.Table {
	return r.kept(ownerName(account, 0) + namePrefix(name))
}

// LastDeleted returns the last of the deleted tables that had a name, even if it is being purged, or nil.
func (r *Registry) LastDeleted(account, name string) *clusterpb.Table {
	r.mu.RLock()
	defer r.mu.RUnlock()
	names := r.names(ownerName(account, 0) + namePrefix(name))
	if len(names) == 0 {
		return nil
	}
	return r.records[names[len(names)-1]].GetDeletedTable()
}

// Orphans is DeletedTables for an account that is gone. With 0, that is the last of the name that has any.
func (r *Registry) Orphans(account string, orphanedBy uint64) []*clusterpb.Table {
	if orphanedBy == 0 {
		all := r.kept(deletedPrefix + account + "/")
		if len(all) == 0 || all[len(all)-1].Deletion.OrphanedBy == 0 {
			return nil
		}
		orphanedBy = all[len(all)-1].Deletion.OrphanedBy
	}
	return r.kept(ownerName(account, orphanedBy))
}

func (r *Registry) kept(prefix string) []*clusterpb.Table {
	return slices.DeleteFunc(list(r, prefix, (*clusterpb.Record).GetDeletedTable), (*clusterpb.Table).GetDeleting)
}

// AllDeleted returns the deleted tables of every account, live or gone, with those that are being purged.
func (r *Registry) AllDeleted() []*clusterpb.Table {
	return list(r, deletedPrefix, (*clusterpb.Record).GetDeletedTable)
}

// CountDeleted returns the length of AllDeleted.
func (r *Registry) CountDeleted() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.names(deletedPrefix))
}
