package console

import (
	"fmt"
	"strings"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/server/internal/rest/odata"
	"trestle/server/internal/transfer"
)

const typePrefix = "Edm."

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

func viewEntity(e entity.Entity) (entityView, error) {
	view := entityView{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Timestamp: e.Timestamp.String(), ETag: e.Timestamp.ETag()}
	portable, err := portableEntity(e)
	if err != nil {
		return view, err
	}
	for i, p := range portable.Properties {
		text, err := transfer.Text(p)
		if err != nil {
			return view, err
		}
		view.Properties = append(view.Properties, property{p.Name, strings.TrimPrefix(e.Properties[i].Value.Type().String(), typePrefix), text})
	}
	return view, nil
}

func parseProperties(given []property) ([]entity.Property, error) {
	properties := make([]entity.Property, len(given))
	for i, p := range given {
		typ, known := entity.ParseType(typePrefix + p.Type)
		if !known {
			return nil, errcode.New(errcode.InvalidInput, "The property %.80q has the unknown type %.40q.", p.Name, p.Type)
		}
		value, valid := odata.ParseValue(typ, p.Value)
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

// portableEntity converts to the SDK's form, which the file formats take.
func portableEntity(e entity.Entity) (client.Entity, error) {
	portable := client.Entity{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Timestamp: e.Timestamp.Time()}
	for _, p := range e.Properties {
		value, err := portableValue(p.Value)
		if err != nil {
			return portable, err
		}
		portable.Properties = append(portable.Properties, client.Property{Name: p.Name, Value: value})
	}
	return portable, nil
}

func portableValue(v entity.Value) (any, error) {
	switch v.Type() {
	case entity.TypeString:
		return v.Text(), nil
	case entity.TypeBoolean:
		return v.Bool(), nil
	case entity.TypeInt32:
		return int32(v.Int()), nil
	case entity.TypeInt64:
		return v.Int(), nil
	case entity.TypeDouble:
		return v.Float(), nil
	case entity.TypeDateTime:
		return v.Ticks().Time(), nil
	case entity.TypeGUID:
		return client.GUID(v.Bytes()), nil
	case entity.TypeBinary:
		return v.Bytes(), nil
	case entity.TypeSingle:
		return float32(v.Float()), nil
	case entity.TypeDecimal:
		return client.ParseDecimal(v.Text())
	case entity.TypeDateTimeOffset:
		return client.DateTimeOffset{Time: v.OffsetTime()}, nil
	}
	return nil, fmt.Errorf("the console does not know the type %v", v.Type())
}
