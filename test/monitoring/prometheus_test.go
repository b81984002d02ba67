//go:build monitoring

package monitoring

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"trestle/server"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/ledger"
	"trestle/test/must"
)

func TestAlertsFireAndStayQuiet(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", alertsFile}, {"test", "rules", "testdata/alerts_test.yml"}} {
		if output, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}

// startPrometheus runs it with the manual's configuration, and returns a function that counts a query's results.
func startPrometheus(t *testing.T, nodes []*harness.Node) func(query string) (int, error) {
	var targets []string
	for _, node := range nodes {
		targets = append(targets, node.Address(server.AdminPortOffset))
	}
	dir, address := t.TempDir(), harness.Address(harness.Ports(t))
	config := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(must.ReadFile(t, manualFile))[1]
	config = regexp.MustCompile(`targets: .*`).ReplaceAllString(config, "targets: ["+strings.Join(targets, ", ")+"]")
	config = "global: {evaluation_interval: 1s}\n" + strings.Replace(config, "15s", "1s", 1)
	must.WriteFile(t, filepath.Join(dir, "prometheus.yml"), config)
	must.WriteFile(t, filepath.Join(dir, "alerts.yml"), must.ReadFile(t, alertsFile))
	cmd := exec.Command("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	cmd.Dir = dir
	harness.Start(t, "prometheus", cmd)

	return func(query string) (int, error) {
		response, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []any }
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
			return 0, errors.Join(err, errors.New(answer.Error))
		}
		return len(answer.Data.Result), nil
	}
}

func TestPrometheusFillsEveryPanelAndSeesALostNode(t *testing.T) {
	t.Parallel()
	nodes := harness.StartCluster(t, harness.Options{}).Nodes
	d := driver.GRPC(t, nodes[0].Endpoint)
	writer := ledger.New(t, d, "ledger").StartWriter(d)
	count := startPrometheus(t, nodes)
	awaitResults := func(query string, wanted bool) {
		t.Helper()
		must.Eventually(t, query, func() error {
			if n, err := count(query); err != nil || n > 0 != wanted {
				return errors.Join(err, fmt.Errorf("it has %d results", n))
			}
			return nil
		})
	}

	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	must.OK(t, json.Unmarshal([]byte(must.ReadFile(t, dashboardFile)), &dashboard))
	variables := strings.NewReplacer("$namespace", ".*", "$job", "trestle", "$instance", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			awaitResults(variables.Replace(target.Expr), true)
		}
	}
	must.OK(t, writer.Stop())

	// Those left out depend on the machine that runs the test.
	awaitResults(`ALERTS{alertname!~"TrestleDisk(FillingUp|Slow)|TrestleRequestsSlow"}`, false)
	nodes[2].Kill()
	for _, alert := range []string{"TrestleNodeDown", "TrestleRangesUnderReplicated", "TrestleScrapeFailing"} {
		awaitResults(`ALERTS{alertname="`+alert+`"}`, true)
	}
}
