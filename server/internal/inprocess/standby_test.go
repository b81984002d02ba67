package inprocess

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/server/internal/backup"
	"trestle/server/internal/standby"
	"trestle/test/must"
)

// followedBank returns a primary with a standby that has caught up.
func followedBank(t *testing.T, settings partition.Config) (b *bank, east, west *site) {
	t.Parallel()
	b = newBank(t, 1, func(cfg *partition.Config) { cfg.SweepInterval = settings.SweepInterval })
	east, west = asSite(b.cluster, "east"), newStandby(t, settings)
	west.follow(east)
	west.catchUp()
	return b, east, west
}

func wantRefused(t *testing.T, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if !errcode.Is(err, errcode.InsufficientAccountPermissions) {
			t.Errorf("change %d gave %v, want a refusal", i, err)
		}
	}
}

func TestAStandbyFollowsEveryKindOfChangeAndRefusesItsOwn(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx, r := t.Context(), b.router
	must.Equal(t, west.everything(), east.everything())

	b.keepHistories()
	b.commit(b.transfer(""))
	must.OK(t, r.CreateTable(ctx, otherAccount, "brief"))
	must.OK(t, must.ErrorOf(r.Write(ctx, otherAccount, "brief", hundredRows("p"))))
	must.OK(t, r.StartAccountDeletion(ctx, otherAccount, true))
	must.OK(t, must.ErrorOf(r.FinishAccountDeletion(ctx, otherAccount)))
	must.OK(t, r.RenameTable(ctx, account, otherTable, "renamed"))
	must.OK(t, r.SetProtection(ctx, account, "renamed", true))
	must.OK(t, r.TruncateTable(ctx, account, tableName))
	must.OK(t, b.write(ctx, hundredRows("kept")...))
	must.OK(t, b.write(ctx, hundredRows("cleared")...))
	west.catchUp()
	must.Equal(t, west.everything(), east.everything())

	// The undeleted table's entities were written before its deletion, and are in no later page of the journal.
	west.split(1)
	must.OK(t, r.DeletePartition(ctx, account, tableName, "cleared"))
	must.OK(t, must.ErrorOf(r.UndeleteTable(ctx, account, tableName, 0, "before")))
	west.catchUp()
	must.Equal(t, west.everything(), east.everything())

	for i := range 20 {
		wantRefused(t, west.write(ctx, op(entity.Insert, fmt.Sprint(i), "a", 1)))
	}
	both := []router.TableKey{b.accounts[0], b.accounts[2]}
	wantRefused(t, west.router.CreateTable(ctx, account, "own"), west.router.DeleteTable(ctx, account, tableName), west.router.DeletePartition(ctx, account, tableName, "kept"),
		must.ErrorOf(west.router.Transact(ctx, account, transaction("", both, add(1), add(1)))))
	must.OK(t, must.ErrorOf(west.router.ReadTransaction(ctx, account, both)))
	must.Equal(t, west.everything(), east.everything())
}

// The run has several pages and steps, a truncation, and transactions across the standby's ranges.
func TestAPromotionGivesOneMomentWhereverTheFollowerDies(t *testing.T) {
	t.Parallel()
	nth := func(n int, matches func(*clusterpb.Command) bool) func(*clusterpb.Command) bool {
		return func(cmd *clusterpb.Command) bool {
			if matches(cmd) {
				n--
			}
			return n == 0
		}
	}
	spools := func(cmd *clusterpb.Command) bool {
		return cmd.GetWrite() != nil && len(cmd.GetWrite().Ops[0].Properties) > 100<<10
	}
	applies := func(cmd *clusterpb.Command) bool { return cmd.GetWrite() != nil && !spools(cmd) }
	run := func(cmd *clusterpb.Command) *clusterpb.Site_Run {
		if swap := cmd.GetSwap(); swap != nil {
			return swap.Changes[0].Record.GetSite().GetRun()
		}
		return nil
	}
	type trial struct {
		at        func(*clusterpb.Command) bool
		committed bool
	}
	together(t, map[string]trial{
		"while spooling": {nth(2, spools), false},
		"at the commit":  {func(cmd *clusterpb.Command) bool { return run(cmd) != nil }, false},
		"within a step":  {nth(2, applies), true},
		"between steps":  {func(cmd *clusterpb.Command) bool { return run(cmd).GetApplied() != nil }, true},
	}, func(t *testing.T, c trial) {
		b, ctx := newBank(t, 1), t.Context()
		east, west := asSite(b.cluster, "east"), newStandby(t, partition.Config{})
		west.follow(east)
		west.catchUp()
		west.stopKeeper()
		want, began := east.everything(), entity.TicksOf(time.Now())
		must.OK(t, b.router.TruncateTable(ctx, account, otherTable))
		b.open()
		for i := range 48 {
			large := entity.Op{Kind: entity.InsertOrReplace, Entity: entity.Entity{Properties: []entity.Property{{Name: "B", Value: entity.Binary(make([]byte, 60<<10))}}}}
			must.OK(t, b.put(ctx, b.keyIn(tableName, 1+i%3, fmt.Sprint("large", i%20)), large))
			b.commit(b.transfer(""))
		}
		ended := entity.TicksOf(time.Now())

		via := &dying{cluster: west.cluster, at: c.at}
		west.keep(via)
		must.Await(t, "the follower dies", func() bool { return via.held() != nil })
		east.destroy()
		west.stopKeeper()
		west.keep(west.cluster)
		if moment := west.promote(); c.committed && moment < ended || !c.committed && moment > began {
			t.Errorf("the moment is %v, and the run's changes are from %v to %v", moment, began, ended)
		} else if c.committed {
			want = east.everything()
		}
		must.Equal(t, west.everything(), want)

		// The dead follower's last command arrives after clients have written.
		(&bank{cluster: west.cluster, accounts: b.accounts}).open()
		want = west.everything()
		resp := must.Get(west.Call(ctx, "1", via.held()))
		must.Equal(t, resp.GetOutcome().GetFailure().GetCode(), string(errcode.RecordChanged))
		must.Equal(t, west.everything(), want)
	})
}

func TestAFollowersLateWriteCannotUndoItsSuccessors(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	west.stopKeeper()
	b.commit(b.transfer(""))
	via := &dying{cluster: west.cluster, at: func(cmd *clusterpb.Command) bool {
		return cmd.GetWrite() != nil && cmd.GetWrite().TableId != west.router.Catalog().Site().SpoolId
	}}
	west.keep(via)
	must.Await(t, "the follower dies", func() bool { return via.held() != nil })
	west.stopKeeper()
	west.keep(west.cluster)
	b.commit(b.transfer(""))
	west.catchUp()
	must.OK(t, must.ErrorOf(west.Call(t.Context(), "1", via.held())))
	must.Equal(t, west.everything(), east.everything())
}

func TestAStandbyDeletesNothingByItsOwnClock(t *testing.T) {
	var ahead atomic.Int64
	b, east, west := followedBank(t, partition.Config{SweepInterval: 20 * time.Millisecond, Clock: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	ctx := t.Context()
	must.OK(t, b.router.SetExpiry(ctx, account, tableName, time.Hour, ""))
	must.OK(t, b.router.SetExpiry(ctx, account, otherTable, time.Hour, ""))
	west.catchUp()
	west.stopKeeper()

	must.OK(t, b.router.SetExpiry(ctx, account, tableName, 0, ""))
	// A delete must get through to an entity that the standby takes for expired.
	must.OK(t, b.put(ctx, b.accounts[1], entity.Op{Kind: entity.Delete}))
	must.OK(t, b.router.SetExpiry(ctx, account, otherTable, 0, ""))
	ahead.Store(int64(3 * time.Hour))
	must.Await(t, "the standby hides what has expired", func() bool { return len(west.all(router.Query{})) == 0 })
	for _, key := range b.accounts {
		layout := west.router.Catalog().Table(account, key.Table).Layout
		stored := keys.TableOf(layout).Key(keys.Position(key.PartitionKey, key.RowKey))
		rangeID, _, err := west.router.LeaderOf(ctx, stored)
		must.OK(t, err)
		sweep := &clusterpb.Expire{TableId: layout.Id, Cutoff: int64(entity.TicksOf(time.Now().Add(2 * time.Hour))), Keys: [][]byte{stored}}
		must.OK(t, must.ErrorOf(west.router.CallRange(ctx, rangeID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Command{Command: &clusterpb.Command{Kind: &clusterpb.Command_Expire{Expire: sweep}}}})))
	}

	west.keep(west.cluster)
	west.catchUp()
	west.promote()
	must.Equal(t, len(west.all(router.Query{})), 2)
	must.Equal(t, west.everything(), east.everything())
}

func TestAStandbyThatCopiesAgainKeepsWhatItHadUntilThatIsWhole(t *testing.T) {
	t.Parallel()
	together(t, map[string]bool{"it ends": true, "the primary is lost": false}, func(t *testing.T, ends bool) {
		b, ctx := newBank(t, 1), t.Context()
		east, west := asSite(b.cluster, "east"), newStandby(t, partition.Config{})
		// Each copy stops before its second range.
		var reads atomic.Int64
		proceed := make(chan struct{})
		east.beforeCopy.Store(new(func(ctx context.Context) {
			if reads.Add(1)%3 == 2 {
				select {
				case <-proceed:
				case <-ctx.Done():
				}
			}
		}))
		west.follow(east)
		must.Await(t, "the first copy stops", func() bool { return reads.Load() == 2 })
		must.Equal(t, west.control.Promote(ctx, false), error(standby.ErrNoCopy))
		b.commit(b.transfer(""))
		proceed <- struct{}{}
		west.catchUp()
		want := east.everything()
		must.Equal(t, west.everything(), want)

		west.stopKeeper()
		link := east.router.Catalog().Links()[0]
		must.OK(t, must.ErrorOf(east.router.PinJournal(ctx, &clusterpb.JournalPin{Id: link.Pin, Release: true})))
		b.commit(b.transfer(""))
		if ends {
			must.Await(t, "the primary says so", func() bool { return east.router.Catalog().Link(link.Id).Lost })
		}
		west.keep(west.cluster)
		must.Await(t, "the second copy stops", func() bool { return reads.Load() == 5 })
		b.commit(b.transfer(""))
		must.Equal(t, west.record().IsCopying(), true)
		must.Equal(t, west.everything(), want)
		if ends {
			close(proceed)
			west.catchUp()
			want = east.everything()
		}
		east.destroy()
		west.promote()
		must.Equal(t, west.everything(), want)
		must.Equal(t, len(west.router.Catalog().IncomingTables()), 0)
		// The two tables of the copy that is not used, and the spool, are being purged.
		must.Equal(t, west.router.Catalog().CountDeleted(), 3)
		must.OK(t, west.router.FinishPurges(ctx, west.router.Catalog().AllDeleted()))
		must.Equal(t, west.everything(), want)
	})
}

func TestASwitchOverLosesNothingAndTheOldPrimaryFollowsWithoutACopy(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx := t.Context()
	must.OK(t, b.write(ctx, hundredRows("untouched")...))
	// One transaction has committed and still has its locks. Another has only its locks, and a router that goes on later.
	committed := b.stopped(b.transfer("committed"), afterCommit)
	var others []router.TableKey
	for id := 1; id <= 3; id++ {
		others = append(others, b.keyIn(tableName, id, "other"))
	}
	prepared := b.stopped(transaction("prepared", others, add(1), add(1), add(1)), beforeCommit)
	east.demote()
	wantRefused(t, must.ErrorOf(prepared.finish()), b.router.CreateTable(ctx, account, "late"))
	committed.die()
	b.commit(b.transfer("committed"))

	west.awaitSite("the standby has all", func(site *clusterpb.Site) bool { return site.Demotion == east.record().Term })
	west.promote()
	moved := &bank{cluster: west.cluster, accounts: b.accounts}
	must.Equal(t, moved.balances(), afterTransfers(1))
	must.Equal(t, west.everything(), east.everything())

	moved.commit(moved.transfer(""))
	must.OK(t, west.router.TruncateTable(ctx, account, otherTable))
	west.beforeCopy.Store(new(func(context.Context) { t.Error("the old primary copies") }))
	must.Equal(t, east.follow(west).Resumes, true)
	east.catchUp()
	must.Equal(t, east.everything(), west.everything())
	must.Equal(t, len(east.router.Catalog().Links()), 0)

	// A new link takes the old one's place.
	must.Equal(t, east.follow(west).Resumes, true)
	moved.open()
	east.catchUp()
	must.Equal(t, east.everything(), west.everything())
	must.Equal(t, len(west.router.Catalog().Links()), 1)
}

func TestOnlyOneStandbySucceedsAPrimaryThatIsStillDemoted(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx := t.Context()
	north := newStandbyCalled(t, "north", partition.Config{})
	north.follow(east)
	hasAll := func(site *clusterpb.Site) bool { return site.Demotion == east.record().Term }
	east.demote()
	west.awaitSite("the standby has all", hasAll)

	// The switch-over is called off, and west doesn't hear of that.
	west.stopKeeper()
	east.promote()
	b.commit(b.transfer(""))
	must.Contain(t, fmt.Sprint(west.control.Promote(ctx, true)), "writes that this standby lacks")
	east.demote()
	must.Contain(t, fmt.Sprint(west.control.Promote(ctx, true)), "writes that this standby lacks")

	west.keep(west.cluster)
	west.awaitSite("the standby has all", hasAll)
	north.awaitSite("the other standby has all", hasAll)
	must.OK(t, west.control.Promote(ctx, true))
	must.Contain(t, fmt.Sprint(north.control.Promote(ctx, true)), "standby west has been promoted already")
	must.Equal(t, north.control.Site(ctx, true).Primary.Successor, "west")
	west.promote()
	must.Equal(t, west.record().Lossless, true)

	east.promote()
	must.Equal(t, east.record().Lossless, false)
	east.demote()
	must.Equal(t, east.record().Successor, "")
}

func TestAPrimaryHearsOfAForcedPromotionOnceItIsBack(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx := t.Context()
	north := newStandbyCalled(t, "north", partition.Config{})
	north.follow(east)
	north.catchUp()
	east.destroy()
	west.promote()
	must.Equal(t, west.control.Site(ctx, false).Site.Departure == nil, true)

	east.serve()
	west.awaitSite("the primary is told", func(site *clusterpb.Site) bool { return site.Departure == nil })
	must.Equal(t, len(b.state(1).Pins), 1)
	east.demote()
	north.awaitSite("the other standby has all", func(site *clusterpb.Site) bool { return site.Demotion != 0 })
	must.Equal(t, north.control.Site(ctx, true).Primary.Successor, "west")
	must.Contain(t, fmt.Sprint(north.control.Promote(ctx, true)), "standby west has been promoted already")

	// A drill ends so.
	links := east.links()
	must.OK(t, east.control.RevokeLink(ctx, links[slices.IndexFunc(links, func(l *clusterpb.Link) bool { return l.Successor != "" })].Id))
	must.OK(t, north.control.Promote(ctx, true))
}

func TestAFormerPrimaryClaimsNoMomentOfItsNewOneUntilItsCopyIsWhole(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx := t.Context()
	west.promote()
	b.commit(b.transfer(""))
	rejoin := func() {
		east.demote()
		must.OK(t, must.ErrorOf(east.control.Follow(ctx, &clusterpb.FollowRequest{Credential: west.link(), Replace: true})))
	}
	west.beforeCopy.Store(new(func(ctx context.Context) { <-ctx.Done() }))
	want := east.everything()
	rejoin()
	must.Equal(t, east.record().LastSync(), 0)
	east.promote()
	must.Equal(t, east.record().LastSync(), 0)
	must.Equal(t, east.everything(), want)

	west.beforeCopy.Store(nil)
	rejoin()
	east.catchUp()
	must.Equal(t, east.everything(), west.everything())
	must.Equal(t, int64(east.promote()), east.record().LastSync())
}

func TestNoBackupHasWhatAFollowerWrites(t *testing.T) {
	_, east, west := followedBank(t, partition.Config{})
	ctx := t.Context()
	take := func(from *site) error {
		return must.ErrorOf(backup.Take(ctx, from.backups(func() {}), must.Get(backup.OpenStore(t.TempDir(), "")), backup.TakeOptions{}, &backup.Progress{Notice: func(string) {}}))
	}
	must.Contain(t, fmt.Sprint(take(west)), "is a standby")

	// A continuous backup sleeps through the time in which its cluster is a standby.
	pin := &clusterpb.JournalPin{Id: 7, Life: int64(time.Hour / entity.Tick)}
	start := must.Get(east.router.PinJournal(ctx, pin))
	east.demote()
	must.OK(t, take(east))
	west.awaitSite("the standby has all", func(site *clusterpb.Site) bool { return site.Demotion != 0 })
	west.promote()
	east.follow(west)
	must.OK(t, west.write(ctx, op(entity.Insert, "west", "a", 1)))
	east.catchUp()
	east.promote()
	wantCode(t, must.ErrorOf(east.router.ReadJournal(ctx, &clusterpb.ReadJournalRequest{Pin: pin.Id, From: keys.JournalAfter(start)})), errcode.MomentNotKept)
	must.OK(t, take(east))
}

func TestARecoveredStandbyClaimsNoMomentAndNoLostTable(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	b.commit(b.transfer(""))
	west.catchUp()
	west.stopKeeper()
	survivor := &bank{cluster: west.cluster}
	must.Equal(t, len(survivor.recoverFrom("1").Unknown), 0)
	recovered := asSite(survivor.cluster, "recovered")
	must.Equal(t, recovered.record().LastSync(), 0)
	recovered.follow(east)
	recovered.catchUp()
	must.Equal(t, recovered.everything(), east.everything())
	must.Await(t, "the old link and its pin are gone", func() bool { return len(east.links()) == 1 && len(b.state(1).Pins) == 1 })
	must.Equal(t, east.links()[0].Standby, "recovered")
	must.Equal(t, int64(recovered.promote()), recovered.record().LastSync())
}
