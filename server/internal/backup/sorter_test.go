package backup

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"trestle/test/must"
)

func TestASorterKeepsTheLastValueOfEachKeyThroughSpillsAndMerges(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	random, s, model := rand.New(rand.NewPCG(1, 1)), newSorter(20<<10), make(map[string]string)
	defer s.close()
	for i := range 30_000 {
		key, value := fmt.Sprint(random.IntN(9000)), strings.Repeat(fmt.Sprint(i, "secret"), random.IntN(12))
		model[key] = value
		must.OK(t, s.add([]byte(key), []byte(value)))
	}
	if s.finish(); len(s.spills) > spillsAtOnce+2 || s.spills[0].merges == 0 || len(s.spills[0].blocks) < 2 {
		t.Fatalf("there are %d spills, and the first is %d blocks from %d merges", len(s.spills), len(s.spills[0].blocks), s.spills[0].merges)
	}
	stored := make([]byte, s.spills[0].blocks[0].size)
	if must.Get(s.spills[0].file.ReadAt(stored, 0)); strings.Contains(string(stored), "secret") {
		t.Error("a temporary file can be read")
	}
	must.Equal(t, len(must.Get(os.ReadDir(temporary))), 0)
	for _, start := range []string{"", "4", "45.", string(s.spills[0].blocks[1].first), "999", "a"} {
		var got, want []string
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if key >= start {
				want = append(want, key+"="+model[key])
			}
		}
		must.OK(t, s.from([]byte(start)).until(nil, func(key, value []byte) error {
			got = append(got, string(key)+"="+string(value))
			return nil
		}))
		if !slices.Equal(got, want) {
			t.Errorf("from %q there are %d pairs, which are not the %d wanted", start, len(got), len(want))
		}
	}
}
