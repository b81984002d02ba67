package entity

import "trestle/proto/errcode"

// OpKind says what an Op does. The numbers are part of the log's format.
type OpKind uint8

// The kinds of write.
const (
	Insert OpKind = iota + 1
	Replace
	Merge
	InsertOrReplace
	InsertOrMerge
	Delete
)

// NeedsEntity reports whether the kind fails unless the entity exists. These kinds take a condition.
func (k OpKind) NeedsEntity() bool { return k == Replace || k == Merge || k == Delete }

// Merges reports whether the kind keeps the stored properties that it does not name.
func (k OpKind) Merges() bool { return k == Merge || k == InsertOrMerge }

// Op is one write to one entity.
type Op struct {
	Kind OpKind
	// Entity's Timestamp is ignored, and so are its Properties in a Delete.
	Entity Entity
	// IfMatch is the Timestamp that the stored entity must have, or nil for any.
	IfMatch *Ticks
}

// MaxBatchOps is the most operations that one write may hold.
const MaxBatchOps = 100

// CheckOps checks all that can be known about a write without reading the table.
func CheckOps(ops []Op) error {
	if len(ops) == 0 {
		return errcode.New(errcode.InvalidInput, "A write needs at least one operation.")
	}
	if len(ops) > MaxBatchOps {
		// Azure blames the last operation that fits.
		return errcode.New(errcode.InvalidInput, "A batch may hold at most %d operations.", MaxBatchOps).At(MaxBatchOps - 1)
	}
	rows := make(map[string]bool, len(ops))
	for i := range ops {
		e := &ops[i].Entity
		if err := ops[i].check(); err != nil {
			return errcode.From(err).At(i)
		}
		if first := ops[0].Entity.PartitionKey; e.PartitionKey != first {
			return errcode.New(errcode.CommandsInBatchActOnDifferentPartitions,
				"A batch must keep to one partition, but has both %.80q and %.80q.", first, e.PartitionKey).At(i)
		}
		if rows[e.RowKey] {
			return errcode.New(errcode.InvalidDuplicateRow,
				"A batch may name an entity only once, but repeats RowKey %.80q.", e.RowKey).At(i)
		}
		rows[e.RowKey] = true
	}
	return nil
}

func (op *Op) check() error {
	switch {
	case op.Kind < Insert || op.Kind > Delete:
		return errcode.New(errcode.InvalidInput, "The operation has no known kind.")
	case op.IfMatch != nil && !op.Kind.NeedsEntity():
		return errcode.New(errcode.InvalidInput, "Only a replace, a merge or a delete can have an ETag condition.")
	case op.Kind == Delete:
		return CheckKeys(op.Entity.PartitionKey, op.Entity.RowKey)
	default:
		return op.Entity.Check()
	}
}
