// Package manual checks the project's pages.
package manual

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"trestle/test/must"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	code        = regexp.MustCompile("(?s)```.*?```")
	punctuation = regexp.MustCompile(`[^-\w ]`)
)

func prose(t *testing.T, page string) string {
	return code.ReplaceAllString(must.ReadFile(t, page), "")
}

func anchors(t *testing.T, page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsInTheReadme(t *testing.T) {
	t.Chdir("../..")
	manual := must.Get(filepath.Glob("docs/*.md"))
	for _, page := range manual {
		must.Contain(t, prose(t, "README.md"), "("+filepath.ToSlash(page)+")")
	}
	for _, page := range slices.Concat(manual, must.Get(filepath.Glob("*.md")), []string{"test/README.md", "test/bench/README.md"}) {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			name, anchor, _ := strings.Cut(match[1], "#")
			if strings.Contains(name, "://") {
				continue
			}
			target := filepath.Join(filepath.Dir(page), cmp.Or(name, filepath.Base(page)))
			if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, which is not there", page, match[1])
			}
		}
	}
}
