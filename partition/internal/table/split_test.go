package table_test

import (
	"testing"

	"trestle/partition/internal/table"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

func TestARangeWithANonVoterDoesNotSplit(t *testing.T) {
	joining := &clusterpb.Member{Replica: 2}
	parent := table.SeedState(&clusterpb.RangeDescriptor{
		Span: keys.AllEntities().Proto(), Members: []*clusterpb.Member{{Replica: 1, Voter: true}, joining},
	})
	for _, joining.Voter = range []bool{false, true} {
		if child := table.Split(parent, &clusterpb.Split{Key: keys.EvenSpans(2)[0].End, ChildId: 2}); (child != nil) != joining.Voter {
			t.Errorf("with the member %v, the child is %v", joining, child)
		}
	}
}
