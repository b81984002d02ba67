package tablecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"trestle/client"
)

// settings are what a table of the target is to be given, beyond what Azure's protocol can say. They go over gRPC.
type settings struct {
	// options are for a table that is to be made.
	options client.TableOptions
	indexes []string
	// oldExpiry is the rule that the target has, and expiry the one that it is to have.
	oldExpiry, expiry client.Expiry
}

// endsExpiry reports whether the target is to lose a rule.
func (s settings) endsExpiry() bool { return s.oldExpiry != client.Expiry{} && s.oldExpiry != s.expiry }

// planSettings adds to what the target has. It drops only an inherited rule, and sets no rule that would delete anything now.
func (j *Job) planSettings(ctx context.Context, p *plan) (s settings, err error) {
	if err := j.connect(ctx, p.table); err != nil || j.trestles.clients[sourceSide] == nil {
		return s, err
	}
	source, err := j.trestles.clients[sourceSide].Table(p.table.source).Describe(ctx)
	if err != nil {
		return s, fmt.Errorf("read the source's settings, which --no-settings avoids: %w", err)
	}
	table, target := j.trestles.clients[targetSide].Table(p.table.target), client.Description{}
	if p.create {
		s.options = source.TableOptions
	} else if target, err = table.Describe(ctx); err != nil {
		return s, fmt.Errorf("read the target's settings, which --no-settings avoids: %w", err)
	} else if describeOptions(source.TableOptions) != describeOptions(target.TableOptions) {
		j.notifyOnce("%s: the target's table keeps the options that it was made with (%s), which are not the source's (%s).",
			p.table, describeOptions(target.TableOptions), describeOptions(source.TableOptions))
	}
	for _, index := range source.Indexes {
		if !slices.ContainsFunc(target.Indexes, func(other client.Index) bool { return other.Property == index.Property }) {
			s.indexes = append(s.indexes, index.Property)
		}
	}
	if s.expiry, err = j.planExpiry(ctx, p, source.Expiry, target.Expiry); err != nil {
		return s, err
	}
	s.oldExpiry, p.inherits.Expiries = target.Expiry, nil
	if source.Expiry != (client.Expiry{}) {
		p.inherits.Expiries = []client.Expiry{source.Expiry}
	}
	if s.expiry != s.oldExpiry && s.expiry.TimeToLive > 0 {
		j.notifyOnce("%s: each entity's time to live starts again when it is copied.", p.table)
	}
	return s, nil
}

// planExpiry returns the rule that the target is to have.
func (j *Job) planExpiry(ctx context.Context, p *plan, source, target client.Expiry) (none client.Expiry, err error) {
	if target != source && slices.Contains(p.inherited.Expiries, target) {
		target = none
	}
	switch {
	case source == target:
		return target, nil
	case source == none, target != none && !j.options.Overwrite:
		j.notifyOnce("%s: the target's table keeps its own expiry, which is not the source's.", p.table)
		return target, nil
	case p.empty:
		return source, nil
	}
	count, err := j.trestles.clients[targetSide].Table(p.table.target).CountExpiring(ctx, source)
	if err != nil {
		return none, fmt.Errorf("count what the source's expiry would delete: %w", err)
	}
	if count > 0 {
		j.notifyOnce(`%s: the source's expiry is left out, as it would delete some of the target's entities at once. "trestle table set" sets it.`, p.table)
		return target, nil
	}
	return source, nil
}

const defaultSlots = 16

func describeOptions(o client.TableOptions) string {
	text := fmt.Sprint("--slots ", cmp.Or(o.Slots, defaultSlots))
	if o.ExtendedTypes {
		text += " --extended-types"
	}
	if o.IgnorePropertyCase {
		text += " --ignore-property-case"
	}
	return text
}

// makeTable creates the target's table if need be, and gives it its settings. It is safe to repeat.
func (j *Job) makeTable(ctx context.Context, p plan) error {
	target, s := j.trestles.clients[targetSide], p.settings
	if j.trestles.clients[sourceSide] == nil {
		if !p.create {
			return nil
		}
		return j.target.createTable(ctx, p.table.target)
	}
	if p.create {
		if err := target.CreateTableWith(ctx, p.table.target, s.options); err != nil && !errors.Is(err, client.ErrTableExists) {
			return fmt.Errorf("create it: %w", err)
		}
	}
	table := target.Table(p.table.target)
	for _, index := range s.indexes {
		if err := table.CreateIndex(ctx, index, nil); err != nil && !errors.Is(err, client.ErrIndexExists) {
			return fmt.Errorf("create the index on %s, which --no-settings avoids: %w", index, err)
		}
		j.notify("%s: created the index on %s.", p.table, index)
	}
	if s.expiry == s.oldExpiry {
		return nil
	}
	if err := table.SetExpiry(ctx, s.expiry); err != nil {
		return fmt.Errorf("set its expiry, which --no-settings avoids: %w", err)
	}
	if s.expiry == (client.Expiry{}) {
		j.notify("%s: removed its expiry, which the source no longer has.", p.table)
	} else {
		j.notify("%s: set the source's expiry.", p.table)
	}
	return nil
}
