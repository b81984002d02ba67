package console

import (
	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// property has its value as text, since a browser would round a large number.
type property struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Value string `json:"value"`
}

type entityView struct {
	PartitionKey string     `json:"partitionKey"`
	RowKey       string     `json:"rowKey"`
	Timestamp    string     `json:"timestamp"`
	ETag         string     `json:"etag"`
	Properties   []property `json:"properties"`
}

func viewEntity(e entity.Entity) entityView {
	view := entityView{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Timestamp: e.Timestamp.String(), ETag: e.Timestamp.ETag()}
	for _, p := range e.Properties {
		view.Properties = append(view.Properties, property{p.Name, p.Value.Type().Name(), string(p.Value.AppendTo(nil))})
	}
	return view
}

func parseProperties(given []property) ([]entity.Property, error) {
	properties := make([]entity.Property, len(given))
	for i, p := range given {
		typ, known := entity.ParseType("Edm." + p.Type)
		if !known {
			return nil, errcode.New(errcode.InvalidInput, "The property %.80q has the unknown type %.40q.", p.Name, p.Type)
		}
		value, valid := typ.Parse(p.Value)
		if !valid {
			return nil, errcode.New(errcode.InvalidInput, "The property %.80q has %.40q, which is not a valid %s.", p.Name, p.Value, p.Type)
		}
		// The page chooses a new property's type from its column, so a Double may not be what the user meant.
		if typ == entity.TypeDouble && entity.DoubleAltersDigits(p.Value) {
			return nil, errcode.New(errcode.InvalidInput,
				"The property %.80q has %.40s, which a Double would round. Make it an Edm.Int64 to keep its digits, or end it with .0 to round it.", p.Name, p.Value)
		}
		properties[i] = entity.Property{Name: p.Name, Value: value}
	}
	return properties, nil
}
