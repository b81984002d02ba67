package filter

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

func TestPlanningIsBoundedHoweverManyIndexesFitEachOperand(t *testing.T) {
	var indexes []*clusterpb.Index
	for n := range entity.MaxProperties {
		indexes = append(indexes, &clusterpb.Index{Property: fmt.Sprint("A,B,C,D", n)})
	}
	f, err := Parse("A eq 1" + strings.Repeat(" or A eq 2", MaxBytes/10-1))
	if err != nil {
		t.Fatal(err)
	}
	// Each index that is weighed for an operand takes memory, which unlike time is the same on every machine.
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	covers := f.Planner(entity.Rules{}, indexes).Covers()
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; len(covers) != 1 || len(covers[0]) != 2 || taken > 32<<20 {
		t.Errorf("planning took %d bytes, and found %v", taken, covers)
	}
}
