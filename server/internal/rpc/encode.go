package rpc

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"trestle/proto/entity"
	"trestle/proto/tablepb"
	"trestle/router"
)

// withEntities puts entities in a field of a response. Building a tablepb.Entity for each would
// cost more than reading it did, so they go in already encoded, as fields that the generated code only copies.
func withEntities[M proto.Message](response M, tag byte, entities ...entity.Entity) M {
	size := 0
	for i := range entities {
		size += estimateSize(&entities[i])
	}
	w := make(wire, 0, size)
	for i := range entities {
		w = w.entity(tag, &entities[i])
	}
	response.ProtoReflect().SetUnknown([]byte(w))
	return response
}

// withResults does the same for the response to a transaction, which has a place even for an entity that is nil.
func withResults[M proto.Message](response M, entities []*entity.Entity) M {
	const perResult = 5
	size := 0
	for _, e := range entities {
		size += perResult + estimateSize(e)
	}
	w := make(wire, 0, size)
	for _, e := range entities {
		result, start := w.open(tablepb.TagResult)
		if e != nil {
			result = result.entity(tablepb.TagEntity, e)
		}
		w = result.close(start)
	}
	response.ProtoReflect().SetUnknown([]byte(w))
	return response
}

// withChanges does the same for a ReadChangesResponse or a ListVersionsResponse.
func withChanges[M proto.Message](response M, changes []router.Change) M {
	const perChange = 36
	size := 0
	for i := range changes {
		c := &changes[i]
		size += perChange + len(c.PartitionKey) + len(c.RowKey) + len(c.Cursor) + len(c.Credential) + estimateSize(c.Old) + estimateSize(c.New)
	}
	w := make(wire, 0, size)
	for i := range changes {
		w = w.change(&changes[i])
	}
	response.ProtoReflect().SetUnknown([]byte(w))
	return response
}

func estimateSize(e *entity.Entity) int {
	// These are for all but the text: tags, lengths, numbers, times and the ETag.
	const perEntity, perProperty = 96, 24
	if e == nil {
		return 0
	}
	size := perEntity + len(e.PartitionKey) + len(e.RowKey)
	for _, p := range e.Properties {
		size += perProperty + len(p.Name) + len(p.Value.Text())
	}
	return size
}

var changeKinds = [...]tablepb.Change_Kind{
	entity.Inserted: tablepb.Change_KIND_INSERT, entity.Updated: tablepb.Change_KIND_UPDATE,
	entity.Deleted: tablepb.Change_KIND_DELETE, entity.Expired: tablepb.Change_KIND_EXPIRE,
}

// wire is a protobuf message under construction.
type wire []byte

func (w wire) change(c *router.Change) wire {
	w, start := w.open(tablepb.TagChange)
	w = w.number(tablepb.TagChangeKind, int64(changeKinds[c.Kind])).time(tablepb.TagChangeTime, c.Time)
	w = w.text(tablepb.TagChangePartitionKey, c.PartitionKey).text(tablepb.TagChangeRowKey, c.RowKey)
	if c.Old != nil {
		w = w.entity(tablepb.TagOld, c.Old)
	}
	if c.New != nil {
		w = w.entity(tablepb.TagNew, c.New)
	}
	if c.Credential != "" {
		w = w.text(tablepb.TagChangeCredential, c.Credential)
	}
	return w.text(tablepb.TagChangeCursor, c.Cursor).close(start)
}

func (w wire) entity(tag byte, e *entity.Entity) wire {
	w, start := w.open(tag)
	w = w.text(tablepb.TagPartitionKey, e.PartitionKey).text(tablepb.TagRowKey, e.RowKey)
	for _, p := range e.Properties {
		opened, start := w.open(tablepb.TagProperty)
		w = opened.text(tablepb.TagName, p.Name).value(p.Value).close(start)
	}
	if e.Rules.IgnoreCase {
		w = w.number(tablepb.TagIgnoreCase, 1)
	}
	w, etag := w.time(tablepb.TagTimestamp, e.Timestamp).open(tablepb.TagETag)
	return wire(e.Timestamp.AppendETag(w)).close(etag).close(start)
}

func (w wire) value(v entity.Value) wire {
	switch v.Type() {
	case entity.TypeString:
		w = w.text(tablepb.TagString, v.Text())
	case entity.TypeBoolean:
		w = protowire.AppendVarint(append(w, tablepb.TagBool), protowire.EncodeBool(v.Bool()))
	case entity.TypeInt32:
		w = w.number(tablepb.TagInt32, v.Int())
	case entity.TypeInt64:
		w = w.number(tablepb.TagInt64, v.Int())
	case entity.TypeDouble:
		w = protowire.AppendFixed64(append(w, tablepb.TagDouble), math.Float64bits(v.Float()))
	case entity.TypeDateTime:
		w = w.time(tablepb.TagDateTime, v.Ticks())
	case entity.TypeGUID:
		w = w.text(tablepb.TagGUID, v.Text())
	case entity.TypeBinary:
		w = w.text(tablepb.TagBinary, v.Text())
	case entity.TypeSingle:
		w = protowire.AppendFixed32(append(w, tablepb.TagSingle), math.Float32bits(float32(v.Float())))
	case entity.TypeDecimal:
		w = w.text(tablepb.TagDecimal, v.Text())
	case entity.TypeDateTimeOffset:
		w = w.text(tablepb.TagDateTimeOffset, v.OffsetTime().Format(time.RFC3339Nano))
	}
	return w
}

func (w wire) time(tag byte, ticks entity.Ticks) wire {
	t := ticks.Time()
	w, start := w.open(tag)
	return w.number(tablepb.TagSeconds, t.Unix()).number(tablepb.TagNanos, int64(t.Nanosecond())).close(start)
}

func (w wire) text(tag byte, text string) wire { return protowire.AppendString(append(w, tag), text) }

func (w wire) number(tag byte, n int64) wire {
	return protowire.AppendVarint(append(w, tag), uint64(n))
}

// open begins a field whose length is not yet known, and leaves one byte for it.
func (w wire) open(tag byte) (_ wire, start int) { return append(w, tag, 0), len(w) + 2 }

// close fills in the length of the field that began at start, and moves the field up if that needs more room.
func (w wire) close(start int) wire {
	length := len(w) - start
	if extra := protowire.SizeVarint(uint64(length)) - 1; extra > 0 {
		w = slices.Grow(w, extra)[:len(w)+extra]
		copy(w[start+extra:], w[start:])
	}
	protowire.AppendVarint(w[:start-1], uint64(length))
	return w
}
