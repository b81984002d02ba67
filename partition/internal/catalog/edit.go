package catalog

import (
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
)

// edit is one command's view of the catalog, with the changes that it wants made.
type edit struct {
	*registry.Registry
	changes []*clusterpb.Change
}

func (e *edit) put(record *clusterpb.Record) {
	e.changes = append(e.changes, &clusterpb.Change{Record: record})
}

func (e *edit) remove(record *clusterpb.Record) {
	e.changes = append(e.changes, &clusterpb.Change{Record: record, Deleted: true})
}

// newIDs returns the first of so many. It may be called once for each command.
func (e *edit) newIDs(count uint64) uint64 { return e.newIDsFrom(0, count) }

func (e *edit) newIDsFrom(least, count uint64) uint64 {
	settings := proto.CloneOf(e.Settings())
	settings.NextId = max(settings.NextId, least) + count
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
	return settings.NextId - count
}
