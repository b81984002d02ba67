package tablecopy

import (
	"encoding/json"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"trestle/client"
)

// inherited lists the settings that a mirror has seen on the source. The target loses those when the source does, and keeps its others.
// Indexes are not among them, since a spare one changes no answer.
type inherited struct {
	// Expiries has several rules only after a failure, when the target may have any of them.
	Expiries  []client.Expiry
	PolicyIDs []string
}

func (i inherited) with(other inherited) inherited {
	return inherited{union(i.Expiries, other.Expiries), union(i.PolicyIDs, other.PolicyIDs)}
}

func (i inherited) equal(other inherited) bool {
	return slices.Equal(i.Expiries, other.Expiries) && slices.Equal(i.PolicyIDs, other.PolicyIDs)
}

func union[T comparable](a, b []T) []T {
	return slices.Concat(a, slices.DeleteFunc(slices.Clone(b), func(x T) bool { return slices.Contains(a, x) }))
}

func (l tableLedger) inherited() (i inherited, err error) {
	value, err := l.get(l.key(inheritedSection, nil))
	if value != nil {
		err = json.Unmarshal(value, &i)
	}
	return i, err
}

// replaceInherited syncs, since no later run could tell a setting that it has forgotten from the target's own.
func (l tableLedger) replaceInherited(old, next inherited) error {
	if old.equal(next) {
		return nil
	}
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return l.db.Set(l.key(inheritedSection, nil), value, pebble.Sync)
}
