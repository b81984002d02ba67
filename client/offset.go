package client

import "time"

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
