package tablecopy

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	stored "trestle/proto/entity"
)

const typeSuffix = "@odata.type"

type key struct{ Partition, Row string }

func (k key) String() string { return fmt.Sprintf("PartitionKey %q, RowKey %q", k.Partition, k.Row) }

// entity is a row, ready to be written.
type entity struct {
	key  key
	etag string
	// body is JSON with the keys and the properties, in the order in which they were read.
	body []byte
	// digest covers the same as body, in any order. It means nothing to another process.
	digest uint64
}

var digestSeed = maphash.MakeSeed()

// member is a name in a JSON object and its value, without quotes or escapes.
type member struct {
	name, text string
	kind       jsontext.Kind
	// flaw says why the text cannot be copied.
	flaw error
}

// pageReader reads the entities in the answer to a query. Azure's SDK is of no use here:
// it passes numbers through float64 and back, which makes the Double 5.0 the Int32 5.
type pageReader struct {
	decoder *jsontext.Decoder
	input   string

	// These are for one entity at a time.
	members []member
	types   map[string]string
	body    []byte
}

func newPageReader(input []byte) *pageReader {
	// Bad text is let through here so that it can be refused with the entity's keys.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(input), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return &pageReader{decoder: decoder, input: string(input), types: map[string]string{}}
}

func parseEntities(answer []byte) (entities []entity, err error) {
	r := newPageReader(answer)
	if err := r.findList(); err != nil {
		return nil, fmt.Errorf("the answer is not a list of entities: %w", err)
	}
	for r.decoder.PeekKind() != ']' {
		if err := r.readObject(); err != nil {
			return nil, fmt.Errorf("the answer is not a list of entities: %w", err)
		}
		e, err := r.entity()
		if err != nil {
			return nil, err
		}
		entities = append(entities, e)
	}
	return entities, nil
}

func (r *pageReader) findList() error {
	if err := r.expect('{'); err != nil {
		return err
	}
	for {
		name, err := r.readValue()
		if err != nil {
			return err
		}
		if name.text == "value" {
			return r.expect('[')
		}
		if err := r.decoder.SkipValue(); err != nil {
			return err
		}
	}
}

func (r *pageReader) expect(kind jsontext.Kind) error {
	token, err := r.decoder.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("want %v at byte %d", kind, r.decoder.InputOffset())
	}
	return err
}

func (r *pageReader) readValue() (member, error) {
	raw, err := r.decoder.ReadValue()
	if err != nil {
		return member{}, err
	}
	end := int(r.decoder.InputOffset())
	m := member{kind: raw.Kind(), text: r.input[end-len(raw) : end]}
	switch {
	case m.kind == '{' || m.kind == '[':
		m.flaw = errors.New("it is an object or an array")
	case m.kind != '"':
	case !strings.Contains(m.text, `\`):
		m.text = m.text[1 : len(m.text)-1]
	default:
		unquoted, err := jsontext.AppendUnquote(nil, raw)
		if m.text = string(unquoted); err != nil {
			m.flaw = errors.New("its text is not valid Unicode")
		}
	}
	return m, nil
}

// readObject fills members and types.
func (r *pageReader) readObject() error {
	r.members = r.members[:0]
	clear(r.types)
	if err := r.expect('{'); err != nil {
		return err
	}
	for r.decoder.PeekKind() != '}' {
		name, err := r.readValue()
		if err == nil {
			err = name.flaw
		}
		if err != nil {
			return err
		}
		m, err := r.readValue()
		if err != nil {
			return err
		}
		var annotates bool
		if m.name, annotates = strings.CutSuffix(name.text, typeSuffix); annotates {
			r.types[m.name] = m.text
		} else if m.kind != 'n' {
			r.members = append(r.members, m)
		}
	}
	return r.expect('}')
}

// text returns a copy, so that an entity doesn't keep its whole page in memory.
func (r *pageReader) text(name string) (text string, found bool) {
	if i := slices.IndexFunc(r.members, func(m member) bool { return m.name == name }); i >= 0 {
		return strings.Clone(r.members[i].text), r.members[i].kind == '"'
	}
	return "", false
}

func (r *pageReader) entity() (e entity, err error) {
	var hasPartition, hasRow bool
	e.key.Partition, hasPartition = r.text("PartitionKey")
	e.key.Row, hasRow = r.text("RowKey")
	e.etag, _ = r.text("odata.etag")
	if !hasPartition || !hasRow || e.etag == "" {
		return e, errors.New("the answer has an entity without its keys or its ETag")
	}
	r.body = append(r.body[:0], '{')
	var sum uint64
	for _, m := range r.members {
		if m.name == "Timestamp" || strings.HasPrefix(m.name, "odata.") {
			continue
		}
		start := len(r.body)
		if err := r.appendProperty(m); err != nil {
			return e, fmt.Errorf("%v: the property %q cannot be copied: %w", e.key, m.name, err)
		}
		sum += maphash.Bytes(digestSeed, r.body[start:])
	}
	r.body[len(r.body)-1] = '}'
	// Digests are added up in their turn. Hashing again keeps two entities that swap a property from cancelling out.
	e.body, e.digest = bytes.Clone(r.body), maphash.Comparable(digestSeed, sum)
	return e, nil
}

func (r *pageReader) typeOf(m member) string {
	if declared, ok := r.types[m.name]; ok {
		return declared
	}
	return impliedType(m.kind, m.text)
}

// appendProperty ends with a comma.
func (r *pageReader) appendProperty(m member) (err error) {
	if m.flaw != nil {
		return m.flaw
	}
	typeName := r.typeOf(m)
	if _, declared := r.types[m.name]; !declared && m.kind == '0' && stored.DoubleAltersDigits(m.text) {
		return fmt.Errorf("%s has no type, so it would be rounded to an Edm.Double: make it an Edm.Int64 in the source", m.text)
	}
	typ, known := valueTypes[typeName]
	if !known {
		return fmt.Errorf("its type, %.40q, is unknown", typeName)
	}
	if !typ.plain {
		if r.body, err = appendString(r.body, m.name+typeSuffix); err != nil {
			return err
		}
		r.body = append(append(append(r.body, `:"`...), typeName...), `",`...)
	}
	if r.body, err = appendString(r.body, m.name); err != nil {
		return err
	}
	if r.body, err = typ.appendJSON(append(r.body, ':'), m.text); err != nil {
		return fmt.Errorf("%.40q is not a valid %s", m.text, typeName)
	}
	r.body = append(r.body, ',')
	return nil
}

// property is a value as a person is shown it.
type property struct{ typeName, text string }

func (e entity) properties() map[string]property {
	r := newPageReader(e.body)
	if err := r.readObject(); err != nil {
		panic(fmt.Sprintf("the JSON made for %v is not valid: %v", e.key, err))
	}
	properties := map[string]property{}
	for _, m := range r.members {
		properties[m.name] = property{r.typeOf(m), m.text}
	}
	return properties
}
