package table

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/proto/keys"
)

// checkedWrite is what checking a write has found.
type checkedWrite struct {
	// failure is set if one of its operations can't be made. The rest is then incomplete.
	failure *errcode.Error
	ops     []checkedOp
	// heavy is set if it must be staged. Its operations then keep no values.
	heavy bool
	writeTotals
}

// writeTotals is what a write adds up to, with any before it in its command.
type writeTotals struct {
	cost          Cost
	returnedBytes int
}

type checkedOp struct {
	// live is set if the entity exists and has not expired, and merges if the operation then keeps some of its properties.
	exists, live, merges bool
	// before is the stored value, unless keeping that would take too much memory.
	before []byte
	// properties are those to store, after any merge.
	properties []byte
	// returned is the value that the operation asks for. A new one lacks its Timestamp.
	returned []byte
	expiry   entity.Ticks
	cost     int
}

// unconditional returns an operation that has the same effect on the same entity, whatever the time.
// One that found nothing, or an expired entity, becomes an InsertOrReplace.
func (c *checkedOp) unconditional(op *clusterpb.Write_Op) *clusterpb.Write_Op {
	switch {
	case c.merges || !entity.OpKind(op.Kind).Stores():
		return &clusterpb.Write_Op{Kind: op.Kind, Key: op.Key, Properties: op.Properties, Add: op.Add, Remove: op.Remove}
	case c.live:
		return &clusterpb.Write_Op{Kind: uint32(entity.Replace), Key: op.Key, Properties: c.properties}
	default:
		return &clusterpb.Write_Op{Kind: uint32(entity.InsertOrReplace), Key: op.Key, Properties: c.properties}
	}
}

var errUnfit = errors.New("an operation that has passed its check no longer fits its entity")

// checkAgain is check for unconditional operations.
func (m *Machine) checkAgain(store pebble.Reader, index uint64, write *clusterpb.Write, spent writeTotals) (checkedWrite, error) {
	w, err := m.check(store, index, write, math.MinInt64, spent)
	if err == nil && w.failure != nil {
		return w, fmt.Errorf("table %d: %w: %s", write.TableId, errUnfit, w.failure.Error())
	}
	for i := range w.ops {
		w.ops[i].live = entity.OpKind(write.Ops[i].Kind) != entity.InsertOrReplace
	}
	return w, err
}

// check judges a write against the stored entities at an index and a time. It changes nothing, so a write that fails leaves no
// trace. No two operations share a key, so none needs to see another's effect.
func (m *Machine) check(store pebble.Reader, index uint64, write *clusterpb.Write, now int64, spent writeTotals) (w checkedWrite, err error) {
	vacant, err := m.vacantSpan(store, write.Ops)
	if err != nil {
		return w, err
	}
	s, rules := m.State(write.TableId), entity.Rules{IgnoreCase: write.IgnoreCase}
	w.ops, w.writeTotals = make([]checkedOp, len(write.Ops)), spent
	for i, op := range write.Ops {
		checkAgainst := func(stored []byte, exists bool) error {
			c, cost := &w.ops[i], s.OpCost(op, len(stored))
			if w.cost.Add(cost); w.cost.Effects > LargeBytes && m.OnLarge != nil {
				m.OnLarge()
			}
			w.heavy = (len(write.Ops) > 1 || spent.cost.Effects > 0) && w.cost.Effects > StagedBytes
			c.cost, c.expiry = cost.Total(), Never
			if c.exists = exists; exists && !w.heavy && w.cost.Read <= LargeBytes {
				c.before = bytes.Clone(stored)
			}
			if exists && s.Expires() {
				if c.expiry = s.expiry(s.row(op.Key, stored)); c.expiry <= entity.Ticks(now) {
					stored = nil
				}
			}
			c.live = stored != nil
			merged, err := checkOp(op, stored, rules)
			if err != nil {
				return err
			}
			if c.merges, c.properties = merged != nil && c.live, op.Properties; merged != nil && (!w.heavy || !c.merges) {
				c.properties = entity.EncodeProperties(merged.Properties)
			}
			return w.keepReturned(c, op, stored, merged)
		}
		if vacant.Contains(op.Key) || m.puts.stillAbsent(op.Key, write.AbsentAt, index) {
			err = checkAgainst(nil, false)
		} else {
			err = records.Peek(store, op.Key, checkAgainst)
		}
		if failure, ok := errors.AsType[*errcode.Error](err); ok {
			w.failure = failure.At(i)
			return w, nil
		}
		if err != nil {
			return w, err
		}
	}
	return w, nil
}

// unstamped stands in for the Timestamp of a new value until that is known. No entity has it.
const unstamped = Never

func (w *checkedWrite) keepReturned(c *checkedOp, op *clusterpb.Write_Op, stored []byte, merged *entity.Entity) error {
	switch returns := entity.Returns(op.Returns); {
	case returns == entity.ReturnsOld, returns == entity.ReturnsNew && entity.OpKind(op.Kind) == entity.Check:
		c.returned = bytes.Clone(stored)
	case returns != entity.ReturnsNew || entity.OpKind(op.Kind) == entity.Delete:
	case c.merges && w.heavy:
		c.returned = entity.AppendValue(nil, unstamped, entity.EncodeProperties(merged.Properties))
	default:
		c.returned = entity.AppendValue(nil, unstamped, c.properties)
	}
	if w.returnedBytes += len(c.returned); w.returnedBytes > entity.MaxReturnedBytes {
		return entity.ErrReturnsTooMuch
	}
	return nil
}

// outcome is that of a write that has been given a Timestamp.
func (w *checkedWrite) outcome(timestamp int64) *clusterpb.Outcome {
	outcome := &clusterpb.Outcome{Timestamp: timestamp}
	for i := 0; i < len(w.ops) && w.returnedBytes > 0; i++ {
		outcome.Returned = append(outcome.Returned, w.ops[i].returned)
	}
	stampReturned(outcome)
	return outcome
}

// stampReturned gives the new values their Timestamp. It copies them, since some may share the bytes of a log entry.
func stampReturned(outcome *clusterpb.Outcome) {
	for i, value := range outcome.Returned {
		if row := (entity.Row{Value: value}); len(value) > 0 && row.Timestamp() == unstamped {
			outcome.Returned[i] = entity.AppendValue(nil, entity.Ticks(outcome.Timestamp), row.EncodedProperties())
		}
	}
}

// One seek costs about as much as looking up this many keys, which Bloom filters mostly answer.
const lookupsPerSeek = 8

// vacantSpan returns keys that are known to hold nothing. A batch of new rows often falls
// between two stored ones, and then one seek answers for all of it.
func (m *Machine) vacantSpan(store pebble.Reader, ops []*clusterpb.Write_Op) (keys.Span, error) {
	if m.seekDebt = max(0, m.seekDebt-len(ops)); len(ops) < lookupsPerSeek || m.seekDebt > 0 {
		return keys.Span{}, nil
	}
	byKey := func(a, b *clusterpb.Write_Op) int { return bytes.Compare(a.Key, b.Key) }
	span := keys.Span{Start: slices.MinFunc(ops, byKey).Key, End: keys.After(slices.MaxFunc(ops, byKey).Key)}
	iter, err := store.NewIter(records.Bounds(span))
	if err != nil {
		return keys.Span{}, err
	}
	if iter.First() {
		span.End = bytes.Clone(iter.Key())
	}
	m.seekDebt = iter.Stats().ForwardStepCount[pebble.InternalIterCall]
	return span, iter.Close()
}

// checkOp checks an operation against the stored value, if any. For an update, or a merge into that value, it returns the result.
func checkOp(op *clusterpb.Write_Op, value []byte, rules entity.Rules) (merged *entity.Entity, err error) {
	kind, exists := entity.OpKind(op.Kind), value != nil
	stored := entity.Row{Position: op.Key[keys.PrefixSize:], Value: value, Rules: rules}
	switch {
	case exists && (kind == entity.Insert || op.MustNotExist):
		return nil, errcode.New(errcode.EntityAlreadyExists, "The specified entity already exists.")
	case !exists && (kind.NeedsEntity() || op.MustExist):
		return nil, errcode.NoEntity()
	case op.IfMatch != nil && entity.Ticks(*op.IfMatch) != stored.Timestamp():
		return nil, errcode.New(errcode.UpdateConditionNotSatisfied,
			"The update condition specified in the request was not satisfied. The entity has changed since that ETag.")
	}
	if err := checkCondition(op.Condition, &stored); err != nil {
		return nil, err
	}
	if !exists && kind == entity.Update {
		stored.Value = entity.AppendValue(nil, 0, nil)
	}
	if stored.Value == nil || !kind.Merges() {
		return nil, nil
	}
	return mergeInto(&stored, op)
}

// missing is what a condition sees of an entity that isn't there.
type missing struct{}

func (missing) Lookup(string) (entity.Value, bool) { return entity.Value{}, false }

func checkCondition(text string, stored *entity.Row) error {
	if text == "" {
		return nil
	}
	switch condition, err := filter.ParseChecked(text, stored.Rules.IgnoreCase); {
	case err != nil:
		return err
	case stored.Value == nil && !condition.Match(missing{}):
		return errcode.New(errcode.ConditionFailed, "The entity does not exist, and the condition is false without it.")
	case stored.Value != nil && !condition.Match(new(*stored)):
		return errcode.New(errcode.ConditionFailed, "The entity does not match the condition.")
	default:
		return nil
	}
}

func mergeInto(stored *entity.Row, op *clusterpb.Write_Op) (*entity.Entity, error) {
	merged, storedErr := stored.Decode()
	set, setErr := entity.DecodeProperties(op.Properties)
	add, addErr := entity.DecodeProperties(op.Add)
	err := errors.Join(storedErr, setErr, addErr)
	if err == nil {
		merged.Properties, err = stored.Rules.Updated(merged.Properties, set, add, op.Remove)
	}
	if err != nil {
		return nil, err
	}
	return &merged, merged.CheckTotals()
}
