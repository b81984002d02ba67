package sdkvalue

import (
	"testing"

	"trestle/proto/entity"
)

// A type that lacks a sample, a text form or a conversion fails here.
func TestEveryTypeSurvivesItsTextAndTheSDK(t *testing.T) {
	samples := map[string]string{
		"String": "é", "Boolean": "true", "Int32": "-7", "Int64": "9007199254740993", "Double": "1e+20", "Single": "0.1",
		"DateTime": "2024-05-17T09:30:00.0000001Z", "DateTimeOffset": "2024-05-17T09:30:00-03:30",
		"Guid": "0f8fad5b-d9cb-469f-a165-70867728950e", "Binary": "AP8=", "Decimal": "-12.50",
	}
	for typ := range entity.Types {
		value, ok := typ.Parse(samples[typ.Name()])
		if !ok || value.Type() != typ {
			t.Fatalf("%v has no valid sample", typ)
		}
		e := Entity(&entity.Entity{Properties: []entity.Property{{Name: "X", Value: value}}})
		if back, err := Stored(e.Properties[0]); err != nil || back != value || string(back.AppendTo(nil)) != samples[typ.Name()] {
			t.Errorf("%v: %q came back as %v and %v", typ, samples[typ.Name()], back, err)
		}
	}
}
