package backup

import (
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

func TestARuleThatWasRemovedHidesOnlyWhatItHadExpired(t *testing.T) {
	layout := &clusterpb.TableLayout{Id: 7, Slots: 1}
	version := func(from, to entity.Ticks, rule *clusterpb.Expiry) *catalogVersion {
		record := &clusterpb.Table{Layout: layout, Settings: &clusterpb.TableSettings{Expiry: rule}}
		return &catalogVersion{Tables: []Table{tableOf(record, 0)}, file: journalFile{from: from, to: to}}
	}
	expired := func(until entity.Ticks) (timestamps []entity.Ticks) {
		rules := make(expiryRules)
		rules.follow(version(0, 0, &clusterpb.Expiry{Lifetime: 10}), until)
		rules.follow(version(50, 60, nil), until)
		for _, timestamp := range []entity.Ticks{20, 40, 41} {
			if rules.hasExpired(keys.TableOf(layout).Key(keys.Position("p", "r")), entity.AppendValue(nil, timestamp, nil)) {
				timestamps = append(timestamps, timestamp)
			}
		}
		return timestamps
	}
	must.Equal(t, expired(29), nil)
	must.Equal(t, expired(30), []entity.Ticks{20})
	must.Equal(t, expired(100), []entity.Ticks{20, 40})
}

func TestARuleHidesNothingUnlessEveryRangeHadIt(t *testing.T) {
	layout, rule := &clusterpb.TableLayout{Id: 7, Slots: 1}, &clusterpb.Expiry{Lifetime: 10}
	type seen struct {
		rule                *clusterpb.Expiry
		version, propagated uint64
	}
	for name, c := range map[string]struct {
		versions []seen
		hidden   bool
	}{
		"pending":                       {[]seen{{rule, 1, 0}}, false},
		"removed while pending":         {[]seen{{rule, 1, 0}, {nil, 2, 0}, {nil, 2, 2}}, false},
		"only the removal propagated":   {[]seen{{rule, 1, 0}, {nil, 2, 2}}, false},
		"propagated":                    {[]seen{{rule, 1, 0}, {rule, 1, 1}, {nil, 2, 2}}, true},
		"propagated before its removal": {[]seen{{rule, 1, 0}, {nil, 2, 1}}, true},
		"another change is pending":     {[]seen{{rule, 1, 0}, {rule, 2, 1}}, true},
	} {
		rules := make(expiryRules)
		for i, v := range c.versions {
			record := &clusterpb.Table{Layout: layout, PropagatedVersion: v.propagated, Settings: &clusterpb.TableSettings{Version: v.version, Expiry: v.rule}}
			at := entity.Ticks(100 * (i + 1))
			rules.follow(&catalogVersion{Tables: []Table{tableOf(record, 0)}, file: journalFile{from: at, to: at + 1}}, 1000)
		}
		if got := rules.hasExpired(keys.TableOf(layout).Key(keys.Position("p", "r")), entity.AppendValue(nil, 20, nil)); got != c.hidden {
			t.Errorf("%s: hidden is %v", name, got)
		}
	}
}
