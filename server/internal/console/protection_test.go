package console

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
	"trestle/server/internal/balance"
	"trestle/server/internal/standby"
	"trestle/test/must"
)

func ago(d time.Duration) int64 { return int64(entity.TicksOf(time.Now().Add(-d))) }

func catalogOf(version uint32, lastBackup int64, records ...*clusterpb.Record) *registry.Registry {
	update := &clusterpb.SyncResponse{Revision: 1, Whole: true}
	settings := &clusterpb.Settings{Version: version, LastBackup: lastBackup}
	for _, record := range append(records, &clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}}) {
		update.Changes = append(update.Changes, &clusterpb.Change{Record: record})
	}
	catalog := new(registry.Registry)
	catalog.Update(update)
	return catalog
}

func expect(t *testing.T, found []finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range found {
		got = append(got, fmt.Sprintf("%s | %s | %s | %s", f.Subject, f.Level, f.State, f.Detail))
	}
	must.Equal(t, got, want)
}

func TestBackupsAndFollowers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const version = clusterpb.FourthVersion
		expect(t, []finding{
			lastBackup(catalogOf(version, ago(time.Hour))), lastBackup(catalogOf(version, ago(37*time.Hour))), lastBackup(catalogOf(version, 0)),
			lastBackup(catalogOf(version, ago(-time.Hour))), lastBackup(catalogOf(clusterpb.ThirdVersion, 0)),
		},
			"Last backup | fine | recent | It has the data as of 1999-12-31 23:00:00 UTC, 1h ago.",
			"Last backup | warning | old | It has the data as of 1999-12-30 11:00:00 UTC, 37h ago.",
			`Last backup | warning | none | No backup has been recorded. "trestle backup" takes one.`,
			"Last backup | unknown | unknown | Its moment, 2000-01-01 01:00:00 UTC, is in the future, so a clock is or was wrong.",
			`Last backup | unknown | unknown | The cluster records backups only after "trestle cluster upgrade".`)

		catalog := catalogOf(version, 0, (&clusterpb.Link{Id: "l", Pin: 1}).Record(), (&clusterpb.Site{Handback: &clusterpb.Site_Handback{Pin: 2}}).Record())
		pins := []*clusterpb.Lease{{Id: 1}, {Id: 2}, {Id: 3, Since: ago(time.Hour), Lapses: ago(-5 * time.Hour)}, {Id: 4, Since: ago(20 * time.Second)}}
		expect(t, followers(catalog, pins, true),
			"Continuous backup | warning | behind or stopped | It has the changes up to 1999-12-31 23:00:00 UTC, 1h ago. Unless it is heard from, the later ones are dropped by 2000-01-01 05:00:00 UTC.",
			"Continuous backup | fine | following | It has the changes up to 1999-12-31 23:59:40 UTC, 20s ago.")
		expect(t, followers(catalog, nil, false), "Continuous backup | unknown | unknown | It can't be seen until every range has a leader.")
	})
}

func TestAStandbysLagOnEitherSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		of := func(site *clusterpb.Site, links ...*clusterpb.Link) []finding {
			return standbys(standby.StatusOf(&clusterpb.GetSiteResponse{Site: site, Links: links, Now: ago(0)}))
		}
		expect(t, of(nil,
			&clusterpb.Link{Id: "a"},
			&clusterpb.Link{Id: "b", Standby: "west", Renewed: ago(time.Second), Synced: ago(3 * time.Second)},
			&clusterpb.Link{Id: "c", Standby: "west", Renewed: ago(time.Second), Synced: ago(2 * time.Minute)},
			&clusterpb.Link{Id: "d", Standby: "west", Renewed: ago(40 * time.Second), Synced: ago(41 * time.Second)},
			&clusterpb.Link{Id: "e", Standby: "west", Copying: true, Created: ago(0)}),
			"Link a | unused | unused | No standby has used it.",
			"Link b | fine | following | Its standby is west. The lag is 3s. It was last heard from 1s ago.",
			"Link c | warning | behind | Its standby is west. The lag is 2m. It was last heard from 1s ago.",
			"Link d | warning | away | Its standby is west. The lag is 41s. It was last heard from 40s ago.",
			"Link e | warning | copying | Its standby is west. The lag is unknown until it has a whole copy.")
		site := &clusterpb.Site{Mode: clusterpb.Site_MODE_FOLLOWING, Credential: &clusterpb.LinkCredential{Primary: "east"}, Pin: 1, Synced: ago(5 * time.Second)}
		expect(t, of(site), "This cluster | fine | following | It is a standby of east. The lag is 5s.")
		site.Problem = "no answer"
		expect(t, of(site), "This cluster | danger | held up | It is a standby of east. The lag is 5s. The problem: no answer")
		site.Copy = &clusterpb.Site_Copy{Entities: 2}
		expect(t, of(site), "This cluster | danger | held up | It is a standby of east. The lag is 5s. It has copied 2 entities so far. The problem: no answer")
		expect(t, of(&clusterpb.Site{Mode: clusterpb.Site_MODE_DEMOTED}), "This cluster | warning | demoted | It takes no writes.")
	})
}

func TestAScrubThatIsNotKnownIsNotFine(t *testing.T) {
	node := func(name string) *clusterpb.Node {
		return &clusterpb.Node{Name: name, Version: clusterpb.FourthVersion}
	}
	expect(t, scrubs(balance.Scrubs{Ranges: 3, Compared: 2, Oldest: time.Minute, Running: 1, Files: []balance.FileScrub{
		{Node: node("a"), Up: true, Ago: new(time.Hour)}, {Node: node("b"), Up: true, Ago: new(3 * time.Hour)}, {Node: node("c"), Up: true}, {Node: node("d")},
	}}, time.Hour),
		"Replicas | unknown | unknown | 2 of 3 ranges have a result from every replica. The oldest is from 1m ago. Being read now: 1 range.",
		"Files of a | fine | checked | The last check ended 1h ago.",
		"Files of b | warning | overdue | The last check ended 3h ago.",
		"Files of c | unknown | unknown | The first check since the node started has not ended.",
		"Files of d | unknown | unknown | The node is down.")
	expect(t, scrubs(balance.Scrubs{}, time.Hour), "Replicas | unknown | unknown | 0 of 0 ranges have a result from every replica.")
	expect(t, scrubs(balance.Scrubs{Ranges: 2, Compared: 2, Oldest: 3 * time.Hour}, time.Hour),
		"Replicas | warning | overdue | 2 of 2 ranges have a result from every replica. The oldest is from 3h ago.")
	expect(t, scrubs(balance.Scrubs{Ranges: 2, Differing: []uint64{4, 7}}, time.Hour),
		"Replicas | danger | differ | They differ in 2 ranges: 4, 7. 0 of 2 ranges have a result from every replica.")
}

func TestConsumersThatAreBehindComeFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := &clusterpb.Table{Account: "shop", Name: "Orders", Settings: &clusterpb.TableSettings{History: int64(time.Hour / entity.Tick)}, Consumers: []*clusterpb.Consumer{
			{Name: "live", Time: ago(time.Second)}, {Name: "slow", Time: ago(5 * time.Minute)}, {Name: "lost", Time: ago(2 * time.Hour)},
		}}
		found := consumers([]*clusterpb.Table{table})
		expect(t, found,
			"shop/Orders/lost | danger | past the history | It has read up to 1999-12-31 22:00:00 UTC, 2h ago. The table keeps changes for only 1h.",
			"shop/Orders/slow | warning | behind | It has read up to 1999-12-31 23:55:00 UTC, 5m ago. The table keeps changes for 1h.",
			"1 consumer | fine | up to date | The lag is at most 1m.")
		doubt([][]finding{found}, true)
		expect(t, found[2:], "1 consumer | unknown | unknown | The catalog does not answer. By this node's copy, which may be old: The lag is at most 1m.")

		for range shownConsumers {
			table.Consumers = append(table.Consumers, &clusterpb.Consumer{Time: ago(2 * time.Minute)})
		}
		brief := &clusterpb.Table{Account: "shop", Name: "Carts", Settings: &clusterpb.TableSettings{History: int64(time.Second / entity.Tick)}, Consumers: []*clusterpb.Consumer{
			{Name: "lost", Time: ago(5 * time.Second)},
		}}
		found = consumers([]*clusterpb.Table{table, brief})
		must.Equal(t, found[1].Subject, "shop/Carts/lost")
		expect(t, found[shownConsumers:],
			"3 more consumers | warning | behind | Only the first 100 are listed.", "1 consumer | fine | up to date | The lag is at most 1m.")
	})
}
