package monitoring

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"trestle/server/devissuer"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

var (
	metricName = regexp.MustCompile(`\b(?:trestle|go|process)_[a-z0-9_]*[a-z0-9]\b`)
	// The quotes are escaped in the dashboard.
	labelMatcher  = regexp.MustCompile(`\b(status|operation|protocol|result|reason|queue)(?:=~|!~|=)\\?"([^"\\]*)`)
	histogramPart = regexp.MustCompile(`_(bucket|sum|count)$`)
)

func TestEveryMetricThatIsNamedExistsAndEveryOneIsDocumented(t *testing.T) {
	t.Parallel()
	_, plain := startNode(t)
	must.OK(t, driver.GRPC(t, plain.Endpoint).CreateTable(t.Context(), "things"))
	must.OK(t, harness.Client(t, plain.Endpoint).Table("things").SetHistory(t.Context(), time.Hour))
	plain.Shell(t).Run("changes", "things", "--consumer", "audit")
	issuer, stop, err := devissuer.Serve(harness.Address(0))
	must.OK(t, err)
	t.Cleanup(stop)
	_, secure := startNode(t, append(writeCertificate(t, t.TempDir(), time.Now()), "--oidc-issuer", issuer.URL(), "--oidc-audience", devissuer.Audience)...)
	awaitAbove(t, "trestle_cluster_ranges", 0, plain)

	names, labels, docs := map[string]bool{}, map[string]bool{}, must.ReadFile(t, manualFile)+must.ReadFile(t, runbookFile)
	for _, sample := range scrape(t, plain, secure) {
		name := string(sample.Metric[model.MetricNameLabel])
		names[name] = true
		if !strings.HasPrefix(name, "trestle_") {
			continue
		}
		for label, value := range sample.Metric {
			labels[string(label+"="+model.LabelName(value))] = true
			fixed := !slices.Contains([]model.LabelName{"le", "node_id", "cluster_id", "account", "table", "consumer"}, label)
			if word := "`" + histogramPart.ReplaceAllString(string(value), "") + "`"; fixed && !strings.Contains(docs, word) {
				t.Errorf("the docs don't mention %s, of %v", word, sample.Metric)
			}
		}
	}

	for _, file := range []string{alertsFile, dashboardFile, manualFile, runbookFile} {
		text, isProse := must.ReadFile(t, file), strings.HasSuffix(file, ".md")
		named := metricName.FindAllString(text, -1)
		if len(named) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range named {
			if !names[name] && (!isProse || !names[name+"_bucket"]) {
				t.Errorf("%s names %s, which no node has", file, name)
			}
		}
		for _, match := range labelMatcher.FindAllStringSubmatch(text, -1) {
			for value := range strings.SplitSeq(match[2], "|") {
				if !labels[match[1]+"="+value] {
					t.Errorf("%s selects %s=%s, which no metric has", file, match[1], value)
				}
			}
		}
	}
}

func TestEveryAlertHasItsSectionInTheRunbookAndATest(t *testing.T) {
	rules, tests := strings.Split(must.ReadFile(t, alertsFile), "- alert: ")[1:], must.ReadFile(t, "testdata/alerts_test.yml")
	sections := regexp.MustCompile(`(?m)^## (.*)$`).FindAllStringSubmatch(must.ReadFile(t, runbookFile), -1)
	if len(rules) == 0 || len(rules) != len(sections) {
		t.Errorf("there are %d alerts and %d sections", len(rules), len(sections))
	}
	for _, rule := range rules {
		name, _, _ := strings.Cut(rule, "\n")
		if !slices.ContainsFunc(sections, func(section []string) bool { return section[1] == name }) {
			t.Errorf("%s has no section", name)
		}
		if !strings.Contains(rule, "runbook: docs/runbook.md#"+strings.ToLower(name)+"\n") {
			t.Errorf("%s doesn't link to its section", name)
		}
		if !strings.Contains(tests, "- alertname: "+name+"\n") || !strings.Contains(tests, "- {alertname: "+name+",") {
			t.Errorf("%s needs a test in which it fires, and one in which it doesn't", name)
		}
	}
}
