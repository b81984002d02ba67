package transfer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"trestle/proto/entity"
	"trestle/server/internal/odata"
)

var errPartial = errors.New("the file ends with a marker for a next page, so it holds only a part of its table: give --allow-partial to import that part")

type jsonFile struct {
	*schema
	in     *input
	byLine bool
}

func (f jsonFile) rows() (rowReader, error) {
	text, err := f.in.open()
	hasKey := func(names []string) bool { return f.findKeys(names).at != [2]int{-1, -1} }
	return &jsonReader{schema: f.schema, scanner: jsonScanner{in: text, byLine: f.byLine, hasKey: hasKey}, annotations: map[string]string{}}, err
}

// jsonReader is one reading of a file.
type jsonReader struct {
	*schema
	scanner jsonScanner
	reader  odata.Reader

	// These hold one object. names and members correspond, and leave out nulls and annotations.
	names       []string
	members     []odata.Member
	annotations map[string]string
	hasNullKey  [2]bool
	// keyNames has each key's spelling in the first row that had it.
	keyNames [2]string
}

func (r *jsonReader) read(into *row) error {
	if err := r.scanner.scan(); err != nil {
		if errors.Is(err, io.EOF) && r.scanner.partial {
			if !r.AllowPartial {
				return errPartial
			}
			r.note("The file ends with a marker for a next page, so it holds only a part of its table.")
		}
		return err
	}
	into.reset(r.scanner.line)
	if err := r.decode(); err != nil {
		return err
	}
	fromAZ := r.dropETag()
	keys := r.findKeys(r.names)
	if err := r.keepKeyNames(&keys, fromAZ); err != nil {
		return err
	}
	if keys.timestamp >= 0 {
		r.annotateTimestamp(r.members[keys.timestamp])
	}
	if err := r.readKeys(into, keys, fromAZ); err != nil {
		return err
	}
	for i, name := range r.names {
		if r.isSystem(keys, i, name) {
			continue
		}
		if c := r.column(name); !c.ignored {
			if err := r.readProperty(into, c, r.members[i], fromAZ); err != nil {
				return badRow(into.line, name, err)
			}
		}
	}
	return nil
}

// keepKeyNames stops a row that lacks a key from using a member of a like name, as "_id" is for "id".
// Another case is another spelling, but other punctuation may be another member, so a file must keep to one.
func (r *jsonReader) keepKeyNames(keys *keyIndexes, fromAZ bool) error {
	// az spells the keys exactly, and leaves out one that is empty.
	isExact := fromAZ && keys.native && slices.Contains(r.names, timestamp)
	for i, wanted := range r.keyColumns() {
		at, line := keys.at[i], r.scanner.line
		if at < 0 && !r.hasNullKey[i] {
			continue
		}
		found := wanted
		switch {
		case at >= 0 && r.names[at] == wanted:
		case isExact || r.hasNullKey[i] || !strings.EqualFold(r.names[at], wanted) && (r.members[at].IsNested() || slices.Contains(r.Ignore, r.names[at])):
			keys.at[i] = -1
		default:
			found = r.names[at]
		}
		r.keyNames[i] = cmp.Or(r.keyNames[i], found)
		switch first := r.keyNames[i]; {
		case strings.EqualFold(found, first):
		case strings.EqualFold(found, wanted):
			return &RowError{line, "", fmt.Errorf("earlier rows have %.80q but no %.80q, so it is unclear which is the key: give every row the same one", first, wanted)}
		default:
			if keys.at[i] = slices.IndexFunc(r.names, func(name string) bool { return strings.EqualFold(name, first) }); keys.at[i] < 0 {
				return badRow(line, "", fmt.Errorf("there is no %.80q, which earlier rows have as their key", first))
			}
		}
	}
	return nil
}

func (r *jsonReader) decode() error {
	r.names, r.members = r.names[:0], r.members[:0]
	clear(r.annotations)
	r.hasNullKey = [2]bool{}
	return readObject(&r.reader, r.scanner.line, r.scanner.text, func(m odata.Member) error {
		switch owner, isType := cutSuffixFold(m.Name, odata.TypeSuffix); {
		case m.Kind == 'n':
			for i, key := range r.keyColumns() {
				r.hasNullKey[i] = r.hasNullKey[i] || strings.EqualFold(key, m.Name)
			}
		case strings.HasPrefix(strings.TrimPrefix(m.Name, "@"), odata.MetadataPrefix):
		case isType:
			r.annotations[owner] = m.Text
		default:
			r.names, r.members = append(r.names, m.Name), append(r.members, m)
		}
		return nil
	})
}

// readObject visits the members of an object that starts on a line.
func readObject(reader *odata.Reader, line int, text []byte, visit func(odata.Member) error) error {
	if !utf8.Valid(text) || bytes.HasPrefix(text, []byte("{\x00")) {
		return badRow(line, "", errEncoding)
	}
	reader.Reset(text)
	err := reader.ReadObject(visit)
	if errors.Is(err, odata.ErrTooManyMembers) {
		return badRow(line, "", err)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line += bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		member := syntax.JSONPointer
		for member.Parent() != "" {
			member = member.Parent()
		}
		return badRow(line, member.LastToken(), fmt.Errorf("the JSON is malformed: %w", syntax.Err))
	}
	return err
}

func isListOfObjects(m odata.Member) bool {
	return m.Kind == '[' && strings.HasPrefix(strings.TrimSpace(m.Text[1:]), "{")
}

// annotateTimestamp keeps a table's Timestamp a time when it is renamed, since OData gives it no annotation.
func (r *jsonReader) annotateTimestamp(m odata.Member) {
	if r.Rename[m.Name] == "" || r.annotations[m.Name] != "" {
		return
	}
	if _, err := (spelling{}).read(entity.TypeDateTime, m.Text); err == nil {
		r.annotations[m.Name] = entity.TypeDateTime.String()
	}
}

// dropETag reports whether the object had the ETag by which az's output is known. It drops other tools' too.
func (r *jsonReader) dropETag() (fromAZ bool) {
	i := slices.IndexFunc(r.names, isETagName)
	if i < 0 || r.annotations[r.names[i]] != "" || !isETag(r.members[i].Text) {
		return false
	}
	if fromAZ = r.names[i] == "etag"; fromAZ || !r.isExported() && r.dropsETag(r.column(r.names[i]), r.members[i].Text) {
		r.names, r.members = slices.Delete(r.names, i, i+1), slices.Delete(r.members, i, i+1)
	}
	return fromAZ
}

// isExported reports whether the object starts as an export's do. Those of older releases do not annotate a property called ETag.
func (r *jsonReader) isExported() bool {
	return len(r.names) > 3 && slices.Equal(r.names[:3], []string{partitionKey, rowKey, timestamp}) && strings.HasSuffix(r.members[2].Text, "Z")
}

func (r *jsonReader) readKeys(into *row, keys keyIndexes, fromAZ bool) error {
	// az leaves out a key that is empty.
	if err := keys.missing(r.schema); err != nil && (!fromAZ || !keys.native) {
		if i := slices.IndexFunc(r.members, isListOfObjects); i >= 0 {
			err = fmt.Errorf(`%w; if the entities are in the list %.80q, import that list alone`, err, r.names[i])
		}
		return badRow(into.line, "", err)
	}
	for i, at := range keys.at {
		switch {
		case i == 0 && r.Partition != nil:
			into.setKey(i, "", *r.Partition)
		case at < 0:
			into.setKey(i, "", "")
		case r.members[at].IsNested():
			return badRow(into.line, r.names[at], errors.New("a key must be text or a number"))
		default:
			into.setKey(i, r.names[at], r.members[at].Text)
		}
	}
	return nil
}

func (r *jsonReader) readProperty(into *row, c *column, m odata.Member, fromAZ bool) (err error) {
	if c.err != nil {
		return c.err
	}
	m, inner := unwrapTyped(m)
	if m.Kind == 'n' {
		return nil
	}
	annotation := cmp.Or(r.annotations[c.header], inner)
	typ := c.forced
	switch {
	case m.IsNested() && typ != entity.TypeString:
		return readNested(into, c, m, annotation)
	case m.IsNested() && r.scanner.wrappedNested && strings.Contains(m.Text, nonFinitePrefix):
		return errors.New("its JSON has a NaN or an Infinity, so it is not valid and can't be kept as text")
	case typ != 0:
	case annotation != "":
		typ, err = ParseType(annotation)
	default:
		if typ = impliedType(m); typ == 0 {
			return fmt.Errorf("no type of number keeps every digit of %.40s: give --type %q, or round it with --type %q", m.Text, c.header+"=String", c.header+"=Double")
		} else if fromAZ && typ == entity.TypeString {
			c.seeAZString(into.line, m.Text)
		}
	}
	if err != nil {
		return err
	}
	return into.add(c, typ, m.Text, c.spelling.of(m))
}

// readNested takes a list of bytes for a Binary, if that is the type that is asked for.
func readNested(into *row, c *column, m odata.Member, annotation string) error {
	stated, _ := ParseType(annotation) // Without one, it is 0.
	data, isBytes := listedBytes(m)
	advice := fmt.Sprintf("keep its JSON as text with --type %q", c.header+"=String")
	switch wanted := cmp.Or(c.forced, stated) == entity.TypeBinary; {
	case wanted && isBytes:
		into.put(c, entity.Binary(data))
		return nil
	case wanted:
		return fmt.Errorf("%.40s is neither base64 nor a list of numbers from 0 to 255, as a Binary must be", m.Text)
	case isBytes:
		advice += fmt.Sprintf(", or its bytes with --type %q", c.header+"=Binary")
	}
	return errors.New("entities are flat, but this is an object or a list: " + advice)
}

// unwrapTyped returns the value and the name of the type in az's form for a typed value, or else m as it is.
func unwrapTyped(m odata.Member) (_ odata.Member, typeName string) {
	if m.Kind != '{' {
		return m, ""
	}
	var typed struct {
		Type  string         `json:"edm_type"`
		Value jsontext.Value `json:"value"`
	}
	if json.Unmarshal([]byte(m.Text), &typed, json.RejectUnknownMembers(true)) != nil || typed.Type == "" || typed.Value == nil {
		return m, ""
	}
	m.Text, _ = odata.Unquote(string(typed.Value)) // The Reader has refused bad escapes.
	m.Kind = typed.Value.Kind()
	return m, typed.Type
}

// of returns the spelling of a member. JSON's own numbers have a point, whatever those in its strings have.
func (s spelling) of(m odata.Member) spelling {
	if m.Kind == '0' {
		s.decimal = '.'
	}
	return s
}

// impliedType differs from the protocol in making a long whole number an Int64, where the server would round or refuse it.
// It is 0 for a number whose digits no such type keeps.
func impliedType(m odata.Member) entity.Type {
	if m.Kind != '0' {
		return m.ImpliedType()
	}
	n, _ := readNumber(m.Text, '.') // A decoder has checked it.
	return n.narrowest()
}

func (c *column) seeAZString(line int, text string) {
	if c.hint == nil {
		c.hint = &guess{guid: true, orders: []DateOrder{DayFirst}}
	}
	c.hint.see(line, text)
}

// azNote points out strings that may have had another type. They may as well not, so they are left as they are.
func (c *column) azNote() string {
	if c.hint == nil || c.hint.values == 0 || c.hint.misfit.line != 0 {
		return ""
	}
	likely := entity.TypeDateTime
	if c.hint.guid {
		likely = entity.TypeGUID
	}
	return fmt.Sprintf("%q stays text, since az does not write its type; give --type %q if it was one.", c.header, c.header+"="+likely.Name())
}
