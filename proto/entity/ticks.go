package entity

import (
	"bytes"
	"net/url"
	"strings"
	"time"

	"trestle/proto/errcode"
)

// Ticks is an instant, in units of 100 ns since 1970.
type Ticks int64

const (
	ticksPerSecond = 10_000_000
	nanosPerTick   = 100
	// Tick is the unit.
	Tick = nanosPerTick * time.Nanosecond

	// MinTicks and MaxTicks bound a DateTime: the years 1601 to 9999.
	MinTicks Ticks = -11_644_473_600 * ticksPerSecond
	MaxTicks Ticks = 253_402_300_800*ticksPerSecond - 1
)

// TicksOf rounds t, which must lie in the years 0 to 9999, down to a tick.
func TicksOf(t time.Time) Ticks {
	return Ticks(t.Unix()*ticksPerSecond + int64(t.Nanosecond()/nanosPerTick))
}

// Time returns t in UTC.
func (t Ticks) Time() time.Time {
	return time.Unix(int64(t/ticksPerSecond), int64(t%ticksPerSecond)*nanosPerTick).UTC()
}

// Append appends t as Azure writes it: in UTC, with no trailing zeros in the fraction.
func (t Ticks) Append(dst []byte) []byte { return t.Time().AppendFormat(dst, time.RFC3339Nano) }

func (t Ticks) String() string { return string(t.Append(nil)) }

// The layouts with seconds also accept a fraction.
var dateTimeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly}

// ParseTicks reads an ISO 8601 date, or a time to the minute or finer. With no zone it is in UTC.
func ParseTicks(text string) (Ticks, bool) {
	if laxTime(text) {
		return 0, false
	}
	for _, layout := range dateTimeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return TicksOf(t), true
		}
	}
	return 0, false
}

// laxTime spots what time.Parse lets through: an hour of one digit, a comma before the fraction, and an offset of 24 hours or 60 minutes.
func laxTime(text string) bool {
	_, clock, found := strings.Cut(text, "T")
	if !found {
		return false
	}
	if strings.IndexByte(clock, ':') != len("15") || strings.Contains(clock, ",") {
		return true
	}
	sign := strings.IndexAny(clock, "+-")
	if sign < 0 {
		return false
	}
	hours, minutes, _ := strings.Cut(clock[sign+1:], ":")
	return hours > "23" || minutes > "59"
}

const (
	etagOpen  = `W/"datetime'`
	etagClose = `'"`
)

// ETag returns the ETag of an entity written at t. SDKs build one from a Timestamp, so the form is Azure's.
func (t Ticks) ETag() string {
	var room [64]byte
	return string(t.AppendETag(room[:0]))
}

// AppendETag appends t's ETag.
func (t Ticks) AppendETag(dst []byte) []byte {
	var room [40]byte
	dst = append(dst, etagOpen...)
	for rest := t.Append(room[:0]); ; dst = append(dst, "%3A"...) {
		part, after, more := bytes.Cut(rest, []byte{':'})
		if dst, rest = append(dst, part...), after; !more {
			return append(dst, etagClose...)
		}
	}
}

// ParseIfMatch returns the Timestamp that an ETag stands for, or nil for "*".
func ParseIfMatch(etag string) (*Ticks, error) {
	if etag == "*" {
		return nil, nil
	}
	if !strings.HasPrefix(etag, `W/"`) {
		return nil, errcode.New(errcode.InvalidInput, "If-Match must be * or an entity's ETag, not %.80q.", etag)
	}
	inner, opened := strings.CutPrefix(etag, etagOpen)
	inner, closed := strings.CutSuffix(inner, etagClose)
	if text, err := url.PathUnescape(inner); opened && closed && err == nil {
		if timestamp, ok := ParseTicks(text); ok {
			return &timestamp, nil
		}
	}
	return nil, errcode.New(errcode.ConditionNotMet, "The ETag %.80q is malformed, so it matches no entity.", etag)
}
