package odata

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"trestle/proto/entity"
	"trestle/test/must"
)

func TestAPageIsStreamedInPiecesThatMakeOneDocument(t *testing.T) {
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprint(strings.Repeat("N", 200), i))
	}
	selection := must.Get(ParseSelect(strings.Join(names, ",")))
	for _, count := range []int{0, 1, 13, 14, 100} {
		var whole []byte
		ended := false
		_ = (&Encoder{Select: selection}).StreamEntities("T", make([]entity.Entity, count), func(piece []byte, last bool) error {
			if ended || cap(piece) > 2*PieceBytes {
				t.Errorf("%d entities: a piece takes %d bytes, and the last has come: %v", count, cap(piece), ended)
			}
			whole, ended = append(whole, piece...), last
			return nil
		})
		var page struct{ Value []map[string]any }
		if err := json.Unmarshal(whole, &page); err != nil || !ended || len(page.Value) != count {
			t.Errorf("%d entities became %d: %v", count, len(page.Value), err)
		}
	}
}
