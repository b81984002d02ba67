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
		value, err := p.parseValue()
		if err != nil {
			return nil, fieldError{err, field{"value", p.Name}}
		}
		properties[i] = entity.Property{Name: p.Name, Value: value}
		// Only the name is left to be wrong.
		if err := (&entity.Entity{Properties: properties[i : i+1]}).Check(); err != nil {
			return nil, fieldError{err, field{"name", p.Name}}
		}
	}
	return properties, nil
}

// formats says how to write a value of each type.
var formats = map[entity.Type]string{
	entity.TypeString:         "any text",
	entity.TypeBoolean:        "true or false",
	entity.TypeInt32:          "a whole number from -2147483648 to 2147483647",
	entity.TypeInt64:          "a whole number from -9223372036854775808 to 9223372036854775807",
	entity.TypeDouble:         "a number like 1.5 or 2e-3",
	entity.TypeDateTime:       "a time like 2030-05-17T09:30:00Z",
	entity.TypeGUID:           "32 hex digits, like c9da6455-213d-42c9-9a79-3e9149a57833",
	entity.TypeBinary:         "base64, like AP8=",
	entity.TypeSingle:         "a number like 1.5 or 2e-3",
	entity.TypeDecimal:        "a number like 12.50",
	entity.TypeDateTimeOffset: "a time like 2030-05-17T09:30:00+02:00",
}

func (p property) parseValue() (value entity.Value, _ error) {
	typ, known := entity.ParseType("Edm." + p.Type)
	if !known {
		return value, errcode.New(errcode.InvalidInput, "The property %.80q has the unknown type %.40q.", p.Name, p.Type)
	}
	value, valid := typ.Parse(p.Value)
	if !valid {
		return value, errcode.New(errcode.InvalidInput, "The property %.80q has %.40q, which is not a valid %s. It takes %s.", p.Name, p.Value, p.Type, formats[typ])
	}
	// The page chooses a new property's type from its column, so a Double may not be what the user meant.
	if typ == entity.TypeDouble && entity.DoubleAltersDigits(p.Value) {
		return value, errcode.New(errcode.InvalidInput,
			"The property %.80q has %.40s, which a Double would round. Make it an Edm.Int64 to keep its digits, or end it with .0 to round it.", p.Name, p.Value)
	}
	return value, entity.Property{Name: p.Name, Value: value}.CheckValue()
}
