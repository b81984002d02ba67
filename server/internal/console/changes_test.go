package console

import (
	"fmt"
	"strings"
	"testing"

	"trestle/proto/entity"
	"trestle/router"
	"trestle/test/must"
)

func TestASummaryHasOnlyWhatChangedAndIsBounded(t *testing.T) {
	text := func(name, value string) entity.Property {
		return entity.Property{Name: name, Value: entity.String(value)}
	}
	before := &entity.Entity{Properties: []entity.Property{text("Same", "x"), text("Type", "1"), text("Gone", "x")}}
	after := &entity.Entity{Properties: []entity.Property{text("Same", "x"), {Name: "Type", Value: entity.Int32(1)}, text("Long", strings.Repeat("é", 61))}}
	view := summarize([]router.Change{{Kind: entity.Updated, Old: before, New: after}})[0]
	must.Equal(t, view.Differences, []difference{
		{"Type", &property{"Type", "String", "1"}, &property{"Type", "Int32", "1"}},
		{"Long", nil, &property{"Long", "String", strings.Repeat("é", 60) + "…"}},
		{"Gone", &property{"Gone", "String", "x"}, nil},
	})
	for i := range 10 {
		after.Properties = append(after.Properties, text(fmt.Sprint("P", i), ""))
	}
	view = summarize([]router.Change{{Kind: entity.Inserted, New: after}})[0]
	must.Equal(t, []int{len(view.Differences), view.More}, []int{6, 7})
}
