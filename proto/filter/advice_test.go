package filter

import (
	"fmt"
	"strings"
	"testing"

	"trestle/proto/entity"
)

func TestAdviceForAShape(t *testing.T) {
	for _, c := range []struct{ shape, order, existing, want string }{
		{"", "", "", "{[] [] false}"},
		{"Status eq ?", "", "", "{[] [Status] false}"},
		{"Paid", "", "", "{[] [Paid] false}"},
		{"Status eq ?", "", "Status", "{[Status] [] false}"},
		{"Placed gt ? and Status eq ? and Placed lt ?", "", "", "{[] [Status,Placed] true}"},
		{"Placed lt ? and Placed ge ?", "", "", "{[] [Placed] true}"},
		{"? gt Placed and ? le Placed", "", "Placed", "{[Placed] [] false}"},
		{"PartitionKey le ? and PartitionKey gt ? and Status eq ?", "", "", "{[] [Status] false}"},
		{"startswith(Name, ?) and Name gt ?", "", "", "{[] [Name] true}"},
		{"Timestamp gt ?", "", "", "{[] [Timestamp] true}"},
		{"Placed gt ? and Status eq ?", "", "Status", "{[Status] [Status,Placed] true}"},
		{"A eq ? and B eq ?", "", "B,A", "{[B,A] [] false}"},
		{"A eq ?", "", "A,B", "{[A,B] [] false}"},
		{"A eq ? and B eq ? and C eq ? and D eq ? and E eq ?", "", "", "{[] [A,B,C,D] false}"},
		{"A eq ? and B eq ? and C eq ? and D eq ?", "E", "", "{[] [A,B,C,E] false}"},
		{"startswith(Name, ?)", "", "", "{[] [Name] true}"},
		{"contains(Name, ?)", "", "", "{[] [] false}"},
		{"Status ne ?", "", "", "{[] [] false}"},
		{"not (Status eq ?)", "", "", "{[] [] false}"},
		{"A eq ? or A eq ?", "", "", "{[] [A] false}"},
		{"A eq ? or B eq ?", "", "", "{[] [A B] false}"},
		{"C ne ? and (A eq ? or B eq ?)", "", "A", "{[] [B] false}"},
		{"A eq ? or B ne ?", "", "", "{[] [] false}"},
		{"A eq ? or B eq ? or C eq ? or D eq ? or E eq ?", "", "", "{[] [] false}"},
		{"PartitionKey eq ?", "", "", "{[] [] false}"},
		{"PartitionKey eq ? and RowKey gt ?", "", "", "{[] [] false}"},
		{"PartitionKey eq ? and RowKey eq ? and (A eq ? or B eq ?) and C eq ?", "", "", "{[] [] false}"},
		{"RowKey eq ?", "", "", "{[] [RowKey] false}"},
		{"PartitionKey eq ? and Status eq ?", "", "", "{[] [Status] false}"},
		{"Total gt ? and PartitionKey eq ?", "", "", "{[] [PartitionKey,Total] true}"},
		{"", "Total", "", "{[] [Total] false}"},
		{"Total eq ?", "Total", "", "{[] [Total] false}"},
		{"Status eq ? and Placed gt ?", "Total", "Total", "{[Total] [Status,Total] false}"},
		{"Status eq ?", "Total", "Status,Total", "{[Status,Total] [] false}"},
		// The planner reads no more than MaxMerged values side by side.
		{strings.Repeat("A eq ? or ", MaxMerged) + "A eq ?", "Total", "", "{[] [Total] false}"},
		{strings.Repeat("N", entity.MaxNameLength+1) + " eq ?", "", "", "{[] [] false}"},
	} {
		f, err := ParseShape(c.shape, entity.Rules{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(f.Advise(entity.Rules{}, indexesNamed(strings.Fields(c.existing)), c.order)); got != c.want {
			t.Errorf("%q by %q with %q: got %s, want %s", c.shape, c.order, c.existing, got, c.want)
		}
	}
}

func TestAdviceKnowsThatATableIgnoresCase(t *testing.T) {
	rules := entity.Rules{IgnoreCase: true}
	f, err := ParseShape("partitionkey eq ? and status eq ?", rules)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(f.Advise(rules, indexesNamed([]string{"Status"}), "")); got != "{[Status] [] false}" {
		t.Error(got)
	}
}
