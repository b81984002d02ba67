package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"trestle/proto/tablepb"
)

// MaxTransactionOperations is the most operations that a transaction may hold, and the most entities that it may read.
const MaxTransactionOperations = tablepb.MaxTransactionItems

// repeatWithin is half the time for which the servers keep a token, which leaves the last try time to arrive.
const repeatWithin = 5 * time.Minute

// TableKey names an entity of any table.
type TableKey struct{ Table, PartitionKey, RowKey string }

func (k TableKey) String() string {
	return fmt.Sprintf("%s of %.80q", nameEntity(k.PartitionKey, k.RowKey), k.Table)
}

func (k TableKey) check() *Error {
	if k.Table == "" {
		return invalid("InvalidInput", "The table's name is empty. In the Go SDK, an operation takes it from In.")
	}
	return cmp.Or(checkText("table name", k.Table), checkText("key", k.PartitionKey, k.RowKey))
}

// Transact applies operations on different entities of any partitions and tables: all of them at one moment, or none.
// Each names its table with [Operation.In]. When one is at fault, [Error.Operation] and [Error.Key] say which.
// However often the SDK has to send a transaction, it happens at most once.
func (c *Client) Transact(ctx context.Context, operations ...Operation) (Result, error) {
	return c.transact(ctx, &tablepb.TransactRequest{Token: rand.Text(), FirstTry: true}, operations)
}

// TransactWithToken is [Client.Transact] for a caller that may itself repeat the transaction, as after [ErrOutcomeUnknown]
// or a crash. For 10 minutes the same token and operations get the first outcome again, even if that was a failed condition.
// A token has up to 128 bytes. With other operations on the same entities, it fails with [ErrTokenReused].
func (c *Client) TransactWithToken(ctx context.Context, token string, operations ...Operation) (Result, error) {
	if token == "" {
		return Result{}, invalid("InvalidInput", "The token is empty.")
	}
	if err := checkText("token", token); err != nil {
		return Result{}, err
	}
	return c.transact(ctx, &tablepb.TransactRequest{Token: token}, operations)
}

// transact takes a request without a token for one that only checks, and so can be repeated as a read is.
func (c *Client) transact(ctx context.Context, request *tablepb.TransactRequest, operations []Operation) (Result, error) {
	var reply writeReply
	attempt := &call{
		method: tablepb.TableService_Transact_FullMethodName, request: request, reply: &reply, writes: request.Token != "",
		beforeRepeat: func(bool) { request.FirstTry = false },
		// The monotonic clock stands still while a machine sleeps.
		forgotten: time.Now().Round(0).Add(repeatWithin),
	}
	keys := make([]TableKey, len(operations))
	request.Items = make([]*tablepb.TransactRequest_Item, len(operations))
	for i, operation := range operations {
		keys[i] = operation.Key()
		encoded, err := operation.encode()
		if err = cmp.Or(err, keys[i].check()); err != nil {
			return Result{}, err.at(i, keys[i])
		}
		request.Items[i] = &tablepb.TransactRequest_Item{Table: operation.table, Operation: encoded}
		attempt.largeReply = attempt.largeReply || returnsEntity(encoded)
	}
	var known *route
	if request.SizeVT() <= tablepb.MaxWriteBytes-maxRoutingBytes {
		known, request.Routing = c.routeOfTransaction(keys)
	}
	if err := c.invokeTransaction(ctx, attempt, known, keys); err != nil {
		return Result{}, err
	}
	if reply.routedItem < uint64(len(keys)) {
		c.routes.learn(keys[reply.routedItem].Table, keys[reply.routedItem].PartitionKey, reply.route)
	}
	return reply.result(reply.entities)
}

// ReadTransaction returns entities of any partitions and tables as they all were at one moment during the call.
// They are in the order of the keys, with nil for one that is missing, and may take 4 MiB in all.
func (c *Client) ReadTransaction(ctx context.Context, keys ...TableKey) ([]*Entity, error) {
	request := &tablepb.ReadTransactionRequest{Keys: make([]*tablepb.ReadTransactionRequest_Key, len(keys))}
	for i, key := range keys {
		if err := key.check(); err != nil {
			return nil, err.at(i, key)
		}
		request.Keys[i] = &tablepb.ReadTransactionRequest_Key{Table: key.Table, PartitionKey: key.PartitionKey, RowKey: key.RowKey}
	}
	var reply writeReply
	known, _ := c.routeOfTransaction(keys)
	err := c.invokeTransaction(ctx, &call{method: tablepb.TableService_ReadTransaction_FullMethodName, request: request, reply: &reply}, known, keys)
	if err := cmp.Or(err, reply.unreadable); err != nil {
		return nil, err
	}
	if len(reply.entities) != len(keys) {
		return nil, fmt.Errorf("trestle: the server answered %d keys with %d results", len(keys), len(reply.entities))
	}
	return reply.entities, nil
}

// invokeTransaction tries the leader of a route first, if there is one.
func (c *Client) invokeTransaction(ctx context.Context, call *call, known *route, keys []TableKey) error {
	if call.first = c.nodes.leader(known); call.first != nil {
		call.leads, call.locks = true, true
	} else {
		call.first = c.nodes.any()
	}
	err := c.invoke(ctx, call)
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Operation >= 0 && refusal.Operation < len(keys) {
		refusal.Key = new(keys[refusal.Operation])
	}
	return explainOldNode(err)
}
