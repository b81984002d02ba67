package main

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/server/bench"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == etcdCommand || os.Args[1] == ceilingCommand) {
		main()
		return
	}
	m.Run()
}

func TestPeersGiveRightAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		start     system
		workloads string
	}{
		"etcd":    {startEtcd, "insert read batch page update ycsb-a ycsb-e"},
		"ceiling": {startCeiling, "insert read batch page"},
	} {
		l := &lab{data: t.TempDir()}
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
	svg, err := drawChart(report{Tables: []table{{Rows: []row{r}}}})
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
