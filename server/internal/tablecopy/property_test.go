package tablecopy

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	stored "trestle/proto/entity"
	"trestle/proto/filter"
	"trestle/test/must"
)

var seeds = flag.Int("seeds", 8, "how many seeds each property test tries")

// eachSeed repeats a test's choices, though not the order of its requests.
func eachSeed(t *testing.T, test func(p *pair, random *rand.Rand)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			p, random := newPair(t), rand.New(rand.NewPCG(uint64(seed), 0))
			for _, c := range []*cosmos{p.source, p.target} {
				c.pageSize, c.tables["orders"] = 2+random.IntN(12), map[key]document{}
			}
			test(p, random)
		})
	}
}

// scramble needs the lock. Half of its writes have Timestamps of some age.
func (c *cosmos) scramble(random *rand.Rand, writes int, age time.Duration) {
	partitions := []string{"", "big", "big", "big", "big", "it's", "é", "😀", "\uff5e", "z"}
	for range writes {
		k := key{partitions[random.IntN(len(partitions))], strings.TrimPrefix(fmt.Sprint(random.IntN(25)), "0")}
		if random.IntN(4) == 0 {
			delete(c.tables["orders"], k)
		} else {
			c.set("orders", k, fmt.Sprint(random.IntN(3)), time.Duration(random.IntN(2))*age)
		}
	}
}

func TestAMirrorMakesExactlyTheChangesThatAreNeeded(t *testing.T) {
	eachSeed(t, func(p *pair, random *rand.Rand) {
		p.Mirror = true
		p.source.with(func() { p.source.scramble(random, random.IntN(200), 0) })
		p.target.with(func() { p.target.scramble(random, random.IntN(3)*60, 0) })
		source, target, writes := p.source.values("orders"), p.target.values("orders"), p.target.writes
		var want Changes
		wantLines := map[key]string{}
		for k, value := range source {
			if old, found := target[k]; !found {
				want.Added, wantLines[k] = want.Added+1, "add"
			} else if old != value {
				want.Changed, wantLines[k] = want.Changed+1, "change"
			}
		}
		for k := range target {
			if _, found := source[k]; !found {
				want.Deleted, wantLines[k] = want.Deleted+1, "delete"
			}
		}
		var report bytes.Buffer
		p.Report = &report
		must.Equal(p.t, p.succeeds().Changes, want)
		p.wantEqual("orders", "orders")
		must.Equal(p.t, p.target.writes-writes, len(wantLines))
		lines := map[key]string{}
		for text := range bytes.Lines(report.Bytes()) {
			var line reportLine
			must.OK(p.t, json.Unmarshal(text, &line))
			lines[key{*line.PartitionKey, *line.RowKey}] += line.Action
		}
		must.Equal(p.t, lines, wantLines)
	})
}

// Runs are stopped at random requests, and some lose their ledger or get an older one, while writers work on both sides.
func TestFollowingEndsExact(t *testing.T) {
	eachSeed(t, func(p *pair, random *rand.Rand) {
		var finishing atomic.Bool
		p.Follow = &Follow{Interval: time.Millisecond, Overlap: time.Duration(random.IntN(2)) * time.Minute, Finishing: finishing.Load}
		p.source.with(func() { p.source.scramble(random, 150, time.Hour) })
		p.counts = random.IntN(2) == 0
		older := p.t.TempDir()
		for runsLeft := random.IntN(4); runsLeft >= 0; runsLeft-- {
			ctx, kill := context.WithCancel(p.t.Context())
			var requestsLeft atomic.Int64
			requestsLeft.Store(10 + random.Int64N(500))
			for c, rarity := range map[*cosmos]int{p.source: 4, p.target: 25} {
				random := rand.New(rand.NewPCG(uint64(requestsLeft.Load()), uint64(rarity)))
				// No overlap reaches this far back.
				age := time.Hour
				if c == p.target && p.counts {
					age = 0
				}
				c.intercept(func(http.ResponseWriter, *http.Request) bool {
					if left := requestsLeft.Add(-1); left > 0 && random.IntN(rarity) == 0 {
						c.now = c.now.Add(time.Duration(random.IntN(2)) * time.Minute)
						c.scramble(random, 1, age)
					} else if left == 0 && runsLeft > 0 {
						kill()
					} else if left == 0 {
						finishing.Store(true)
					}
					return false
				})
			}
			_, err := p.run(ctx)
			kill()
			if runsLeft == 0 {
				must.OK(p.t, err)
			} else if err == nil {
				p.t.Fatal("a run that was stopped claims success")
			}
			if random.IntN(2) == 0 {
				p.CheckpointDir, older = older, p.CheckpointDir
			}
		}
		p.wantEqual("orders", "orders")
	})
}

func TestALastPassReadsOnlyKeysAndWhatHasChanged(t *testing.T) {
	eachSeed(t, func(p *pair, random *rand.Rand) {
		p.source.with(func() { p.source.scramble(random, 300, time.Hour) })
		p.source.pageSize = 3
		var finishing atomic.Bool
		p.Follow = &Follow{Interval: time.Millisecond, Finishing: finishing.Load}
		ctx, kill := context.WithCancel(p.t.Context())
		defer kill()
		p.source.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("$select") {
				kill()
			}
			return false
		})
		_, _ = p.run(ctx) // It is stopped once it has copied everything.

		ranges, writes := map[string]bool{}, p.target.writes
		p.source.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if q := r.URL.Query(); q.Has("$select") {
				ranges[q.Get("$filter")] = true
			} else if isListing(r) {
				p.t.Errorf("the last pass read %s", r.URL)
			}
			return false
		})
		p.source.with(func() { p.source.set("orders", key{"big", "new"}, "v", time.Hour) })
		finishing.Store(true)
		must.Equal(p.t, p.succeeds().Changes, Changes{Added: 1})
		must.Equal(p.t, p.target.writes-writes, 1)
		if p.wantEqual("orders", "orders"); len(ranges) < 4 {
			p.t.Errorf("the keys were read in the ranges %v", ranges)
		}
	})
}

func TestRangesCoverEveryKeyWhateverTheOrderOfTheCuts(t *testing.T) {
	eachSeed(t, func(p *pair, random *rand.Rand) {
		p.source.with(func() { p.source.scramble(random, 100, 0) })
		keys := slices.SortedFunc(maps.Keys(p.source.values("orders")), key.compare)
		var cuts []key
		for range rangesAtOnce {
			cuts = append(cuts, keys[random.IntN(len(keys))])
		}
		if random.IntN(2) == 0 {
			slices.SortFunc(cuts, key.compare)
		}
		for _, k := range keys {
			e := stored.Entity{PartitionKey: k.Partition, RowKey: k.Row}
			if !slices.ContainsFunc(rangeFilters(cuts), func(text string) bool { return must.Get(filter.Parse(text)).Match(&e) }) {
				p.t.Errorf("%v is in none of %q", k, rangeFilters(cuts))
			}
		}
	})
}

func TestIDsWithOneHashAreToldApart(t *testing.T) {
	var listed [][]byte
	for _, row := range []string{"a", "b", "a"} {
		record := appendSighting(nil, len(listed)/2, entity{key: key{"p", row}, etag: row}, true)
		clear(record[:hashBytes])
		listed = append(listed, record)
	}
	g := surveyGroup{places: map[uint64]int{}}
	g.load(slices.Values(listed))
	must.Equal(t, len(g.rows), 2)
	must.Equal(t, g.rows[0].sides[targetSide].version, versionOf("a"))
}

func TestASpoolGivesBackEachRecordInSmallGroups(t *testing.T) {
	s := &spool{dir: t.TempDir(), groupBytes: 20 << 10}
	var want, got []string
	for i := range 3000 {
		record := key{strings.Repeat("p", 100), fmt.Sprint(i)}.appendID(nil)
		record[0] = []byte{0, 7, 0xff}[i%3]
		must.OK(t, s.add(record))
		want = append(want, string(record))
	}
	must.OK(t, s.groups(func(prefix []byte, records iter.Seq[[]byte]) error {
		size := 0
		for record := range records {
			if got, size = append(got, string(record)), size+len(record); !bytes.HasPrefix(record, prefix) || size > s.groupBytes {
				return fmt.Errorf("the group %x has %x, after %d bytes", prefix, record, size)
			}
		}
		return nil
	}))
	slices.Sort(want)
	slices.Sort(got)
	must.Equal(t, got, want)
	must.OK(t, s.close())
	must.Equal(t, len(must.Get(os.ReadDir(s.dir))), 0)
}
