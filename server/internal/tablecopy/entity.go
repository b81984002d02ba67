package tablecopy

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"unicode/utf8"

	stored "trestle/proto/entity"
	"trestle/server/internal/odata"
)

type key struct{ Partition, Row string }

func (k key) String() string { return fmt.Sprintf("PartitionKey %q, RowKey %q", k.Partition, k.Row) }

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.Partition, other.Partition), cmp.Compare(k.Row, other.Row))
}

// entity is a row, ready to be written.
type entity struct {
	key             key
	etag, timestamp string
	// body is JSON with the keys and the properties, in the order in which they were read.
	body []byte
	// digest covers the same as body, in any order. It means nothing to another process.
	digest uint64
	// action is what a mirror is about to do with it.
	action action
}

var digestSeed = maphash.MakeSeed()

var errNoKeys = errors.New("the answer has an entity without its keys or its ETag")

// pageReader reads the entities in the answer to a query. Azure's SDK is of no use here:
// it passes numbers through float64 and back, which makes the Double 5.0 the Int32 5.
type pageReader struct {
	odata.Reader

	// These hold one entity at a time.
	members []odata.Member
	types   map[string]string
	body    odata.Document
}

func newPageReader(input []byte) *pageReader {
	// The reader is lenient so that bad text can be refused with its entity's keys.
	r := &pageReader{Reader: odata.Reader{Lenient: true}, types: map[string]string{}}
	r.Reset(input)
	return r
}

func parseEntities(answer []byte) (entities []entity, err error) {
	r := newPageReader(answer)
	if err := r.OpenPage(); err != nil {
		return nil, fmt.Errorf("the answer is not a list of entities: %w", err)
	}
	for r.More() {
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

// readObject fills members and types.
func (r *pageReader) readObject() error {
	r.members = r.members[:0]
	clear(r.types)
	return r.ReadObject(func(m odata.Member) error {
		if owner, annotates := strings.CutSuffix(m.Name, odata.TypeSuffix); annotates {
			r.types[owner] = m.Text
		} else if m.Kind != 'n' {
			r.members = append(r.members, m)
		}
		return nil
	})
}

// text returns a copy, so that an entity doesn't keep its whole page in memory.
func (r *pageReader) text(name string) (text string, found bool) {
	if i := slices.IndexFunc(r.members, func(m odata.Member) bool { return m.Name == name }); i >= 0 {
		return strings.Clone(r.members[i].Text), r.members[i].Kind == '"'
	}
	return "", false
}

func (r *pageReader) entity() (e entity, err error) {
	var hasPartition, hasRow bool
	e.key.Partition, hasPartition = r.text(stored.PartitionKey)
	e.key.Row, hasRow = r.text(stored.RowKey)
	e.etag, _ = r.text(odata.ETagName)
	e.timestamp, _ = r.text(stored.Timestamp)
	if !hasPartition || !hasRow || e.etag == "" {
		return e, errNoKeys
	}
	r.body = append(r.body[:0], '{')
	var sum uint64
	for _, m := range r.members {
		if m.Name == stored.Timestamp || strings.HasPrefix(m.Name, odata.MetadataPrefix) {
			continue
		}
		start := len(r.body)
		if err := r.appendProperty(m); err != nil {
			return e, fmt.Errorf("%v: the property %q cannot be copied: %w", e.key, m.Name, err)
		}
		sum += maphash.Bytes(digestSeed, r.body[start:])
	}
	// Verification adds digests up. Hashing again keeps two entities that swap a property from cancelling out.
	e.body, e.digest = asciiCopy(r.body.Close('}')), maphash.Comparable(digestSeed, sum)
	return e, nil
}

func (r *pageReader) typeName(m odata.Member) (name string, declared bool) {
	if name, declared = r.types[m.Name]; !declared {
		name = m.ImpliedType().String()
	}
	return name, declared
}

func (r *pageReader) appendProperty(m odata.Member) error {
	typeName, declared := r.typeName(m)
	typ, ok := stored.ParseType(typeName)
	switch {
	case m.IsNested():
		return errors.New("it is an object or an array")
	case m.BadEscape || !utf8.ValidString(m.Name):
		return odata.ErrBadUnicode
	case !declared && m.Kind == '0' && stored.DoubleAltersDigits(m.Text):
		return fmt.Errorf("%s has no type, so it would be rounded to an Edm.Double: make it an Edm.Int64 in the source", m.Text)
	case !ok:
		return fmt.Errorf("its type, %.40q, is unknown", typeName)
	}
	if r.body, ok = appendCanonical(r.body, m.Name, typ, m.Text); !ok {
		return fmt.Errorf("%.40q is not a valid %v", m.Text, typ)
	}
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
		typeName, _ := r.typeName(m)
		properties[m.Name] = property{typeName, m.Text}
	}
	return properties
}
