// Package monitoring tests what real nodes show an operator: their metrics and logs, and the dashboard and alerts that read them.
package monitoring

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"trestle/test/harness"
	"trestle/test/must"
)

const (
	alertsFile    = "../../deploy/monitoring/alerts.yml"
	dashboardFile = "../../deploy/monitoring/dashboard.json"
	manualFile    = "../../docs/monitoring.md"
	runbookFile   = "../../docs/runbook.md"
)

func TestMain(m *testing.M) { harness.Main(m) }

func startNode(t *testing.T, serveFlags ...string) (*harness.Cluster, *harness.Node) {
	t.Helper()
	cluster := harness.StartCluster(t, harness.Options{Nodes: 1, ServeFlags: serveFlags, InitFlags: []string{"--replicas", "1", "--ranges", "2"}})
	return cluster, cluster.Nodes[0]
}

// writeCertificate returns the flags that serve it.
func writeCertificate(t *testing.T, dir string, expires time.Time) []string {
	t.Helper()
	cert, key := harness.NewCertificate(expires)
	path := must.WriteFile(t, filepath.Join(dir, "tls.pem"), cert+key)
	return []string{"--tls-cert", path, "--tls-key", path}
}

type samples model.Vector

func scrape(t *testing.T, nodes ...*harness.Node) (all samples) {
	t.Helper()
	for _, node := range nodes {
		page, err := node.Probe("/metrics")
		must.OK(t, err)
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(page))
		must.OK(t, err)
		for _, family := range families {
			vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
			must.OK(t, err)
			all = append(all, vector...)
		}
	}
	return all
}

// matching takes a metric's name, and then any number of LABEL=VALUE, with spaces between.
func (s samples) matching(selector string) samples {
	return slices.DeleteFunc(slices.Clone(s), func(sample *model.Sample) bool {
		return slices.ContainsFunc(strings.Fields("__name__="+selector), func(pair string) bool {
			name, value, _ := strings.Cut(pair, "=")
			return string(sample.Metric[model.LabelName(name)]) != value
		})
	})
}

func (s samples) sum(selector string) (sum float64) {
	for _, sample := range s.matching(selector) {
		sum += float64(sample.Value)
	}
	return sum
}

// await waits until each of the nodes reports a value.
func await(t *testing.T, selector string, want float64, nodes ...*harness.Node) {
	t.Helper()
	for _, node := range nodes {
		node.Eventually(fmt.Sprint(selector, " to be ", want), func() error {
			if found := scrape(t, node).matching(selector); len(found) != 1 || float64(found[0].Value) != want {
				return fmt.Errorf("node %d has %v", node.Index, found)
			}
			return nil
		})
	}
}

// awaitAbove waits until the sum over the nodes is above a value.
func awaitAbove(t *testing.T, selector string, floor float64, nodes ...*harness.Node) {
	t.Helper()
	must.Eventually(t, fmt.Sprint(selector, " to pass ", floor), func() error {
		if got := scrape(t, nodes...).sum(selector); got <= floor {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}
