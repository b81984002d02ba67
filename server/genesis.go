package server

import (
	"fmt"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/datadir"
)

// Genesis describes a new cluster and its first account.
type Genesis struct {
	// Replicas is how many nodes hold each range.
	Replicas int
	// Ranges is how many ranges the entities start in.
	Ranges int
	// Account is "" for a cluster with none, as a standby begins.
	Account string
	// Keys is the account's two keys.
	Keys [][]byte
}

func (g Genesis) check(nodes int) error {
	switch {
	case g.Replicas < 1 || g.Replicas > nodes:
		return fmt.Errorf("%d replicas need at least as many nodes, and at least one; %d are named", g.Replicas, nodes)
	case g.Ranges < 1 || g.Ranges > keys.MaxEvenSpans:
		return fmt.Errorf("a cluster starts with 1 to %d ranges, not %d", keys.MaxEvenSpans, g.Ranges)
	default:
		return nil
	}
}

// plan gives the cluster an id, and deals the catalog and the ranges out to the nodes in turn.
func (g Genesis) plan(nodes []string, version uint32) *clusterpb.Genesis {
	genesis := &clusterpb.Genesis{Cluster: datadir.NewID()}

	nextID := uint64(g.Ranges) + 1
	for i, span := range append([]keys.Span{keys.CatalogID: {}}, keys.EvenSpans(g.Ranges)...) {
		descriptor := &clusterpb.RangeDescriptor{Id: uint64(i), Span: span.Proto(), Generation: 1}
		for replica := range g.Replicas {
			descriptor.Members = append(descriptor.Members, &clusterpb.Member{Node: nodes[(i+replica)%len(nodes)], Replica: nextID, Voter: true})
			nextID++
		}
		genesis.Records = append(genesis.Records, &clusterpb.Record{Kind: &clusterpb.Record_Range{Range: descriptor}})
	}
	genesis.Records = append(genesis.Records,
		&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{Replicas: uint32(g.Replicas), NextId: nextID, Version: version}}},
	)
	if g.Account != "" {
		genesis.Records = append(genesis.Records, &clusterpb.Record{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: g.Account, Keys: g.Keys}}})
	}
	return genesis
}
