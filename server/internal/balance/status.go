package balance

import (
	"cmp"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/proto/registry"
)

// A range whose clock is this far ahead has had a write under a wrong clock, or one restored from the future.
const farAhead = time.Minute

// Status describes the survey for an operator.
func (s *Survey) Status(catalog *registry.Registry) *clusterpb.StatusResponse {
	status := &clusterpb.StatusResponse{Replicas: uint32(s.replicas), Version: catalog.Version(), LastBackup: catalog.Settings().GetLastBackup()}
	nodes := make(map[string]*clusterpb.NodeStatus)
	for _, n := range s.nodes {
		nodes[n.Id] = &clusterpb.NodeStatus{
			Node: n.Node, Up: n.up(), RouterOnly: n.report.GetRouterOnly(), Stopping: n.report.GetStopping(),
			DiskLow: n.report.GetDiskLow(), ClockWrong: n.clockWrong, Encryption: n.report.GetEncryption(),
			DiskBytes: n.report.GetDiskBytes(), DiskFreeBytes: n.report.GetDiskFreeBytes(), SetAsideBytes: n.report.GetSetAsideBytes(),
		}
		status.Nodes = append(status.Nodes, nodes[n.Id])
	}

	ranges, tables := make(map[uint64]*shard), tablesByID(catalog)
	for _, r := range s.ranges {
		ranges[r.Id] = r
		described := &clusterpb.RangeStatus{
			Range: r.RangeDescriptor, Size: r.state.GetSize(), Load: r.report.GetLoad(), Wanted: uint32(s.wanted(r)),
			HotPartition:   namePartition(tables, r.report.GetHotPartition()),
			LargePartition: namePartition(tables, r.report.GetLargePartition()),
			Differing:      r.disputed(), ClockAhead: int64(r.clockAhead()), LoadUnknown: r.report == nil || r.report.Load == nil,
		}
		for _, busy := range r.report.GetBusiest() {
			if named := namePartition(tables, busy.Key); named != nil {
				described.Busiest = append(described.Busiest, &clusterpb.BusyPartition{Partition: named, Load: busy.Load})
			}
		}
		if r.leader != nil {
			described.Leader = r.leader.Id
			nodes[r.leader.Id].Leaders++
			nodes[r.leader.Id].Load += described.Load
		}
		for _, member := range r.Members {
			nodes[member.Node].Replicas++
			nodes[member.Node].Size += described.Size
			if member.Voter && s.healthy(r, member) {
				described.Healthy = append(described.Healthy, member.Node)
			}
		}
		status.Ranges = append(status.Ranges, described)
	}

	for _, n := range s.nodes {
		for _, replica := range n.report.GetReplicas() {
			if r := ranges[replica.RangeId]; s.merged[replica.RangeId] || r != nil && clusterpb.FindReplica(r.Members, replica.Replica) == nil {
				nodes[n.Id].Leftovers++
			}
		}
	}
	return status
}

// clockAhead returns how far the range's Timestamps are ahead of its leader's time, or 0 if that is within what clocks may differ by.
func (r *shard) clockAhead() time.Duration {
	if r.leader == nil {
		return 0
	}
	now := cmp.Or(r.leader.report.BelievedTime, r.leader.report.Time)
	if ahead := entity.Ticks(r.state.GetClock()).Time().Sub(entity.Ticks(now).Time()); ahead > farAhead {
		return ahead
	}
	return 0
}

func tablesByID(catalog *registry.Registry) map[uint64]*clusterpb.Table {
	tables := make(map[uint64]*clusterpb.Table)
	for _, table := range catalog.AllTables() {
		tables[table.Layout.Id] = table
	}
	return tables
}

// namePartition returns nil for no key, and for one whose table is gone.
func namePartition(tables map[uint64]*clusterpb.Table, key []byte) *clusterpb.Partition {
	if key == nil {
		return nil
	}
	tableID, partitionKey, err := keys.NamePartition(key)
	if table := tables[tableID]; err == nil && table != nil {
		return &clusterpb.Partition{Account: table.Account, Table: table.Name, PartitionKey: partitionKey}
	}
	return nil
}

// KnowsEveryRange reports whether a status has the catalog, and leaves out no key.
func KnowsEveryRange(resp *clusterpb.StatusResponse) bool {
	next, hasCatalog := keys.AllEntities().Start, false
	for _, r := range resp.Ranges {
		hasCatalog = hasCatalog || r.Range.Id == keys.CatalogID
		if span := keys.SpanOf(r.Range.Span); span.Contains(next) {
			next = span.End
		}
	}
	return hasCatalog && !keys.AllEntities().Contains(next)
}
