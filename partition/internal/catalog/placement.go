package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

func nodeRecord(node *clusterpb.Node) *clusterpb.Record {
	return &clusterpb.Record{Kind: &clusterpb.Record_Node{Node: node}}
}

func (e *edit) updateRanges(cmd *clusterpb.UpdateRanges) *clusterpb.Outcome {
	for _, descriptor := range cmd.Ranges {
		if descriptor.Generation > e.Range(descriptor.Id).GetGeneration() {
			e.put(&clusterpb.Record{Kind: &clusterpb.Record_Range{Range: descriptor}})
		}
	}
	for _, id := range cmd.Merged {
		if descriptor := e.Range(id); descriptor != nil {
			e.remove(&clusterpb.Record{Kind: &clusterpb.Record_Range{Range: descriptor}})
		}
	}
	return &clusterpb.Outcome{}
}

func (e *edit) observeNode(observed *clusterpb.Node) *clusterpb.Outcome {
	observed.Draining = e.Node(observed.Id).GetDraining()
	e.put(nodeRecord(observed))
	return &clusterpb.Outcome{}
}

func (e *edit) forgetNode(id string) *clusterpb.Outcome {
	if node := e.Node(id); node.GetDead() {
		e.remove(nodeRecord(node))
	}
	return &clusterpb.Outcome{}
}

// staying counts the nodes that could keep replicas if the given one did not.
func (e *edit) staying(except string) (count uint32) {
	for _, node := range e.Nodes() {
		if node.Id != except && !node.Dead && !node.Draining {
			count++
		}
	}
	return count
}

func (e *edit) drainNode(cmd *clusterpb.DrainNode) *clusterpb.Outcome {
	node := proto.CloneOf(e.Node(cmd.Node))
	if node == nil {
		return errcode.New(errcode.ResourceNotFound, "node %s is not one of the cluster's storage nodes", cmd.Node).Outcome()
	}
	if left, needed := e.staying(node.Id), e.Settings().Replicas; cmd.Draining && left < needed {
		return errcode.New(errcode.InvalidInput,
			"draining node %s would leave %d nodes for %d replicas: add a node first, or lower the number of replicas", node.Id, left, needed).Outcome()
	}
	node.Draining = cmd.Draining
	e.put(nodeRecord(node))
	return &clusterpb.Outcome{}
}

func (e *edit) setReplicas(replicas uint32) *clusterpb.Outcome {
	settings := proto.CloneOf(e.Settings())
	if nodes := e.staying(""); replicas < 1 || replicas > max(nodes, settings.Replicas) {
		return errcode.New(errcode.InvalidInput,
			"the number of replicas must be from 1 to the number of storage nodes, which is %d, not %d", nodes, replicas).Outcome()
	}
	settings.Replicas = replicas
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
	return &clusterpb.Outcome{}
}

func (e *edit) setLastBackup(moment int64) *clusterpb.Outcome {
	settings := proto.CloneOf(e.Settings())
	settings.LastBackup = moment
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
	return &clusterpb.Outcome{}
}

func (e *edit) raiseVersion(version uint32) *clusterpb.Outcome {
	for _, node := range e.Nodes() {
		isMember := func(r *clusterpb.RangeDescriptor) bool { return r.MemberOn(node.Id) != nil }
		if node.Version < version && (!node.Dead || slices.ContainsFunc(e.Ranges(), isMember)) {
			return errcode.New(errcode.InvalidInput,
				"node %s knows only cluster version %d, not %d: give it the new release first", node.Label(), node.Version, version).Outcome()
		}
	}
	if settings := proto.CloneOf(e.Settings()); version > settings.Version {
		settings.Version = version
		e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
	}
	return &clusterpb.Outcome{}
}
