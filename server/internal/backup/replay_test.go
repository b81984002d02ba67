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
