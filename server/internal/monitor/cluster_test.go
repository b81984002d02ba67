package monitor

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/clusterpb"
)

func TestClusterHealthFollowsTheSurvey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status, surveys, registry := &clusterpb.StatusResponse{}, 0, prometheus.NewPedanticRegistry()
		registry.MustRegister(NewCluster("a", func() *clusterpb.StatusResponse { surveys++; return status }))
		expect := func(want map[string]float64) {
			t.Helper()
			families, err := registry.Gather()
			got := make(map[string]float64)
			for _, family := range families {
				got[family.GetName()] = family.Metric[0].Gauge.GetValue()
			}
			if diff := cmp.Diff(want, got); diff != "" || err != nil {
				t.Error(diff, err)
			}
		}
		expect(map[string]float64{})

		three := &clusterpb.RangeDescriptor{Members: []*clusterpb.Member{{Voter: true}, {Voter: true}, {Voter: true}}}
		status = &clusterpb.StatusResponse{
			LastBackup: 1_800_000_000 * 1e7,
			Nodes: []*clusterpb.NodeStatus{
				{Node: &clusterpb.Node{Id: "a"}, Up: true, Replicas: 4, ClockWrong: true},
				{Node: &clusterpb.Node{Id: "b"}, Up: true, Replicas: 4, ClockWrong: true},
				{Node: &clusterpb.Node{Id: "lost"}, Replicas: 3},
				{Node: &clusterpb.Node{Id: "drained"}},
			},
			Ranges: []*clusterpb.RangeStatus{
				{Range: three, Wanted: 3, Leader: "a", Healthy: []string{"a", "b", "c"}, Size: 10, HotPartition: &clusterpb.Partition{}},
				{Range: three, Wanted: 3, Leader: "a", Healthy: []string{"a", "b"}, Size: 20, Differing: []*clusterpb.Copy{{}, {}}, ClockAhead: 1},
				{Range: three, Wanted: 3, Leader: "a", Healthy: []string{"a"}, ClockAhead: 1},
				{Range: three}, // Without the catalog, a node doesn't know how many are wanted.
			},
		}
		expect(map[string]float64{})
		time.Sleep(surveyLifetime)
		expect(map[string]float64{
			"trestle_cluster_ranges": 4, "trestle_cluster_leaderless_ranges": 2, "trestle_cluster_under_replicated_ranges": 3,
			"trestle_cluster_unsplittable_ranges": 1, "trestle_cluster_nodes_down": 1, "trestle_cluster_data_bytes": 30, "trestle_clock_wrong": 1,
			"trestle_cluster_differing_ranges": 1, "trestle_cluster_ranges_ahead": 2, "trestle_cluster_last_backup_timestamp_seconds": 1_800_000_000,
		})
		if surveys != 2 {
			t.Errorf("there were %d surveys", surveys)
		}
	})
}
