package client

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"trestle/proto/tablepb"
)

// Expiry says when a table's entities expire. At most one field is set; with neither, they never do.
type Expiry struct {
	// TimeToLive counts from an entity's last write. It is from 1 second to 100 years.
	TimeToLive time.Duration
	// Property holds each entity's own time. An entity with no time there never expires.
	Property string
}

// SetExpiry replaces the table's rule. It applies at once, to the entities that are there already too, and
// what has expired never comes back: ask [Table.CountExpiring] first. It needs the role owner.
func (t *Table) SetExpiry(ctx context.Context, rule Expiry) error {
	if err := t.checkNames([]string{rule.Property}); err != nil {
		return err
	}
	request := &tablepb.SetExpiryRequest{Table: t.name, Expiry: &tablepb.Expiry{Property: rule.Property}}
	if rule.TimeToLive != 0 {
		request.Expiry.TimeToLive = durationpb.New(rule.TimeToLive)
	}
	return t.client.write(ctx, tablepb.TableService_SetExpiry_FullMethodName, request, &tablepb.SetExpiryResponse{})
}

// CountExpiring returns how many entities would expire if the rule were set now, by the server's clock.
func (t *Table) CountExpiring(ctx context.Context, rule Expiry) (int, error) {
	d, err := t.Describe(ctx)
	if err != nil {
		return 0, err
	}
	names := Entity{IgnoreCase: d.IgnorePropertyCase}
	isSystem := slices.ContainsFunc([]string{partitionKeyName, rowKeyName, timestampName}, func(name string) bool { return names.sameName(name, rule.Property) })
	switch {
	case rule == Expiry{}:
		return 0, nil
	case rule.Property == "" && rule.TimeToLive > 0:
		return t.Where(Le(timestampName, d.Now.Add(-rule.TimeToLive))).Count(ctx)
	case rule.TimeToLive == 0 && !isSystem:
		return t.Where(Le(rule.Property, d.Now)).Count(ctx)
	default:
		return 0, invalid("InvalidInput", "Entities expire either by a positive time to live, or by a property other than their keys and Timestamp.")
	}
}
