package inprocess

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/partition/clock"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/server/internal/balance"
	"trestle/test/must"
)

const day, year = 24 * time.Hour, 365 * 24 * time.Hour

// timedCluster has nodes with clocks of their own, which check each other's as a server's do. Node 1 leads.
type timedCluster struct {
	*cluster
	version atomic.Uint32
	// passed is time that has gone by for all, as in a sleep. wrong holds how far each wall clock is off besides.
	passed atomic.Int64
	wrong  sync.Map
}

func withoutSweeps(cfg *partition.Config) { cfg.SweepInterval = time.Hour }

func newTimedCluster(t *testing.T, nodes int, version uint32, options ...func(*partition.Config)) *timedCluster {
	c := new(timedCluster)
	c.version.Store(version)
	settings := partition.Config{SweepInterval: 200 * time.Millisecond, ClusterVersion: c.version.Load}
	settings.Uptime = func() clock.Uptime {
		uptime := clock.SystemUptime()
		uptime.Elapsed += time.Duration(c.passed.Load())
		return uptime
	}
	for _, option := range options {
		option(&settings)
	}
	c.cluster = newClusterOfVersion(t, version, nodes, 1, settings)
	c.restart(c.Nodes()...)
	c.leadFromNode1(1)
	return c
}

// restart gives each node its own clock again.
func (c *timedCluster) restart(ids ...string) {
	stopped := make(map[string]*node)
	for _, id := range ids {
		stopped[id] = c.detach(id)
		c.stop(stopped[id])
	}
	for id, n := range stopped {
		c.settings.Clock = func() time.Time {
			wrong, _ := c.wrong.LoadOrStore(id, time.Duration(0))
			return c.now().Add(wrong.(time.Duration))
		}
		c.settings.PeerClocks = func(ctx context.Context) []clock.Peer {
			return balance.TakeSurvey(ctx, c, c.router.Catalog()).PeerClocks(id)
		}
		c.start(id, n.disk)
	}
}

func (c *timedCluster) now() time.Time { return time.Now().Add(time.Duration(c.passed.Load())) }

func (c *timedCluster) pass(d time.Duration) { c.passed.Add(int64(d)) }

func (c *timedCluster) setWall(id string, wrong time.Duration) { c.wrong.Store(id, wrong) }

// wantRightTime writes to a table without expiry, and checks the Timestamp and the range's times.
func (c *timedCluster) wantRightTime() {
	c.t.Helper()
	before := c.now()
	stamp, err := c.router.Write(c.t.Context(), otherAccount, "plain", []entity.Op{op(entity.InsertOrReplace, "p", "", 0)})
	must.OK(c.t, err)
	state := c.state(1)
	for _, got := range []entity.Ticks{stamp, entity.Ticks(state.Clock), entity.Ticks(state.Closed)} {
		if got != 0 && (got.Time().Before(before.Add(-clock.MaxOffset)) || got.Time().After(c.now().Add(clock.MaxOffset))) {
			c.t.Fatalf("at %v the Timestamp is %v, and the state is %v", c.now(), stamp, state)
		}
	}
}

// withSessions gives the table a time to live of a day, and the entity "a".
func (c *timedCluster) withSessions() *timedCluster {
	must.OK(c.t, c.router.CreateTable(c.t.Context(), otherAccount, "plain"))
	c.createIndexes(tableName, "RowKey")
	must.OK(c.t, c.router.SetExpiry(c.t.Context(), account, tableName, day, ""))
	must.OK(c.t, c.put(entity.Insert, "a"))
	return c
}

// awaitSweeps returns once the leader has had its chances to sweep, which it shows by sweeping outcomes as often.
func (c *timedCluster) awaitSweeps() {
	for range 2 {
		c.wantRightTime()
		index := c.state(1).Index
		must.Await(c.t, "the leader has swept", func() bool { return c.state(1).SweepNext >= index })
	}
}

func TestAJumpOfAYearThatIsPutRightLosesNothing(t *testing.T) {
	t.Parallel()
	for _, trial := range []struct {
		nodes   int
		jumping []string
	}{{1, []string{"1"}}, {2, []string{"1"}}, {2, []string{"1", "2"}}, {3, []string{"1"}}, {3, []string{"1", "2", "3"}}} {
		t.Run(fmt.Sprint(trial.jumping, " of ", trial.nodes), func(t *testing.T) {
			t.Parallel()
			c := newTimedCluster(t, trial.nodes, clusterpb.LatestVersion).withSessions()
			for _, id := range trial.jumping {
				c.setWall(id, year)
			}
			c.awaitSweeps()
			c.want("a")
			if !c.nodeStatus("1").ClockWrong {
				t.Error("the status doesn't name the clock")
			}
			c.pass(50 * time.Minute)
			c.restart("1")
			c.leadFromNode1(1)
			c.wantRightTime()
			must.OK(t, c.put(entity.Insert, "b"))
			c.want("ab")

			for _, id := range trial.jumping {
				c.setWall(id, 0)
			}
			c.wantRightTime()
			c.want("ab")
			must.OK(t, c.put(entity.Merge, "b"))
			must.OK(t, c.put(entity.Insert, "c"))
			c.pass(day)
			c.want("")
		})
	}
}

func TestALoneNodeBelievesASleepAtOnceAndAJumpAfterAnHour(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 1, clusterpb.LatestVersion).withSessions()
	c.pass(7 * day)
	c.wantRightTime()
	c.want("")

	// A paused virtual machine sees only a jump. What it stores meanwhile must get its whole time to live.
	must.OK(t, c.put(entity.Insert, "a"))
	c.setWall("1", 7*day)
	must.OK(t, c.put(entity.Insert, "b"))
	c.want("ab")
	c.pass(clock.Probation)
	c.want("b")
}

func TestReadersOfChangesMissNothingWhileEveryClockIsSetBack(t *testing.T) {
	t.Parallel()
	c, ctx := newTimedCluster(t, 1, clusterpb.LatestVersion), t.Context()
	c.keepHistory(time.Hour)
	c.fill(40)
	c.split(1)
	pin := &clusterpb.JournalPin{Id: 1, Life: pinLife}
	began := must.Get(c.router.PinJournal(ctx, pin))
	before := c.stamp(op(entity.Insert, "p", "before", 1))
	c.setWall("1", -2*day)
	after := c.stamp(op(entity.Insert, "p", "after", 1))

	must.OK(t, must.ErrorOf(c.router.GetAsOf(ctx, account, tableName, "p", "before", nil, before)))
	page := must.Get(c.changes(router.FeedQuery{Start: router.FromTime, Time: began}))
	journal := must.Get(c.router.ReadJournal(ctx, &clusterpb.ReadJournalRequest{Pin: pin.Id, From: keys.JournalAfter(began)}))
	must.Equal(t, []int{len(page.Changes), len(journal.Changes)}, []int{2, 2})
	// A switch-over ends at such a moment.
	moment, _, err := c.router.CutJournal(ctx, pin.Id)
	if must.OK(t, err); min(page.Head, entity.Ticks(journal.Latest), moment) < after {
		t.Errorf("a write at %v is after the feed's head %v, the journal's %v or its cut %v", after, page.Head, entity.Ticks(journal.Latest), moment)
	}

	// The leader has now closed the range itself, at a time that its wall clock has yet to reach.
	for i := range 2 {
		c.stamp(op(entity.Insert, "p", fmt.Sprint("later", i), 1))
		must.Equal(t, len(must.Get(c.changes(router.FeedQuery{Start: router.FromTime, Time: began})).Changes), 3+i)
	}

	// A jump forward must not let a reader take the ranges along.
	c.setWall("1", 2*day)
	ahead := entity.TicksOf(time.Now().Add(time.Hour))
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	_, _ = c.router.Hold(brief, &clusterpb.HoldPast{Id: 1, At: int64(ahead)})
	if closed := entity.Ticks(c.state(1).Closed); closed >= ahead {
		t.Errorf("the range is closed at %v", closed)
	}
}

func TestNodesThatAreDownHaveNoSayInTheTime(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 3, clusterpb.LatestVersion).withSessions()
	for _, id := range []string{"4", "5", "6"} {
		_, err := c.router.ChangeCatalog(t.Context(), &clusterpb.Command{Kind: &clusterpb.Command_ObserveNode{ObserveNode: &clusterpb.Node{Id: id}}})
		must.OK(t, err)
	}
	c.restart("1")
	c.leadFromNode1(1)
	c.want("a")
	c.wantRightTime()
}

func TestUpgradingARangeWhoseClockIsAheadExpiresNothing(t *testing.T) {
	t.Parallel()
	c := newTimedCluster(t, 1, clusterpb.ThirdVersion)
	c.createIndexes(tableName, "RowKey")
	must.OK(t, c.router.SetExpiry(t.Context(), account, tableName, 0, "Until"))
	must.OK(t, c.put(entity.Insert, "a", c.until(day)))
	// In version 3 a kept Timestamp still pushes the range's clock, as a fast clock did.
	ahead := int64(entity.TicksOf(c.now().Add(year)))
	_, err := c.router.CallRange(t.Context(), 1, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: &clusterpb.Command{
		Kind: &clusterpb.Command_Write{Write: &clusterpb.Write{TableId: 1, Ops: []*clusterpb.Write_Op{
			{Kind: uint32(entity.InsertOrReplace), Key: keys.Table{ID: 1, Slots: 1}.Key(keys.Position("p", "")), Timestamp: &ahead},
		}}},
	}}})
	must.OK(t, err)
	must.OK(t, c.put(entity.Merge, "a"))
	c.want("a")

	must.OK(t, must.ErrorOf(c.router.ChangeCatalog(t.Context(), &clusterpb.Command{Kind: &clusterpb.Command_RaiseVersion{RaiseVersion: clusterpb.LatestVersion}})))
	c.version.Store(clusterpb.LatestVersion)
	must.OK(t, c.put(entity.Insert, "b", c.until(2*day)))
	c.want("ab")
	if state := c.state(1); state.Clock <= ahead || state.Closed == 0 {
		t.Errorf("the state is %v", state)
	}
	c.pass(day)
	c.want("b")
}
