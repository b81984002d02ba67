package driver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"trestle/client"
)

const typeSuffix = "@odata.type"

func encodeJSON(e client.Entity) ([]byte, error) {
	members := map[string]any{"PartitionKey": e.PartitionKey, "RowKey": e.RowKey}
	for _, p := range e.Properties {
		value, edmType := p.Value, ""
		switch v := p.Value.(type) {
		case int64:
			value, edmType = strconv.FormatInt(v, 10), "Edm.Int64"
		case float64:
			value, edmType = jsonDouble(v), "Edm.Double"
		case float32:
			value, edmType = jsonDouble(float64(v)), "Edm.Single"
		case client.Decimal:
			edmType = "Edm.Decimal"
		case client.DateTimeOffset:
			edmType = "Edm.DateTimeOffset"
		case time.Time:
			value, edmType = v.Format(time.RFC3339Nano), "Edm.DateTime"
		case client.GUID:
			value, edmType = v.String(), "Edm.Guid"
		case []byte:
			edmType = "Edm.Binary"
		}
		members[p.Name] = value
		if edmType != "" {
			members[p.Name+typeSuffix] = edmType
		}
	}
	return json.Marshal(members)
}

func jsonDouble(f float64) any {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	default:
		return f
	}
}

// jsonEntity is an entity as a response has it.
type jsonEntity map[string]json.RawMessage

func (members jsonEntity) decode() (e client.Entity, err error) {
	system := map[string]any{"PartitionKey": &e.PartitionKey, "RowKey": &e.RowKey, "Timestamp": &e.Timestamp, "odata.etag": &e.ETag}
	for name, field := range system {
		if err := json.Unmarshal(members[name], field); err != nil {
			return e, fmt.Errorf("the entity's %s: %w", name, err)
		}
	}
	for name, raw := range members {
		if system[name] != nil || strings.Contains(name, "odata.") || string(raw) == "null" {
			continue
		}
		value, err := decodeValue(strings.Trim(string(members[name+typeSuffix]), `"`), raw)
		if err != nil {
			return e, fmt.Errorf("the property %s: %w", name, err)
		}
		e.Set(name, value)
	}
	return e, nil
}

func decodeValue(edmType string, raw []byte) (any, error) {
	unquoted := string(bytes.Trim(raw, `"`))
	switch {
	case edmType == "Edm.Int64":
		return strconv.ParseInt(unquoted, 10, 64)
	case edmType == "Edm.Double":
		return strconv.ParseFloat(unquoted, 64)
	case edmType == "Edm.Single":
		f, err := strconv.ParseFloat(unquoted, 32)
		return float32(f), err
	case edmType == "Edm.Decimal":
		return unmarshal[client.Decimal](raw)
	case edmType == "Edm.DateTimeOffset":
		return unmarshal[client.DateTimeOffset](raw)
	case edmType == "Edm.DateTime":
		return unmarshal[time.Time](raw)
	case edmType == "Edm.Guid":
		return client.ParseGUID(unquoted)
	case edmType == "Edm.Binary":
		return unmarshal[[]byte](raw)
	case edmType != "":
		return nil, fmt.Errorf("the annotation %s is not one that a server sends", edmType)
	case raw[0] == '"':
		return unmarshal[string](raw)
	case raw[0] == 't' || raw[0] == 'f':
		return unmarshal[bool](raw)
	case bytes.ContainsAny(raw, ".eE"):
		return unmarshal[float64](raw)
	default:
		return unmarshal[int32](raw)
	}
}

func unmarshal[T any](raw []byte) (value T, err error) {
	err = json.Unmarshal(raw, &value)
	return value, err
}
