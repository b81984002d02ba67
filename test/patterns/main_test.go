// Package patterns runs the examples of docs/patterns.md against a real node.
package patterns

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/server"
	"trestle/server/servertest"
)

var (
	ctx     = context.Background()
	service *client.Client
)

func TestMain(m *testing.M) {
	node := must(servertest.Run(ctx, 2, server.Config{}))
	service = must(client.New(node.ConnectionString))
	m.Run()
	check(errors.Join(service.Close(), node.Close()))
}

func TestThePageShowsTheCodeThatRuns(t *testing.T) {
	find := func(path, pattern string) (found []string) {
		text := strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n")
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		if len(found) == 0 {
			t.Fatalf("%s has no match for %s", path, pattern)
		}
		return found
	}
	runs := find("helpers_test.go", `(?s)\nimport .*?\n\n(.*)`)
	for _, body := range find("examples_test.go", `(?s)\nfunc Example\w+\(\) \{(\n.*?\n)\}\n`) {
		if !strings.Contains(body, "\n\t// Output:") {
			t.Errorf("an example with no output is never run:%s", body)
		}
		runs = append(runs, strings.ReplaceAll(body, "\n\t", "\n")[1:])
	}
	if diff := cmp.Diff(runs, find("../../docs/patterns.md", "(?s)```go\n(.*?)```")); diff != "" {
		t.Errorf("the code (-that runs +on the page):\n%s", diff)
	}
}
