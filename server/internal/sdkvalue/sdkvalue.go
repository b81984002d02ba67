// Package sdkvalue converts between the SDK's property values and the server's.
package sdkvalue

import (
	"fmt"
	"time"

	"trestle/client"
	"trestle/proto/entity"
)

// Entity returns e in the SDK's form, without an ETag. The result shares memory with e.
func Entity(e *entity.Entity) client.Entity {
	converted := client.Entity{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Properties: make([]client.Property, len(e.Properties))}
	if e.Timestamp != 0 { // An entity has none until it is stored.
		converted.Timestamp = e.Timestamp.Time()
	}
	for i, p := range e.Properties {
		converted.Properties[i] = client.Property{Name: p.Name, Value: Of(p.Value)}
	}
	return converted
}

// Of returns v as the value of a [client.Property].
func Of(v entity.Value) any {
	switch v.Type() {
	case entity.TypeString:
		return v.Text()
	case entity.TypeBoolean:
		return v.Bool()
	case entity.TypeInt32:
		return int32(v.Int())
	case entity.TypeInt64:
		return v.Int()
	case entity.TypeDouble:
		return v.Float()
	case entity.TypeDateTime:
		return v.Ticks().Time()
	case entity.TypeGUID:
		return client.GUID(v.Bytes())
	case entity.TypeBinary:
		return v.Bytes()
	case entity.TypeSingle:
		return float32(v.Float())
	case entity.TypeDecimal:
		d, _ := client.ParseDecimal(v.Text()) // The SDK has the server's rule.
		return d
	case entity.TypeDateTimeOffset:
		return client.DateTimeOffset{Time: v.OffsetTime()}
	}
	return v // Both the SDK and Stored refuse this, and name the property.
}

// Stored returns the value of a property that the SDK has read.
func Stored(p client.Property) (stored entity.Value, err error) {
	switch v := p.Value.(type) {
	case string:
		stored = entity.String(v)
	case bool:
		stored = entity.Boolean(v)
	case int32:
		stored = entity.Int32(v)
	case int64:
		stored = entity.Int64(v)
	case float64:
		stored = entity.Double(v)
	case time.Time:
		stored = entity.DateTime(entity.TicksOf(v))
	case client.GUID:
		stored = entity.GUID(v)
	case []byte:
		stored = entity.Binary(v)
	case float32:
		stored = entity.Single(v)
	case client.Decimal:
		stored, _ = entity.ParseDecimal(v.String())
	case client.DateTimeOffset:
		stored, _ = entity.DateTimeOffset(v.Time)
	}
	if stored.Type() == 0 {
		err = fmt.Errorf("the property %q has the type %T, which no format can hold", p.Name, p.Value)
	}
	return stored, err
}
