package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/server/bench"
	"trestle/test/must"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == etcdCommand || os.Args[1] == ceilingCommand) {
		main()
		return
	}
	m.Run()
}

// newLab does without t.TempDir, which the user that PostgreSQL runs as may not be able to reach.
func newLab(t *testing.T) *lab {
	data, err := os.MkdirTemp("", "bench")
	must.OK(t, err)
	t.Cleanup(func() { must.OK(t, os.RemoveAll(data)) })
	must.OK(t, os.Chmod(data, dataMode))
	return &lab{data: data}
}

func TestEachSystemGivesRightAnswers(t *testing.T) {
	l := newLab(t)
	l.trestle = filepath.Join(t.TempDir(), "trestle")
	if output, err := exec.Command("go", "-C", "../..", "build", "-o", l.trestle, "./server/cmd/trestle").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for name, c := range map[string]struct {
		start     system
		workloads string
	}{
		"trestle":  {l.dev(1), "insert read batch page"},
		"etcd":     {startEtcd, "insert read batch page update ycsb-a ycsb-e"},
		"postgres": {l.startPostgres, "insert read batch"},
		"ceiling":  {startCeiling, "insert read batch page"},
	} {
		err := l.with(t.Context(), c.start, func(s *server) error {
			s.scanInTurn(etcdNodes)
			store, err := s.open("")
			if err != nil {
				return err
			}
			defer store.Close()
			for kind := range strings.FieldsSeq(c.workloads) {
				plan := bench.Plan{Workload: kind, Clients: 3, Duration: 300 * time.Millisecond, SkipAudit: name == "ceiling"}
				result, err := bench.Run(t.Context(), store, bench.Config{Plan: plan, Dataset: onePartition, Preload: bench.DefaultEntities}, nil)
				if err != nil || result.Err() != nil || result.Errors > 0 {
					t.Errorf("%s, %s: got %v and %+v, want only successes", name, kind, err, result.Counts)
				}
			}
			return nil
		})
		if left, _ := os.ReadDir(l.data); err != nil || len(left) > 0 {
			t.Errorf("%s: got %v, and %v is left", name, err, left)
		}
	}
}

func TestPostgresCommitsWholeBatchesOnAQuorum(t *testing.T) {
	l, ctx := newLab(t), t.Context()
	must.OK(t, l.with(ctx, l.startPostgres, func(s *server) error {
		store := postgresStore(s.postgresURL())
		if err := store.Create(ctx); err != nil {
			return err
		}
		session := store.Session(0).(*postgresSession)
		defer session.Close()
		first, second := onePartition.Row(0), onePartition.Row(1)
		if err := session.Insert(ctx, second); err != nil {
			return err
		}
		if err := session.InsertBatch(ctx, []bench.Row{first, second}); !errors.Is(err, bench.ErrWrong) {
			t.Errorf("a batch with a key that exists: got %v", err)
		}
		if _, _, err := session.Get(ctx, first.Key); !errors.Is(err, bench.ErrWrong) {
			t.Errorf("a read from the batch that failed: got %v", err)
		}
		if err := session.InsertBatch(ctx, []bench.Row{first}); err != nil {
			return err
		}
		var got string
		err := session.conn.QueryRow(ctx, `SELECT concat_ws(' ', current_setting('fsync'), current_setting('synchronous_commit'),
			(SELECT string_agg(sync_state, ' ') FROM pg_stat_replication),
			(SELECT count(*) FROM pg_prepared_statements WHERE statement = ANY($1)))`, []string{postgresInsert, postgresBatch, postgresGet}).Scan(&got)
		if want := "on on quorum quorum 3"; got != want {
			t.Errorf("fsync, synchronous_commit, the standbys and the prepared statements are %q, want %q", got, want)
		}
		return err
	}))
}

func TestAMissingPostgresIsNamedBeforeAnythingRuns(t *testing.T) {
	err := runCompare(t.Context(), []string{"-postgres", t.TempDir(), "-data", t.TempDir()})
	must.Contain(t, fmt.Sprint(err), "conda-forge postgresql", "-peers")
}

func TestOneRunOfTrestleServesEachPeerOfItsSetup(t *testing.T) {
	peers := []peer{{name: etcd, setup: threeNodes}, {name: azurite, setup: oneNode}, {name: postgres, setup: threeNodes}}
	tables, comparisons := new(comparer).arrange(peers, works[2:])
	var runs, rows []string
	for _, one := range comparisons {
		for _, side := range one.sides {
			runs = append(runs, one.workload+" "+side.name)
			for _, into := range side.into {
				into.add(bench.Stats{EntitiesPerSecond: float64(len(runs))})
			}
		}
	}
	for _, table := range tables {
		for _, r := range table.Rows {
			rows = append(rows, fmt.Sprint(table.Peer, " ", r.Workload, r.Trestle.EntitiesPerSecond, r.Peer.EntitiesPerSecond, r.Target))
		}
	}
	must.Equal(t, runs, []string{
		"batch etcd", "batch Trestle", "batch PostgreSQL", "page Trestle", "page etcd", "batch Trestle", "batch Azurite", "page Trestle", "page Azurite",
	})
	must.Equal(t, rows, []string{
		"etcd batch[2] [1] 2", "etcd page[4] [5] 1.25", "Azurite batch[6] [7] 8", "Azurite page[8] [9] 5", "PostgreSQL batch[2] [3] 1",
	})
}

// sampleRow's median ratio is 2, though the ratio of its medians is 3.
func sampleRow() row {
	return row{
		Title: "A & B", Target: 2,
		Trestle: series{EntitiesPerSecond: []float64{1000, 3000, 8000}, P99: []float64{1, 5, 90}},
		Peer:    series{EntitiesPerSecond: []float64{1000, 500, 4000}, P99: []float64{5, 5, 5}},
	}
}

func TestVerdicts(t *testing.T) {
	for want, change := range map[string]func(*row){
		"holds":          func(*row) {},
		"missed: ratio":  func(r *row) { r.Target = 2.5 },
		"missed: p99":    func(r *row) { r.Trestle.P99[1] = 5.1 },
		"missed: errors": func(r *row) { r.Trestle.Errors = 1 },
	} {
		r := sampleRow()
		change(&r)
		if r.summarize(); r.verdict() != want || r.Ratio != (spread{2, 1, 6}) {
			t.Errorf("got %q with %+v, want %q", r.verdict(), r.Ratio, want)
		}
	}
}

func TestChartIsDrawnToScale(t *testing.T) {
	r := sampleRow()
	r.summarize()
	svg, err := drawChart(report{Tables: []table{{Rows: []*row{&r}}}})
	if err != nil {
		t.Fatal(err)
	}
	type bar struct {
		Width float64 `xml:"width,attr"`
	}
	var drawn struct {
		Bars []bar `xml:"g>g>rect"`
	}
	if err := xml.Unmarshal(svg, &drawn); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]bar{{133.3}, {66.7}}, drawn.Bars); diff != "" || !strings.Contains(string(svg), "Trestle 3,000/s") {
		t.Errorf("bars (-want +got):\n%s\nin %s", diff, svg)
	}
}

func TestCountersAreSummedOverLabels(t *testing.T) {
	metrics := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "# TYPE sent_total counter\nsent_total{kind=\"a b\"} 2\nsent_total{kind=\"c\"} 1e3\nsent_total_bytes 7\n")
	}))
	defer metrics.Close()
	if sum, err := readCounter(t.Context(), metrics.URL, "sent_total"); sum != 1002 || err != nil {
		t.Errorf("got %v and %v, want 1002", sum, err)
	}
	if _, err := readCounter(t.Context(), metrics.URL, "absent_total"); err == nil {
		t.Error("a counter that is absent was read")
	}
}
