package router

import (
	"context"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// Written is what a write gave to its entities, and those that it was asked to return.
type Written struct {
	Timestamp entity.Ticks
	Entities  []entity.Entity
}

// Write applies operations on one partition, all or none, and returns the Timestamp that they were given.
func (r *Router) Write(ctx context.Context, account, table string, ops []entity.Op) (entity.Ticks, error) {
	written, err := r.WriteVia(ctx, account, table, ops, nil)
	return written.Timestamp, err
}

// WriteVia is Write for a client that follows routes. If it sets via.Misrouted, it has written nothing.
func (r *Router) WriteVia(ctx context.Context, account, table string, ops []entity.Op, via *Routing) (Written, error) {
	if err := entity.CheckOps(ops); err != nil {
		return Written{}, err
	}
	if err := r.syncIfReadOnly(ctx); err != nil {
		return Written{}, err
	}
	roomOf(ctx).fitWrite(ops)
	var sent sentWrite
	err := r.inTable(ctx, account, table, func(ctx context.Context, t *clusterpb.Table) (bool, error) {
		layout := t.Layout
		sent.rules = entity.RulesOf(layout)
		if err := checkByRules(ops, sent.rules); err != nil {
			return r.isGone(ctx, layout), err
		}
		write := encodeWrite(keys.TableOf(layout), ops)
		write.IgnoreCase, write.Epoch, write.Credential = layout.IgnoreCase, layout.Epoch, r.credential(ctx)
		sent.command = &clusterpb.Command{Kind: &clusterpb.Command_Write{Write: write}}
		var resp *clusterpb.CallResponse
		var err error
		if via.identifies() {
			resp, err = r.sendIdentified(ctx, via, sent.command)
		} else {
			resp, err = r.ranges.SendToKey(ctx, write.Ops[0].Key, commandRequest(sent.command))
		}
		r.noteRoute(via, layout, write.Ops[0].Key, resp)
		sent.outcome, sent.rangeID = resp.GetOutcome(), resp.GetRange().GetId()
		return isDropped(resp), err
	})
	if err != nil {
		return Written{}, err
	}
	written := Written{Timestamp: entity.Ticks(sent.outcome.GetTimestamp())}
	if len(sent.outcome.GetReturned()) == 0 {
		return written, errcode.FromOutcome(sent.outcome)
	}
	if !sent.asksFor(sent.outcome.Returned) {
		return Written{}, errcode.New(errcode.InvalidInput, "The write's id has been used for another write.")
	}
	written.Entities, err = r.returned(ctx, &sent)
	return written, err
}

func checkByRules(ops []entity.Op, rules entity.Rules) error {
	for i := range ops {
		if ops[i].Condition == "" {
			continue
		}
		if _, err := filter.ParseFor(ops[i].Condition, rules); err != nil {
			return errcode.From(err).At(i)
		}
	}
	return rules.Check(ops)
}

func encodeWrite(table keys.Table, ops []entity.Op) *clusterpb.Write {
	write := &clusterpb.Write{TableId: table.ID, Ops: make([]*clusterpb.Write_Op, len(ops))}
	for i := range ops {
		write.Ops[i] = encodeOp(&ops[i], table.Key(keys.Position(ops[i].Entity.PartitionKey, ops[i].Entity.RowKey)))
	}
	return write
}

func encodeOp(op *entity.Op, key []byte) *clusterpb.Write_Op {
	encoded := &clusterpb.Write_Op{
		Kind: uint32(op.Kind), Key: key, IfMatch: (*int64)(op.IfMatch), Condition: op.Condition, Returns: uint32(op.Returns),
		MustExist: op.MustExist, MustNotExist: op.MustNotExist,
	}
	switch op.Kind {
	case entity.Delete, entity.Check:
	case entity.Insert:
		encoded.Properties = entity.EncodeProperties(op.Entity.Properties)
	case entity.Update:
		encoded.Add, encoded.Remove = entity.EncodeProperties(op.Add), op.Remove
		fallthrough
	default:
		encoded.Properties = entity.EncodeProperties(entity.SortedByName(op.Entity.Properties))
	}
	return encoded
}

// No other code will do: a client takes any other to mean that nothing was written.
var errNotReturned = errcode.New(errcode.OperationTimedOut, "The write has happened, but the server is too busy to return its entities.")

// sentWrite is a command that a range has applied.
type sentWrite struct {
	command *clusterpb.Command
	rules   entity.Rules
	rangeID uint64
	outcome *clusterpb.Outcome
}

// asksFor reports whether an outcome's entities could be this write's. A client may have given its id to another.
func (s *sentWrite) asksFor(returned [][]byte) bool {
	return slices.EqualFunc(s.command.GetWrite().Ops, returned, func(op *clusterpb.Write_Op, value []byte) bool {
		return len(value) == 0 || entity.Returns(op.Returns) != entity.ReturnsNothing
	})
}

// returned decodes the entities of an outcome. If there is no room for them it drops them, as a read does. It then
// waits, and sends the command again under its id, which gets the outcome that the range has kept.
func (r *Router) returned(ctx context.Context, sent *sentWrite) ([]entity.Entity, error) {
	room := roomOf(ctx)
	for {
		entities, size, err := sent.decode()
		if err != nil || room.need(size.cost()) {
			return entities, err
		}
		sent.outcome = nil
		if err = room.await(ctx, size.cost()); err == nil {
			again := commandRequest(sent.command)
			again.InDoubt = true
			resp, _ := r.ranges.Resend(ctx, sent.rangeID, again)
			sent.outcome = resp.GetOutcome()
		}
		if len(sent.outcome.GetReturned()) == 0 {
			return nil, errNotReturned
		}
	}
}

func (s *sentWrite) decode() (entities []entity.Entity, size answerSize, err error) {
	for i, value := range s.outcome.Returned {
		if len(value) == 0 {
			continue
		}
		e, err := decode(entity.Row{Position: s.command.GetWrite().Ops[i].Key[keys.PrefixSize:], Value: value, Rules: s.rules}, &size)
		if err != nil {
			return nil, size, err
		}
		entities = append(entities, e)
	}
	return entities, size, nil
}
