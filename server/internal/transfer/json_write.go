package transfer

import (
	"bufio"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/odata"
	"trestle/server/internal/sdkvalue"
)

// jsonLayout is what surrounds the objects.
type jsonLayout struct{ first, between, last, empty string }

var (
	jsonLines = jsonLayout{between: "\n", last: "\n"}
	jsonArray = jsonLayout{first: "[\n", between: ",\n", last: "\n]\n", empty: "[]\n"}
)

func writeJSON(out *bufio.Writer, entities Entities, layout jsonLayout) error {
	var line []byte
	before, after := layout.first, layout.empty
	for e, err := range entities {
		if err != nil {
			return err
		}
		if line, err = appendExported(append(line[:0], before...), &e); err != nil {
			return err
		}
		if _, err := out.Write(line); err != nil {
			return err
		}
		before, after = layout.between, layout.last
	}
	_, err := out.WriteString(after)
	return err
}

// AppendChangeJSON appends a change as one line of JSON, with its entities as an export has them.
func AppendChangeJSON(dst []byte, c client.Change) ([]byte, error) {
	d := odata.Document(dst).OpenChange(c.Cursor, entity.TicksOf(c.Time), string(c.Kind), c.PartitionKey, c.RowKey, c.Credential)
	d, err := appendExported(d.Name("old"), c.Old)
	if err != nil {
		return nil, err
	}
	d, err = appendExported(append(d, ',').Name("new"), c.New)
	return append(d, '}'), err
}

func appendExported(dst []byte, e *client.Entity) ([]byte, error) {
	if e == nil {
		return append(dst, "null"...), nil
	}
	exported := *e
	exported.ETag = "" // It says no more than the Timestamp does.
	return AppendJSON(dst, exported)
}

// AppendJSON appends an entity as one line of OData JSON, with its Timestamp and ETag if it has them.
func AppendJSON(dst []byte, e client.Entity) ([]byte, error) {
	d := odata.Document(append(dst, '{')).Text(partitionKey, e.PartitionKey).Text(rowKey, e.RowKey)
	if !e.Timestamp.IsZero() {
		d = d.Value(timestamp, entity.DateTime(entity.TicksOf(e.Timestamp)))
	}
	if e.ETag != "" {
		d = d.Text(odata.ETagName, string(e.ETag))
	}
	for _, p := range e.Properties {
		value, err := sdkvalue.Stored(p)
		if err != nil {
			return nil, err
		}
		// An annotation keeps a property called etag from being taken for the one that other tools add.
		if value.Type().Is(entity.Annotated) || isETagName(p.Name) {
			d = d.Annotation(p.Name, value.Type())
		}
		d = d.Value(p.Name, value)
	}
	return d.Close('}'), nil
}
