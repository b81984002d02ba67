package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/odata"
)

var (
	requiredFields = []string{"op", "table", "partition_key", "row_key"}
	stepFields     = slices.Concat(requiredFields, []string{"set", "add", "remove", "if", "if_match", "if_absent", "return"})
)

// stepKind is a value of "op". It takes some of the optional fields, and may need one out of a few of them.
type stepKind struct{ name, takes, needs string }

var stepKinds = []stepKind{
	{"insert", "set if return", ""},
	{"replace", "set if if_match return", "set"},
	{"merge", "set if if_match return", "set"},
	{"insert_or_replace", "set if return", "set"},
	{"insert_or_merge", "set if return", "set"},
	{"update", "set add remove if if_match if_absent return", "set add remove"},
	{"delete", "if if_match return", ""},
	{"check", "if if_match if_absent return", "if if_match if_absent"},
	{"get", "", ""},
}

// stepObject has an operation's members, by their usual names. Its methods keep the first fault that they find.
type stepObject struct {
	line   int
	fields map[string]odata.Member
	fault  error
}

func readStep(line int, text []byte) (Step, error) {
	o := &stepObject{line: line, fields: map[string]odata.Member{}}
	if err := readObject(new(odata.Reader), line, text, o.take); err != nil {
		return Step{}, err
	}
	kind := o.kind()
	step := Step{Line: line, Operation: o.operation(kind).In(o.text("table")), Gets: kind == "get", Returns: kind == "get" || o.has("return")}
	if o.has("if") {
		step.Operation = step.Operation.If(o.text("if"))
	}
	switch returns := strings.ToLower(o.text("return")); {
	case returns == "old" || step.Gets:
		step.Operation = step.Operation.ReturnOld()
	case returns == "new":
		step.Operation = step.Operation.ReturnNew()
	case step.Returns:
		o.failf(`"return" must be "old" or "new", not %.40q`, returns)
	}
	return step, o.fault
}

func (o *stepObject) failf(format string, args ...any) {
	if o.fault == nil {
		o.fault = &RowError{o.line, "", fmt.Errorf(format, args...)}
	}
}

func (o *stepObject) take(m odata.Member) error {
	switch i := findName(stepFields, m.Name); {
	case i < 0:
		o.failf("%.80q is not one of the fields %s", m.Name, strings.Join(stepFields, ", "))
	case o.has(stepFields[i]):
		o.failf("%q is given twice", stepFields[i])
	case m.Kind != 'n':
		o.fields[stepFields[i]] = m
	case strings.HasPrefix(stepFields[i], "if"):
		// A script that lost its ETag must not write regardless.
		o.failf("%q is null: give it a value, or leave it out", m.Name)
	}
	return nil
}

func (o *stepObject) has(field string) bool {
	_, has := o.fields[field]
	return has
}

// text takes a number for a key, as an import does.
func (o *stepObject) text(field string) string {
	m, has := o.fields[field]
	if has && m.Kind != '"' && (m.Kind != '0' || !strings.HasSuffix(field, "_key")) {
		o.failf("%q must be a string, not %.40s", field, m.Text)
	}
	return m.Text
}

// kind returns the usual name of "op", and checks the other fields against it.
func (o *stepObject) kind() string {
	for _, field := range requiredFields {
		if !o.has(field) {
			o.failf("the operation has no %q", field)
		}
	}
	var names []string
	for _, kind := range stepKinds {
		names = append(names, kind.name)
	}
	i := findName(names, o.text("op"))
	if i < 0 {
		o.failf("%.40q is not one of the operations %s", o.text("op"), strings.Join(names, ", "))
		return ""
	}
	kind := stepKinds[i]
	for _, field := range stepFields[len(requiredFields):] {
		if o.has(field) && !slices.Contains(strings.Fields(kind.takes), field) {
			o.failf("%q does not take %q", kind.name, field)
		}
	}
	if needs := strings.Fields(kind.needs); len(needs) > 0 && !slices.ContainsFunc(needs, o.has) {
		o.failf(`%q needs "%s"`, kind.name, strings.Join(needs, `" or "`))
	}
	return kind.name
}

func (o *stepObject) operation(kind string) client.Operation {
	e := client.Entity{PartitionKey: o.text("partition_key"), RowKey: o.text("row_key"), Properties: o.properties("set")}
	etag := client.AnyETag
	if o.has("if_match") {
		etag = client.ETag(o.text("if_match"))
	}
	operation := client.Check(e.PartitionKey, e.RowKey)
	switch kind {
	case "insert":
		return client.Insert(e)
	case "replace":
		return client.Replace(e, etag)
	case "merge":
		return client.Merge(e, etag)
	case "insert_or_replace":
		return client.InsertOrReplace(e)
	case "insert_or_merge":
		return client.InsertOrMerge(e)
	case "delete":
		return client.Delete(e.PartitionKey, e.RowKey, etag)
	case "update":
		operation = client.Patch(e.PartitionKey, e.RowKey).Remove(o.removed()...)
		for _, p := range e.Properties {
			operation = operation.Set(p.Name, p.Value)
		}
		for _, p := range o.properties("add") {
			operation = operation.Add(p.Name, p.Value)
		}
	}
	if o.has("if_match") {
		operation = operation.IfMatch(etag)
	}
	if absent, has := o.fields["if_absent"]; has && absent.Kind != 't' {
		o.failf(`"if_absent" can only be true; for an entity that must exist, give "if_match": "*"`)
	} else if has {
		operation = operation.IfAbsent()
	}
	return operation
}

func (o *stepObject) removed() (names []string) {
	switch m, has := o.fields["remove"]; {
	case m.Kind == '"':
		return []string{m.Text}
	case has && json.Unmarshal([]byte(m.Text), &names) != nil:
		o.failf(`"remove" must be a list of names, not %.40s`, m.Text)
	}
	return names
}

// properties takes a type from a name such as "Count:Int64", or in any way that an import does.
func (o *stepObject) properties(field string) (properties []client.Property) {
	object, has := o.fields[field]
	if has && object.Kind != '{' {
		o.failf("%q must be an object of names and values, not %.40s", field, object.Text)
	}
	if object.Kind != '{' {
		return nil
	}
	var members []odata.Member
	annotations := map[string]string{}
	err := readObject(new(odata.Reader), o.line, []byte(object.Text), func(m odata.Member) error {
		if owner, isType := cutSuffixFold(m.Name, odata.TypeSuffix); isType {
			annotations[owner] = m.Text
		} else {
			members = append(members, m)
		}
		return nil
	})
	o.fault = cmp.Or(o.fault, err)
	for _, m := range members {
		name, typeName, _ := strings.Cut(m.Name, ":")
		value, err := stepValue(m, field == "add", typeName, annotations[name])
		if err != nil {
			o.failf("the property %.80q: %w", name, err)
		}
		delete(annotations, name)
		properties = append(properties, client.Property{Name: name, Value: value})
	}
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		o.failf("the property %.80q has a type, but no value", name)
	}
	return properties
}

func stepValue(m odata.Member, adds bool, typeNames ...string) (any, error) {
	m, inner := unwrapTyped(m)
	var typ entity.Type
	for _, name := range slices.DeleteFunc(append(typeNames, inner), func(name string) bool { return name == "" }) {
		named, err := ParseType(name)
		if err != nil {
			return nil, err
		} else if typ != 0 && typ != named {
			return nil, fmt.Errorf("it has two types, %s and %s", typ.Name(), named.Name())
		}
		typ = named
	}
	switch {
	case m.Kind == 'n':
		return nil, errors.New(`null is no value: leave the property out, or have an update "remove" it`)
	case m.IsNested() && typ != entity.TypeString:
		return nil, fmt.Errorf("entities are flat, but this is an object or a list: keep its JSON as text by naming it %q", m.Name+":String")
	case typ != 0:
	case impliedType(m) == 0:
		return nil, fmt.Errorf("no Int64 or Double keeps every digit of %.40s: name it %q, or round it with %q", m.Text, m.Name+":Decimal", m.Name+":Double")
	case adds && impliedType(m) == entity.TypeInt32:
		// As with "trestle entity update", a new counter has room to grow.
		typ = entity.TypeInt64
	default:
		typ = impliedType(m)
	}
	return typedByHand.of(m).readForSDK(typ, m.Text)
}
