package entity

import (
	"strings"

	"trestle/proto/errcode"
)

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
	// Update is InsertOrMerge, and also adds to properties and removes them. It needs its entity only if it has an ETag to match.
	Update
	// Check writes nothing. It only has conditions, or returns its entity.
	Check
)

// NeedsEntity reports whether the kind fails unless the entity exists. These kinds need an ETag to match.
func (k OpKind) NeedsEntity() bool { return k == Replace || k == Merge || k == Delete }

// Stores reports whether the kind leaves an entity with a new Timestamp.
func (k OpKind) Stores() bool { return k != Delete && k != Check }

// Merges reports whether the kind keeps the stored properties that it does not name.
func (k OpKind) Merges() bool { return k == Merge || k == InsertOrMerge || k == Update }

// Returns says which version of its entity an operation gives back. The numbers are part of the log's format.
type Returns uint8

// The versions.
const (
	ReturnsNothing Returns = iota
	ReturnsOld
	ReturnsNew
)

// Op is one write to one entity.
type Op struct {
	Kind OpKind
	// Entity's Timestamp is ignored, and so are its Properties in a Delete or a Check.
	Entity Entity
	// IfMatch is the Timestamp that the stored entity must have, or nil for any.
	IfMatch *Ticks
	// MustExist is set for an Update or a Check with an ETag to match, even if that is *. MustNotExist is for those without.
	MustExist, MustNotExist bool
	// Add and Remove are for an Update.
	Add    []Property
	Remove []string
	// Condition, if set, is a filter that the stored entity must match.
	Condition string
	Returns   Returns
}

// Limits on one write.
const (
	MaxBatchOps = 100
	// MaxConditionBytes is for each operation. Every replica evaluates it, and the range's other writes wait.
	MaxConditionBytes = 4 << 10
	// MaxReturnedBytes is for all the entities that it returns, as they are stored.
	MaxReturnedBytes = 4 << 20
)

// ErrReturnsTooMuch is the error beyond MaxReturnedBytes.
var ErrReturnsTooMuch = errcode.New(errcode.InvalidInput, "The entities to return take over %d bytes (4 MiB). Ask for fewer.", MaxReturnedBytes)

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
		if err := ops[i].Check(); err != nil {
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

// Check checks all that can be known about one operation without reading the table.
func (op *Op) Check() error {
	switch {
	case op.Kind < Insert || op.Kind > Check:
		return errcode.New(errcode.InvalidInput, "The operation has no known kind.")
	case (op.IfMatch != nil || op.MustExist) && !op.Kind.NeedsEntity() && op.Kind != Update && op.Kind != Check:
		return errcode.New(errcode.InvalidInput, "Only a replace, a merge, an update, a delete or a check can have an ETag condition.")
	case op.MustNotExist && (op.Kind != Check && op.Kind != Update || op.MustExist || op.IfMatch != nil):
		return errcode.New(errcode.InvalidInput, "Only a check or an update without an ETag can ask that its entity be absent.")
	case op.Kind == Check && !op.MustExist && !op.MustNotExist && op.IfMatch == nil && op.Condition == "" && op.Returns == ReturnsNothing:
		return errcode.New(errcode.InvalidInput, "A check needs a condition, an ETag, an absence to check for, or an entity to return.")
	case len(op.Condition) > MaxConditionBytes:
		return errcode.New(errcode.InvalidInput, "The condition has %d bytes; the limit is %d (4 KiB).", len(op.Condition), MaxConditionBytes)
	case op.Condition != "" && strings.TrimSpace(op.Condition) == "":
		return errcode.New(errcode.InvalidInput, "The condition is blank.")
	case op.Kind == Update:
		return op.checkUpdate()
	case len(op.Add)+len(op.Remove) > 0:
		return errcode.New(errcode.InvalidInput, "Only an update can add to properties or remove them.")
	case !op.Kind.Stores():
		return CheckKeys(op.Entity.PartitionKey, op.Entity.RowKey)
	default:
		return op.Entity.Check()
	}
}
