package client

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ETag names one version of an entity. It is the same over gRPC and REST.
type ETag string

// AnyETag matches whichever version exists.
const AnyETag ETag = "*"

// Entity is one row of a table.
type Entity struct {
	PartitionKey string
	RowKey       string
	// Properties keep their order through an insert. After any other write they come back sorted by name.
	Properties []Property

	// Timestamp and ETag are set by the server, and ignored in a write.
	Timestamp time.Time
	ETag      ETag
	// IgnoreCase is set in an entity that was read from a table that ignores the case of property names.
	// Get, Set, Remove and [Unmarshal] then do so too. It is ignored in a write.
	IgnoreCase bool
	// LeftOut names the properties of the nil fields that [Marshal] has left out. A merge would keep their stored
	// values, so it is refused until this is cleared. Other writes ignore it.
	LeftOut []string
}

// Property is a named value.
type Property struct {
	Name string
	// Value is a string, bool, int32, int64, float64, time.Time, [GUID] or []byte. An int is written as an int64.
	// A time is rounded down to 100 ns, and comes back in UTC.
	// In a table with extended types it may also be a float32, [Decimal] or [DateTimeOffset].
	Value any
}

// Get returns the value of the named property, or nil if the entity lacks it.
func (e Entity) Get(name string) any {
	if i := e.index(name); i >= 0 {
		return e.Properties[i].Value
	}
	return nil
}

// Set changes the named property, or adds it at the end.
func (e *Entity) Set(name string, value any) {
	if i := e.index(name); i >= 0 {
		e.Properties[i].Value = value
		return
	}
	e.Properties = append(e.Properties, Property{name, value})
}

// Remove takes out the named property, if the entity has it.
func (e *Entity) Remove(name string) {
	if i := e.index(name); i >= 0 {
		e.Properties = slices.Delete(e.Properties, i, i+1)
	}
}

// clone returns an entity that shares nothing that can be changed.
func (e Entity) clone() Entity {
	e.Properties = slices.Clone(e.Properties)
	for i, p := range e.Properties {
		if binary, ok := p.Value.([]byte); ok {
			e.Properties[i].Value = slices.Clone(binary)
		}
	}
	return e
}

func (e Entity) index(name string) int {
	return slices.IndexFunc(e.Properties, func(p Property) bool { return e.sameName(p.Name, name) })
}

func (e Entity) sameName(a, b string) bool { return a == b || e.IgnoreCase && strings.EqualFold(a, b) }

// GUID is an Edm.Guid. Its bytes are in the order in which they are written, so a uuid.UUID converts to it.
type GUID [16]byte

// ParseGUID reads the form "c9da6455-213d-42c9-9a79-3e9149a57833", in either case.
func ParseGUID(text string) (GUID, error) {
	if len(text) == 36 && text[8] == '-' && text[13] == '-' && text[18] == '-' && text[23] == '-' {
		if raw, err := hex.DecodeString(text[:8] + text[9:13] + text[14:18] + text[19:23] + text[24:]); err == nil {
			return GUID(raw), nil
		}
	}
	return GUID{}, invalid("InvalidInput", "%.80q is not a GUID of the form c9da6455-213d-42c9-9a79-3e9149a57833.", text)
}

func (g GUID) String() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// DateTimeOffset is an Edm.DateTimeOffset: a time that comes back with the offset from UTC that it went with,
// though not its zone's name. The offset must be whole minutes, within 14 hours. Filters compare it as an instant.
type DateTimeOffset struct{ time.Time }

// String returns the form "2024-05-17T09:30:00+02:00".
func (t DateTimeOffset) String() string { return t.Format(time.RFC3339Nano) }

// instantOf returns the time in a property's value, if it is of either kind.
func instantOf(value any) (time.Time, bool) {
	if offset, ok := value.(DateTimeOffset); ok {
		return offset.Time, true
	}
	t, ok := value.(time.Time)
	return t, ok
}
