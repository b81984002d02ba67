package inprocess

import (
	"sync"
	"testing"
	"time"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/router"
	"trestle/test/must"
)

// Whenever the primary has chosen a moment, a client writes the next number to an entity, and then to the account.
func TestAPromotionGivesOneMomentOfASchemaThatNeverRests(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx, key := t.Context(), b.keyIn(tableName, 1, "counter")
	var turn sync.Mutex
	var number uint32
	edit := func() {
		defer turn.Unlock()
		number++
		// These fail only as the test ends.
		if b.put(ctx, key, op(entity.InsertOrReplace, "", "", int(number))) == nil {
			_ = b.router.SetServiceProperties(ctx, account, &clusterpb.ServiceProperties{Logging: &clusterpb.ServiceProperties_Logging{RetentionDays: number}})
		}
	}
	b.setIntercept(func(req *clusterpb.CallRequest, call func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		if req.GetCommand().SettlesAt() != 0 && turn.TryLock() {
			edited := make(chan struct{})
			go func() { edit(); close(edited) }()
			select {
			case <-edited:
			case <-time.After(50 * time.Millisecond): // It may be held back until this call has returned.
			}
		}
		return call()
	})
	turn.Lock()
	edit()
	west.catchUp()
	east.destroy()
	b.setIntercept(nil)
	west.promote()
	written := (&bank{cluster: west.cluster, accounts: []router.TableKey{key}}).balances()[0]
	if set := int64(west.router.Catalog().Account(account).Properties.GetLogging().GetRetentionDays()); set != written && set != written-1 {
		t.Errorf("the entity has %d, and the account %d", written, set)
	}
	// The edit that was held back goes on.
	turn.Lock()
	must.Equal(t, b.router.Catalog().Account(account).Properties.Logging.RetentionDays, number)
}

func (b *bank) writeSeveralPages() {
	for i := range 40 {
		large := entity.Op{Kind: entity.InsertOrReplace, Entity: entity.Entity{Properties: []entity.Property{{Name: "B", Value: entity.Binary(make([]byte, 60<<10))}}}}
		must.OK(b.t, b.put(b.t.Context(), b.keyIn(tableName, 1+i%3, "large"), large))
	}
}

func TestAStandbyNoticesAnEditOfTheSchemaThatWasUndone(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{})
	ctx, away := t.Context(), make(chan struct{})
	// The follower's session must go on, since a new one reads the schema in any case.
	var pausing sync.Once
	b.setIntercept(func(req *clusterpb.CallRequest, call func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		if req.GetJournal() != nil {
			pausing.Do(func() { <-away; <-away })
		}
		return call()
	})
	away <- struct{}{}
	began := int64(entity.TicksOf(time.Now()))
	must.OK(t, b.router.SetProtection(ctx, account, tableName, true))
	b.writeSeveralPages()
	must.OK(t, b.router.SetProtection(ctx, account, tableName, false))
	ended := int64(entity.TicksOf(time.Now()))
	west.setIntercept(func(req *clusterpb.CallRequest, call func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		if swap := req.GetCommand().GetSwap(); swap != nil {
			if at := swap.Changes[0].Record.GetSite().GetPosition(); at > began && at < ended {
				t.Error("a run ends while the table was protected, which the standby never heard of")
			}
		}
		return call()
	})
	east.ignoresRenewals.Store(true)
	close(away)
	west.catchUp()
	must.Equal(t, west.everything(), east.everything())
	must.Equal(t, east.tablesSent.Load(), 0)
	must.Await(t, "the primary deletes what was read, with no renewal", func() bool { return b.state(1).Pins[0].Since >= ended })
}

func TestAPromotionBringsBackNothingThatAReplacedRuleHadExpired(t *testing.T) {
	b, east, west := followedBank(t, partition.Config{SweepInterval: time.Hour, Clock: func() time.Time { return time.Now().Add(time.Hour) }})
	ctx := t.Context()
	for _, table := range []string{tableName, otherTable} {
		for id := 1; id <= 3; id++ {
			must.OK(t, b.put(ctx, b.keyIn(table, id, "brief"), entity.Op{Kind: entity.Insert, Entity: entity.Entity{Properties: b.until(time.Minute)}}))
		}
	}
	must.OK(t, b.router.SetExpiry(ctx, account, otherTable, 0, "Until"))
	west.catchUp()
	west.stopKeeper()
	before := len(east.everything())

	// The standby never hears of one rule, which the first range ends before its entity expires, and the others after.
	must.OK(t, b.router.SetExpiry(ctx, account, tableName, 0, "Until"))
	b.setIntercept(func(req *clusterpb.CallRequest, call func() (*clusterpb.CallResponse, error)) (*clusterpb.CallResponse, error) {
		if req.GetCommand().GetConfigureTable() != nil && req.RangeId == 2 {
			b.pass(2 * time.Minute)
		}
		return call()
	})
	must.OK(t, b.router.SetExpiry(ctx, account, tableName, 0, ""))
	b.setIntercept(nil)
	// The router that ends the other rule dies before it has told a range.
	end := &clusterpb.AlterTable{Table: &clusterpb.TableName{Account: account, Name: otherTable}, Change: &clusterpb.AlterTable_SetExpiry{SetExpiry: new(clusterpb.Expiry)}}
	must.OK(t, must.ErrorOf(b.router.ChangeCatalog(ctx, &clusterpb.Command{Kind: &clusterpb.Command_AlterTable{AlterTable: end}})))

	west.keep(west.cluster)
	west.awaitSite("the standby catches up", func(site *clusterpb.Site) bool {
		return site.Synced > int64(entity.TicksOf(time.Now().Add(time.Minute)))
	})
	west.promote()
	must.Equal(t, len(east.everything()), before-5)
	must.Equal(t, west.everything(), east.everything())
}
