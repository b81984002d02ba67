package balance

import (
	"fmt"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

func TestScrubsCountOnlyWhatEveryVoterReports(t *testing.T) {
	s := newScrubbed()
	s.reports[0].FilesCheckedAgo = new(int64(time.Minute))
	s.replica(1).Scrubbing, s.replica(2).Scrubs[0].Checksum = true, 2
	got := s.survey().Scrubs()
	must.Equal(t, fmt.Sprint(got.Ranges, got.Compared, got.Oldest.Round(time.Second), got.Running, got.Differing, *got.Files[0].Ago, got.Files[1].Ago == nil), "2 2 1h0m0s 1 [1] 1m0s true")

	s.reports = s.reports[:2]
	got = s.survey().Scrubs()
	must.Equal(t, fmt.Sprint(got.Ranges, got.Compared, len(got.Files), got.Files[2].Up), "2 0 3 false")
}

func TestAPinCountsAsItsLeastAdvancedRangeHasIt(t *testing.T) {
	s := newScrubbed()
	for _, report := range s.reports {
		for i, pins := range [][]*clusterpb.Lease{{{Id: 1, Since: 20}, {Id: 2, Since: 5}, {Id: 3, Since: 8}}, {{Id: 1, Since: 10}, {Id: 3, Since: 9}}} {
			replica := report.Replicas[i]
			replica.RangeId += 10
			replica.State.Range.Id, replica.State.Pins = replica.RangeId, pins
		}
	}
	pins, known := s.survey().Pins()
	must.Equal(t, fmt.Sprint(known, len(pins), pins[0].Id, pins[0].Since, pins[1].Id, pins[1].Since), "true 2 3 8 1 10")

	s.replica(0).Leader = nil
	_, known = s.survey().Pins()
	must.Equal(t, known, false)
}
