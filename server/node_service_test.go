package server

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

func TestReadRangeRefusesTheCatalogAndAnEmptySpan(t *testing.T) {
	for _, req := range []*clusterpb.ReadRangeRequest{{RangeId: keys.CatalogID, Keys: keys.AllEntities().Proto()}, {RangeId: 1}} {
		if err := (nodeService{}).ReadRange(req, nil); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%v: got %v", req, err)
		}
	}
}
