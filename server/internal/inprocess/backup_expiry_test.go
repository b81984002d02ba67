package inprocess

import (
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/test/must"
)

// holdMoment does what a backup does, in a cluster of one range. It returns a count of the table's entities at the moment.
func (c *timedCluster) holdMoment() (count func() int, release func()) {
	t, ctx, hold := c.t, c.t.Context(), &clusterpb.HoldPast{Id: 1}
	hold.At = int64(must.Get(c.router.Hold(ctx, hold)))
	must.Get(c.router.Hold(ctx, hold))
	req := &clusterpb.ReadRangeRequest{RangeId: 1, Keys: c.state(1).Range.Span, Hold: hold}
	req.Tables = append(req.Tables, must.Get(c.router.Table(ctx, account, tableName)).Layout)
	count = func() (entities int) {
		must.OK(t, c.node(c.leader(1)).ReadRange(ctx, req, func(chunk *clusterpb.ReadRangeResponse) error {
			for _, run := range chunk.Runs {
				entities += int(run.Entities)
			}
			return nil
		}))
		return entities
	}
	return count, func() { must.Get(c.router.Hold(ctx, &clusterpb.HoldPast{Id: hold.Id, Release: true})) }
}

func TestABackupGoesByTheRulesOfExpiryAtItsMoment(t *testing.T) {
	t.Parallel()
	// At the moment, a is three hours old, b two, and c new. The rules of each case come before it and after it.
	for name, tc := range map[string]struct {
		before, after []time.Duration
		want          int
	}{
		"a first rule":        {nil, []time.Duration{time.Hour}, 3},
		"a rule for a while":  {nil, []time.Duration{time.Hour, 0}, 3},
		"a shorter rule":      {[]time.Duration{150 * time.Minute}, []time.Duration{time.Hour}, 2},
		"a rule that was cut": {[]time.Duration{time.Hour}, []time.Duration{0}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newTimedCluster(t, 1, clusterpb.LatestVersion)
			must.OK(t, c.router.CreateTable(t.Context(), otherAccount, "plain"))
			c.createIndexes(tableName, "RowKey")
			setRules := func(lifetimes []time.Duration) {
				for _, lifetime := range lifetimes {
					must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, lifetime, ""))
				}
			}
			for i, key := range []string{"a", "b", "c"} {
				c.pass(time.Duration(i) * time.Hour)
				must.OK(t, c.put(entity.Insert, key))
			}
			all := c.state(1).Size
			setRules(tc.before)
			count, release := c.holdMoment()
			setRules(tc.after)
			must.Equal(t, count(), tc.want)

			must.Await(t, "the expired are swept", func() bool { return c.state(1).Size <= all/3 })
			c.awaitSweeps()
			must.Equal(t, count(), tc.want)
			c.want("c")

			// Ranges that still had old rules could not merge.
			release()
			c.fill(40)
			c.merge(1, c.split(1))
		})
	}
}
