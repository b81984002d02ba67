// Package patterns runs the examples of docs/patterns.md against a real node.
package patterns

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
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

func TestThePageNamesEachExampleThatRuns(t *testing.T) {
	page, code := string(must(os.ReadFile("../../docs/patterns.md"))), string(must(os.ReadFile("examples_test.go")))
	var runs, named []string
	for _, example := range regexp.MustCompile(`(?s)\nfunc Example_(\w+)\(\) \{(.*?)\n\}`).FindAllStringSubmatch(code, -1) {
		if runs = append(runs, example[1]); !strings.Contains(example[2], "\t// Output:") {
			t.Errorf("%s has no output, and so is never run", example[1])
		}
	}
	for _, name := range regexp.MustCompile("`([a-z][A-Za-z]+)`").FindAllStringSubmatch(page, -1) {
		named = append(named, name[1])
	}
	slices.Sort(runs)
	slices.Sort(named)
	if diff := cmp.Diff(runs, named); diff != "" || len(runs) == 0 {
		t.Errorf("the examples (-that run +on the page):\n%s", diff)
	}
}
