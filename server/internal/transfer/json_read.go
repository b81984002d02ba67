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
)

const (
	jsonTypeSuffix = "@odata.type"
	// azETag is the member in which az and the JavaScript SDK put an entity's ETag.
	azETag = "etag"
	// maxMembers counts nulls and annotations too.
	maxMembers = 4096
)

var errPartial = errors.New("the file ends with a marker for a next page, so it holds only a part of its table: give --allow-partial to import that part")

type jsonFile struct {
	*schema
	in *input
}

func (f jsonFile) rows() (rowReader, error) {
	text, err := f.in.open()
	return &jsonReader{schema: f.schema, scanner: jsonScanner{in: text, byLine: f.Format == JSONLines}, annotations: map[string]string{}}, err
}

// jsonReader is one reading of a file.
type jsonReader struct {
	*schema
	scanner jsonScanner
	decoder jsontext.Decoder

	// These hold one object. names and members correspond, and leave out nulls and annotations.
	names       []string
	members     []member
	annotations map[string]string
}

// member has a string's text without its quotes, and any other value's as it was written.
type member struct {
	kind jsontext.Kind
	text string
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
	if keys.timestamp >= 0 {
		r.annotateTimestamp(r.names[keys.timestamp], r.members[keys.timestamp])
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

func (r *jsonReader) decode() error {
	r.names, r.members = r.names[:0], r.members[:0]
	clear(r.annotations)
	line, text := r.scanner.line, r.scanner.text
	if !utf8.Valid(text) {
		return badRow(line, "", errEncoding)
	}
	r.decoder.Reset(bytes.NewBuffer(text))
	_, err := r.decoder.ReadToken()
	for count := 0; err == nil && r.decoder.PeekKind() != '}'; count++ {
		if count == maxMembers {
			return badRow(line, "", fmt.Errorf("the object has more than %d members", maxMembers))
		}
		err = r.decodeMember()
	}
	if err == nil {
		_, err = r.decoder.ReadToken()
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line += bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		return badRow(line, syntax.JSONPointer.LastToken(), fmt.Errorf("the JSON is malformed: %w", syntax.Err))
	}
	return err
}

func (r *jsonReader) decodeMember() error {
	token, err := r.decoder.ReadToken()
	if err != nil {
		return err
	}
	name := token.String()
	value, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	m := newMember(value)
	owner, isType := cutSuffixFold(name, jsonTypeSuffix)
	switch {
	case m.kind == 'n' || strings.HasPrefix(strings.TrimPrefix(name, "@"), "odata."):
	case isType:
		r.annotations[owner] = m.text
	default:
		r.names, r.members = append(r.names, name), append(r.members, m)
	}
	return nil
}

func newMember(value jsontext.Value) member {
	m := member{kind: value.Kind()}
	if m.kind == '"' {
		var room [128]byte
		unquoted, _ := jsontext.AppendUnquote(room[:0], value) // A decoder has checked it.
		m.text = string(unquoted)
	} else {
		m.text = string(value)
	}
	return m
}

func (m member) isNested() bool { return m.kind == '{' || m.kind == '[' }

func (m member) isListOfObjects() bool {
	return m.kind == '[' && strings.HasPrefix(strings.TrimSpace(m.text[1:]), "{")
}

// annotateTimestamp keeps a table's Timestamp a time when it is renamed, since OData gives it no annotation.
func (r *jsonReader) annotateTimestamp(name string, m member) {
	if r.Rename[name] == "" || r.annotations[name] != "" {
		return
	}
	if _, err := typeDateTime.Parse(m.text); err == nil {
		r.annotations[name] = typeDateTime.String()
	}
}

// dropETag reports whether the object had the ETag by which az's output is known.
func (r *jsonReader) dropETag() bool {
	i := slices.Index(r.names, azETag)
	if i < 0 || r.annotations[azETag] != "" || !strings.HasPrefix(r.members[i].text, `W/"datetime'`) {
		return false
	}
	r.names, r.members = slices.Delete(r.names, i, i+1), slices.Delete(r.members, i, i+1)
	return true
}

func (r *jsonReader) readKeys(into *row, keys keyPlaces, fromAZ bool) error {
	// az leaves out a key that is empty.
	if err := keys.missing(r.schema); err != nil && (!fromAZ || !keys.native) {
		if i := slices.IndexFunc(r.members, member.isListOfObjects); i >= 0 {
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
		case r.members[at].isNested():
			return badRow(into.line, r.names[at], errors.New("a key must be text or a number"))
		default:
			into.setKey(i, r.names[at], r.members[at].text)
		}
	}
	return nil
}

func (r *jsonReader) readProperty(into *row, c *column, m member, fromAZ bool) (err error) {
	if c.err != nil {
		return c.err
	}
	annotation := r.annotations[c.header]
	if m.kind == '{' {
		var typed struct {
			Type  string         `json:"edm_type"`
			Value jsontext.Value `json:"value"`
		}
		if json.Unmarshal([]byte(m.text), &typed, json.RejectUnknownMembers(true)) == nil && typed.Type != "" && typed.Value != nil {
			if m, annotation = newMember(typed.Value), cmp.Or(annotation, typed.Type); m.kind == 'n' {
				return nil
			}
		}
	}
	typ := c.forced
	switch {
	case m.isNested() && typ != typeString:
		return fmt.Errorf("entities are flat, but this is an object or a list: keep its JSON as text with --type %q", c.header+"=String")
	case typ != nil:
	case annotation != "":
		typ, err = ParseType(annotation)
	default:
		if typ, err = impliedType(c, m); fromAZ && typ == typeString {
			c.seeAZString(into.line, m.text)
		}
	}
	if err != nil {
		return err
	}
	spelt := c.spelling
	if m.kind == '0' {
		spelt.decimal = '.' // Whatever --decimal says of the numbers in strings.
	}
	return into.add(c, typ, m.text, spelt)
}

func impliedType(c *column, m member) (*Type, error) {
	switch m.kind {
	case '"':
		return typeString, nil
	case 't', 'f':
		return typeBoolean, nil
	}
	n, _ := readNumber(m.text, '.') // A decoder has checked it.
	if typ := n.narrowest(); typ != nil {
		return typ, nil
	}
	return nil, fmt.Errorf("no type of number keeps every digit of %.40s: give --type %q, or round it with --type %q", m.text, c.header+"=String", c.header+"=Double")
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
	likely := typeDateTime
	if c.hint.guid {
		likely = typeGUID
	}
	return fmt.Sprintf("%q stays text, since az does not write its type; give --type %q if it was one.", c.header, c.header+"="+likely.name)
}
