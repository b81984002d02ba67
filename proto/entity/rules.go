package entity

import (
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

// Rules are what a table chose when it was made. The zero Rules are Azure's.
type Rules struct {
	ExtendedTypes bool
	// IgnoreCase makes property names that differ only in case the same name.
	IgnoreCase bool
}

// RulesOf returns a table's rules.
func RulesOf(layout *clusterpb.TableLayout) Rules {
	return Rules{layout.GetExtendedTypes(), layout.GetIgnoreCase()}
}

// SameName reports whether two names are of one property. Unicode never changes how the letters that it has pair up,
// so replicas with different versions of it agree on every name that both would accept.
func (r Rules) SameName(a, b string) bool { return a == b || r.IgnoreCase && strings.EqualFold(a, b) }

// Canonical returns the spelling of a system property for any name that means it, and other names as they are.
func (r Rules) Canonical(name string) string {
	if r.IgnoreCase {
		for _, system := range [...]string{PartitionKey, RowKey, Timestamp} {
			if strings.EqualFold(name, system) {
				return system
			}
		}
	}
	return name
}

// Check reports the first operation, of some that have passed CheckOps, that the rules refuse.
func (r Rules) Check(ops []Op) error {
	for i := range ops {
		if !ops[i].Kind.Stores() {
			continue
		}
		properties := ops[i].named()
		for j, p := range properties {
			switch {
			case p.Value.typ.Extended() && !r.ExtendedTypes:
				return errcode.New(errcode.InvalidInput,
					"The property %q is an %v, which only a table that was made with extended types takes.", p.Name, p.Value.typ).At(i)
			case !r.IgnoreCase:
			case r.Canonical(p.Name) != p.Name:
				return errcode.New(errcode.PropertyNameInvalid,
					"This table ignores case, so %q is the system property %s, and cannot be given as an ordinary one.", p.Name, r.Canonical(p.Name)).At(i)
			case slices.ContainsFunc(properties[:j], func(earlier Property) bool { return r.SameName(earlier.Name, p.Name) }):
				return errcode.New(errcode.DuplicatePropertiesSpecified,
					"This table ignores case, so the property %q is given more than once.", p.Name).At(i)
			}
		}
	}
	return nil
}

// Merged returns stored with changes laid over it, sorted by name. A property keeps the spelling that it had.
func (r Rules) Merged(stored, changes []Property) []Property {
	// The sort is stable and compaction keeps the first of a name, so a change wins.
	merged := slices.Concat(changes, stored)
	if r.IgnoreCase {
		for i, change := range changes {
			if j := slices.IndexFunc(stored, func(p Property) bool { return r.SameName(p.Name, change.Name) }); j >= 0 {
				merged[i].Name = stored[j].Name
			}
		}
	}
	slices.SortStableFunc(merged, byName)
	return slices.CompactFunc(merged, func(a, b Property) bool { return a.Name == b.Name })
}
