package standby

import (
	"crypto/sha256"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/registry"
)

// schemaOf returns what a standby copies of a catalog that does not change meanwhile. It includes the deleted tables that
// are kept, since undeleting one puts nothing in the journal.
func schemaOf(catalog *registry.Registry) (*clusterpb.Schema, error) {
	schema := &clusterpb.Schema{Version: catalog.Version(), Accounts: slices.DeleteFunc(catalog.Accounts("", math.MaxInt), (*clusterpb.Account).GetDeleting)}
	if site := catalog.Site(); site.GetMode() == clusterpb.Site_MODE_DEMOTED {
		schema.Demotion = site.Term
	}
	var reserved []uint64
	for _, table := range catalog.AllTables() {
		if !table.Deleting || table.Deletion != nil {
			schema.Tables = append(schema.Tables, portable(table))
		}
		if successor := table.Handover.GetSuccessorId(); successor != 0 {
			reserved = append(reserved, successor)
		}
	}
	for _, table := range catalog.AllDeleted() {
		if !table.Deleting {
			schema.Tables = append(schema.Tables, portable(table))
		}
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(schema)
	digest := sha256.Sum256(encoded)
	schema.Digest, schema.ReservedIds, schema.NextId = digest[:], reserved, catalog.Settings().GetNextId()
	return schema, err
}

// portable returns a table without its history and the work under way on it. A deletion that has begun counts as done, and
// a rename or a truncation as not begun.
func portable(stored *clusterpb.Table) *clusterpb.Table {
	table := proto.CloneOf(stored)
	table.ForgetPast()
	table.Deleting, table.PropagatedVersion, table.SourceId = false, 0, stored.SourceId
	if table.Settings != nil {
		table.Layout.Epoch, table.Settings.MinEpoch = stored.Settings.MinEpoch, stored.Settings.MinEpoch
	}
	if table.Restoring != nil {
		table.Restoring = new(clusterpb.Restoring)
	}
	return table
}

// predates reports whether a change is to a table that was made after a schema was read.
func predates(schema *clusterpb.Schema, changes []*clusterpb.JournalChange) bool {
	return slices.ContainsFunc(changes, func(change *clusterpb.JournalChange) bool {
		id := keys.TableID(change.Key)
		return id >= schema.NextId || slices.Contains(schema.ReservedIds, id)
	})
}
