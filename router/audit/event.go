// Package audit makes the records of the audit trail: who asked for what, from where, and with what result.
// No record holds a key, a signature, a token, or anything of an entity.
package audit

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// Actor is who has made a request.
type Actor struct {
	// Credential is empty for someone who has not proved who they are.
	Credential string
	Address    netip.Addr
	// Request is the id that the client is told, if there is one.
	Request string
}

type actorKey struct{}

// itself is the actor of the work that no request has asked for.
var itself = Actor{Credential: "cluster"}

// WithActor returns the context of an actor's request.
func WithActor(ctx context.Context, actor *Actor) context.Context {
	return context.WithValue(ctx, actorKey{}, actor)
}

// ActorOf returns who has asked for a context's work, and whether anyone has.
func ActorOf(ctx context.Context) (actor *Actor, asked bool) {
	if actor, asked = ctx.Value(actorKey{}).(*Actor); !asked {
		actor = &itself
	}
	return actor, asked
}

// Authenticate is the action of a request whose credential was refused.
const Authenticate = "authenticate"

// Event is what was asked for. Its fields are those of a clusterpb.AuditRecord.
type Event struct {
	Action, Account, Table, NewTable, Detail string
}

// Record returns a new record of an actor's event.
func (e Event) Record(at entity.Ticks, actor *Actor, result string) *clusterpb.AuditRecord {
	record := &clusterpb.AuditRecord{
		Time: int64(at), Id: rand.Uint64(), Credential: actor.Credential, Request: actor.Request,
		Action: e.Action, Account: e.Account, Table: e.Table, NewTable: e.NewTable, Detail: e.Detail, Result: result, Count: 1,
	}
	// The catalog would refuse invalid text, and with it all the records that are sent beside this one.
	for _, text := range []*string{&record.Credential, &record.Account, &record.Table, &record.NewTable, &record.Detail} {
		*text = strings.ToValidUTF8(*text, "?")
	}
	if actor.Address.IsValid() {
		record.Address = actor.Address.Unmap().WithZone("").String()
	}
	return record
}

// Result returns what a record says of a request that ended with err.
func Result(err error) string {
	switch {
	case err == nil:
		return clusterpb.ResultOK
	case errcode.Is(err, errcode.OperationTimedOut):
		return clusterpb.ResultUnknown
	default:
		return string(errcode.From(err).Code)
	}
}
