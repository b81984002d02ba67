package entity

import (
	"math"

	"trestle/proto/clusterpb"
)

// Never is the expiry time of an entity that does not expire.
const Never Ticks = math.MaxInt64

// ExpiresAt returns the time from which the row is gone under a rule, which may be nil.
func (r *Row) ExpiresAt(rule *clusterpb.Expiry) Ticks {
	switch {
	case rule.GetLifetime() > 0:
		return r.Timestamp() + Ticks(rule.Lifetime)
	case rule.GetProperty() != "":
		if value, _ := r.Lookup(rule.Property); value.Type().IsTime() {
			return value.Ticks()
		}
	}
	return Never
}
