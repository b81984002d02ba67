package client

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"trestle/proto/tablepb"
)

// entityReply reads a GetEntityResponse or a QueryResponse straight into entities, since the generated
// messages would take most of a page's time. Keeping one entity keeps no other entity's values in memory.
type entityReply struct {
	decoder
	Page
	stats      tablepb.QueryStats
	route      *tablepb.Route
	historical bool
}

// decoder reads the parts of a response, and remembers what was wrong with them.
type decoder struct {
	// unreadable is set by a property of a type that is newer than this SDK. No other endpoint would do better.
	unreadable error
	malformed  bool
}

func (r *entityReply) Reset() { *r = entityReply{} }

func (r *entityReply) UnmarshalVT(data []byte) error {
	r.Entities = make([]Entity, 0, r.count(data, tablepb.TagEntity))
	var previous Entity
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagEntity:
			previous = r.entity(f.bytes, &previous)
			r.Entities = append(r.Entities, previous)
		case tablepb.TagNextPageToken:
			r.Next = string(f.bytes)
		case tablepb.TagRoute:
			r.route = r.readRoute(f.bytes)
		case tablepb.TagStats:
			r.malformed = r.stats.UnmarshalVT(f.bytes) != nil || r.malformed
		case tablepb.TagHistorical:
			r.historical = f.number != 0
		}
	}
	return r.check()
}

// writeReply does the same for a WriteResponse, and for the response to a transaction of either kind.
type writeReply struct {
	decoder
	Version
	entities   []*Entity
	route      *tablepb.Route
	index      uint64
	misrouted  bool
	routedItem uint64
}

func (r *writeReply) Reset() { *r = writeReply{} }

func (r *writeReply) UnmarshalVT(data []byte) error {
	previous := new(Entity)
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagWriteTime:
			r.Timestamp = r.time(f.bytes)
		case tablepb.TagWriteETag:
			r.ETag = ETag(f.bytes)
		case tablepb.TagWriteRoute:
			r.route = r.readRoute(f.bytes)
		case tablepb.TagIndex:
			r.index = f.number
		case tablepb.TagMisrouted:
			r.misrouted = f.number != 0
		case tablepb.TagReturned:
			previous = new(r.entity(f.bytes, previous))
			r.entities = append(r.entities, previous)
		case tablepb.TagResult:
			var found *Entity
			for result := (fields{rest: f.bytes}); r.next(&result); {
				if result.tag == tablepb.TagEntity {
					found = new(r.entity(result.bytes, previous))
					previous = found
				}
			}
			r.entities = append(r.entities, found)
		case tablepb.TagRoutedItem:
			r.routedItem = f.number
		}
	}
	return r.check()
}

// result is for a write that has happened.
func (r *writeReply) result(entities []*Entity) (Result, error) {
	result := Result{r.Version, entities}
	if r.unreadable != nil {
		// Any other error would say that nothing was written.
		return result, fmt.Errorf("%w: it has happened, but: %w", ErrOutcomeUnknown, r.unreadable)
	}
	return result, nil
}

// changeReply does the same for a ReadChangesResponse or a ListVersionsResponse.
type changeReply struct {
	decoder
	ChangePage
	encoded []byte
}

func (r *changeReply) Reset() { *r = changeReply{} }

// page decodes the changes, which UnmarshalVT leaves so that a reader can first ask for the next page.
func (r *changeReply) page() (ChangePage, error) {
	page, previous, credential := r.ChangePage, new(Entity), ""
	page.Changes = make([]Change, 0, r.count(r.encoded, tablepb.TagChange))
	for f := (fields{rest: r.encoded}); r.next(&f); {
		if f.tag == tablepb.TagChange {
			c := r.change(f.bytes, previous, credential)
			page.Changes, previous, credential = append(page.Changes, c), cmp.Or(c.New, c.Old, previous), c.Credential
		}
	}
	if err := cmp.Or(r.check(), r.unreadable); err != nil {
		return ChangePage{}, err
	}
	return page, nil
}

func (r *changeReply) UnmarshalVT(data []byte) error {
	r.encoded = bytes.Clone(data)
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagPageCursor:
			r.Cursor = string(f.bytes)
		case tablepb.TagThrough:
			r.Through = r.time(f.bytes)
		case tablepb.TagHead:
			r.Head = r.time(f.bytes)
		}
	}
	return r.check()
}

var changeKinds = [...]ChangeKind{
	tablepb.Change_KIND_INSERT: Inserted, tablepb.Change_KIND_UPDATE: Updated, tablepb.Change_KIND_DELETE: Deleted, tablepb.Change_KIND_EXPIRE: Expired,
}

func (r *decoder) change(data []byte, previous *Entity, previousCredential string) (c Change) {
	var partitionKey, rowKey []byte
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagChangeKind:
			if f.number < uint64(len(changeKinds)) {
				c.Kind = changeKinds[f.number]
			}
		case tablepb.TagChangeTime:
			c.Time = r.time(f.bytes)
		case tablepb.TagChangePartitionKey:
			partitionKey = f.bytes
		case tablepb.TagChangeRowKey:
			rowKey = f.bytes
		case tablepb.TagOld:
			c.Old = new(r.entity(f.bytes, previous))
			previous = c.Old
		case tablepb.TagNew:
			c.New = new(r.entity(f.bytes, previous))
			previous = c.New
		case tablepb.TagChangeCursor:
			c.Cursor = string(f.bytes)
		case tablepb.TagChangeCredential:
			c.Credential = reuse(previousCredential, f.bytes)
		}
	}
	if c.PartitionKey, c.RowKey = reuse(previous.PartitionKey, partitionKey), reuse(previous.RowKey, rowKey); c.Kind == "" {
		r.unreadable = errors.New("trestle: a change is of a kind that this SDK cannot read")
	}
	return c
}

func (r *decoder) readRoute(data []byte) *tablepb.Route {
	route := new(tablepb.Route)
	r.malformed = route.UnmarshalVT(data) != nil || r.malformed
	return route
}

func (r *decoder) count(data []byte, tag uint64) (n int) {
	for f := (fields{rest: data}); r.next(&f); {
		if f.tag == tag {
			n++
		}
	}
	return n
}

func (r *decoder) check() error {
	if r.malformed {
		return errors.New("the response is not valid protobuf")
	}
	return nil
}

// entity reuses the previous entity's strings where they are equal, as names and the PartitionKey mostly are.
func (r *decoder) entity(data []byte, previous *Entity) (e Entity) {
	var room [16]Property
	properties := room[:0]
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagPartitionKey:
			e.PartitionKey = reuse(previous.PartitionKey, f.bytes)
		case tablepb.TagRowKey:
			e.RowKey = string(f.bytes)
		case tablepb.TagProperty:
			var likelyName string
			if i := len(properties); i < len(previous.Properties) {
				likelyName = previous.Properties[i].Name
			}
			properties = append(properties, r.property(f.bytes, likelyName))
		case tablepb.TagTimestamp:
			e.Timestamp = r.time(f.bytes)
		case tablepb.TagETag:
			e.ETag = ETag(reuse(string(previous.ETag), f.bytes))
		case tablepb.TagIgnoreCase:
			e.IgnoreCase = f.number != 0
		}
	}
	e.Properties = append(e.Properties, properties...)
	return e
}

func reuse(likely string, text []byte) string {
	if likely == string(text) {
		return likely
	}
	return string(text)
}

func (r *decoder) time(data []byte) time.Time {
	var seconds, nanos int64
	for f := (fields{rest: data}); r.next(&f); {
		switch f.tag {
		case tablepb.TagSeconds:
			seconds = int64(f.number)
		case tablepb.TagNanos:
			nanos = int64(int32(f.number))
		}
	}
	return time.Unix(seconds, nanos).UTC()
}

// fields is a cursor over an encoded message. It holds the current field, as a number or as bytes, and the unread rest.
type fields struct {
	tag, number uint64
	bytes, rest []byte
}

// next moves on to the next field, if there is one and it is well formed.
func (r *decoder) next(f *fields) bool {
	if len(f.rest) == 0 {
		return false
	}
	var n int
	if f.tag, n = protowire.ConsumeVarint(f.rest); n > 0 {
		f.rest = f.rest[n:]
		switch number, wireType := protowire.DecodeTag(f.tag); wireType {
		case protowire.VarintType:
			f.number, n = protowire.ConsumeVarint(f.rest)
		case protowire.Fixed32Type:
			var bits uint32
			bits, n = protowire.ConsumeFixed32(f.rest)
			f.number = uint64(bits)
		case protowire.Fixed64Type:
			f.number, n = protowire.ConsumeFixed64(f.rest)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(f.rest)
		default:
			n = protowire.ConsumeFieldValue(number, wireType, f.rest)
		}
	}
	if n < 0 {
		r.malformed = true
		return false
	}
	f.rest = f.rest[n:]
	return true
}
