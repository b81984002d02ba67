package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"trestle/server/bench"
)

// report is what a comparison found.
type report struct {
	Setting       setting `json:"setting"`
	Rounds        int     `json:"rounds"`
	Seconds       float64 `json:"seconds"`
	WarmUpSeconds float64 `json:"warm_up_seconds"`
	EntitySize    int     `json:"entity_size"`
	Preloaded     int     `json:"preloaded"`
	Tables        []table `json:"tables"`
}

type table struct {
	Protocol string `json:"protocol"`
	Title    string `json:"title"`
	Peer     string `json:"peer"`
	Rows     []*row `json:"rows"`
}

type row struct {
	Workload string  `json:"workload"`
	Title    string  `json:"title"`
	Clients  int     `json:"clients"`
	Trestle  series  `json:"trestle"`
	Peer     series  `json:"peer"`
	Ceiling  *series `json:"ceiling,omitempty"`
	// Ratio is of Trestle's throughput to the peer's in the same round.
	Ratio  spread  `json:"ratio"`
	Target float64 `json:"-"`
	// Misses says in what ways the target does not hold.
	Misses []string `json:"-"`
}

// series has a figure for each round.
type series struct {
	EntitiesPerSecond []float64 `json:"entities_per_second"`
	P99               []float64 `json:"p99_ms"`
	Errors            int64     `json:"errors"`
}

func (s *series) add(stats bench.Stats) {
	s.EntitiesPerSecond, s.P99 = append(s.EntitiesPerSecond, stats.EntitiesPerSecond), append(s.P99, stats.Latency.P99)
	s.Errors += stats.Errors
}

type spread struct {
	Median float64 `json:"median"`
	Least  float64 `json:"least"`
	Most   float64 `json:"most"`
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func ratios(above, below []float64) spread {
	each := make([]float64, len(above))
	for i := range each {
		each[i] = above[i] / below[i]
	}
	return spread{median(each), slices.Min(each), slices.Max(each)}
}

func (r *row) summarize() {
	r.Ratio, r.Misses = ratios(r.Trestle.EntitiesPerSecond, r.Peer.EntitiesPerSecond), []string{}
	if r.Ratio.Median < r.Target {
		r.Misses = append(r.Misses, "ratio")
	}
	if median(r.Trestle.P99) > median(r.Peer.P99) {
		r.Misses = append(r.Misses, "p99")
	}
	// Refusing the requests that would have been slow is no way to a good p99.
	if r.Trestle.Errors > 0 {
		r.Misses = append(r.Misses, "errors")
	}
	if r.Peer.Errors > 0 {
		r.Misses = append(r.Misses, "the peer's errors spoil the ratio")
	}
}

// speed is the median, as a rate or as the time that a page takes.
func (r row) speed(s *series) string {
	switch {
	case s == nil:
		return "-"
	case r.Workload == "page":
		return fmt.Sprintf("%.1f ms", 1000*bench.PageRows/median(s.EntitiesPerSecond))
	default:
		return grouped(median(s.EntitiesPerSecond)) + "/s"
	}
}

func (r row) verdict() string {
	if len(r.Misses) == 0 {
		return "holds"
	}
	return "missed: " + strings.Join(r.Misses, ", ")
}

// grouped writes a whole number with commas.
func grouped(value float64) string {
	digits := strconv.FormatFloat(value, 'f', 0, 64)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func (r report) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, t := range r.Tables {
		fmt.Fprintf(w, "\n%s (medians; rounds: %d)\n", t.Title, r.Rounds)
		fmt.Fprintf(w, "Work\tTrestle\t%[1]s\tCeiling\tRatio (least to most)\tp99 ms\t%[1]s's\tErrors\t%[1]s's\tTarget\n", t.Peer)
		for _, r := range t.Rows {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%.2f (%.2f to %.2f)\t%.1f\t%.1f\t%d\t%d\t%v, %s\n", r.Title, r.speed(&r.Trestle), r.speed(&r.Peer), r.speed(r.Ceiling),
				r.Ratio.Median, r.Ratio.Least, r.Ratio.Most, median(r.Trestle.P99), median(r.Peer.P99), r.Trestle.Errors, r.Peer.Errors, r.Target, r.verdict())
		}
	}
	return w.Flush()
}
