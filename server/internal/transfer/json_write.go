package transfer

import (
	"bufio"

	"github.com/go-json-experiment/json/jsontext"

	"trestle/client"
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
		e.ETag = "" // It says no more than the Timestamp does.
		if line, err = AppendJSON(append(line[:0], before...), e); err != nil {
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

// AppendJSON appends an entity as one line of OData JSON, with its Timestamp and ETag if it has them.
func AppendJSON(dst []byte, e client.Entity) ([]byte, error) {
	o := jsonObject{text: append(dst, '{')}
	o.add(partitionKey, e.PartitionKey, true)
	o.add(rowKey, e.RowKey, true)
	var room [64]byte
	if !e.Timestamp.IsZero() {
		o.add(timestamp, string(appendDateTime(room[:0], e.Timestamp)), true)
	}
	if e.ETag != "" {
		o.add("odata.etag", string(e.ETag), true)
	}
	for _, p := range e.Properties {
		t, err := typeOf(p)
		if err != nil {
			return nil, err
		}
		// An annotation keeps a property called etag from being taken for the one that az adds.
		if t.json.annotated || p.Name == azETag {
			o.add(p.Name+jsonTypeSuffix, "Edm."+t.name, true)
		}
		text := string(t.append(room[:0], p.Value))
		_, hasNoLiteral := nonFinite[text]
		o.add(p.Name, text, t.json.quoted || hasNoLiteral)
	}
	o.text[len(o.text)-1] = '}'
	return o.text, o.err
}

// jsonObject is an open object, with a comma after each member.
type jsonObject struct {
	text []byte
	err  error
}

func (o *jsonObject) add(name, value string, quoted bool) {
	o.quote(name)
	if o.text = append(o.text, ':'); quoted {
		o.quote(value)
	} else {
		o.text = append(o.text, value...)
	}
	o.text = append(o.text, ',')
}

func (o *jsonObject) quote(text string) {
	var err error
	if o.text, err = jsontext.AppendQuote(o.text, text); err != nil {
		o.err = err
	}
}
