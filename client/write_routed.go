package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"trestle/proto/tablepb"
	"trestle/proto/wait"
)

// maxRoutingBytes is the most that routing adds to a request.
const maxRoutingBytes = 256

// send gives a write an id if its route is known. It can then go to another node if the leader fails to answer.
func (t *Table) send(ctx context.Context, request *tablepb.WriteRequest, reply *writeReply) error {
	if slices.ContainsFunc(request.Operations, needsID) {
		return t.sendWithID(ctx, request, reply)
	}
	c := t.client
	if len(request.Operations) == 0 || len(request.Operations) > 1 && request.SizeVT() > tablepb.MaxWriteBytes-maxRoutingBytes {
		return c.write(ctx, tablepb.TableService_Write_FullMethodName, request, reply)
	}
	partitionKey := request.Operations[0].Entity.PartitionKey
	var known *route
	if known, request.Routing = t.routeOf(partitionKey); known != nil {
		if err := t.sendBy(ctx, known, request, reply); err != nil || !reply.misrouted {
			return err
		}
		request.Routing = new(tablepb.Routing)
	}
	err := c.write(ctx, tablepb.TableService_Write_FullMethodName, request, reply)
	if err == nil {
		c.routes.learn(t.name, partitionKey, reply.route)
	}
	return err
}

// needsID is true of an add, which the caller can't safely repeat. It is also true of what a node of release 0.1.0
// would ignore or not know, since a cluster that gives routes has none of those.
func needsID(o *tablepb.Operation) bool {
	return o.Kind == tablepb.Operation_KIND_UPDATE || o.Kind == tablepb.Operation_KIND_CHECK || o.Condition != "" || returnsEntity(o)
}

func returnsEntity(o *tablepb.Operation) bool {
	return o.Returns != tablepb.Operation_RETURNS_UNSPECIFIED
}

// sendWithID asks for the partition's route if it has to.
func (t *Table) sendWithID(ctx context.Context, request *tablepb.WriteRequest, reply *writeReply) error {
	c, partitionKey := t.client, request.Operations[0].Entity.PartitionKey
	giveUp := time.Now().Add(c.retryTime)
	backoff := wait.Backoff{First: 5 * time.Millisecond, Longest: time.Second, Jitter: 0.5}
	for located := 0; ; {
		known := c.routes.find(t.name, partitionKey)
		if known == nil {
			var found tablepb.LocateResponse
			if err := c.read(ctx, tablepb.TableService_Locate_FullMethodName, &tablepb.LocateRequest{Table: t.name, PartitionKey: partitionKey}, &found); err != nil {
				return explainOldNode(err)
			}
			known = c.routes.learn(t.name, partitionKey, found.Route)
			located++
		}
		if known != nil {
			if err := t.sendBy(ctx, known, request, reply); err != nil || !reply.misrouted {
				return err
			}
		}
		if located > 1 && (time.Now().After(giveUp) || !backoff.Pause(ctx)) {
			return fmt.Errorf("%w: the partition keeps moving between ranges", ErrUnavailable)
		}
	}
}

// sendBy sends a write under a new id. If that sets reply.misrouted, nothing was written and the route is forgotten.
func (t *Table) sendBy(ctx context.Context, known *route, request *tablepb.WriteRequest, reply *writeReply) error {
	c, partitionKey := t.client, request.Operations[0].Entity.PartitionKey
	request.Routing = known.routing()
	request.Routing.Index, request.Routing.WriteId = known.index.Load(), make([]byte, tablepb.WriteIDBytes)
	rand.Read(request.Routing.WriteId)
	leader := c.nodes.leader(known)
	err := c.invoke(ctx, &call{
		method: tablepb.TableService_Write_FullMethodName, request: request, reply: reply, writes: true,
		first: leader, leads: leader != nil, largeReply: slices.ContainsFunc(request.Operations, returnsEntity),
		beforeRepeat: func(doubted bool) { request.Routing.InDoubt = doubted },
	})
	switch {
	case err != nil:
	case reply.misrouted:
		c.routes.forget(t.name, partitionKey, known)
	default:
		known.index.Store(reply.index)
		c.routes.learn(t.name, partitionKey, reply.route)
	}
	return err
}
