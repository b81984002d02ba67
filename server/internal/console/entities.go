package console

import (
	"context"
	"slices"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

type entityArgs struct {
	inTable
	PartitionKey string `json:"partitionKey"`
	RowKey       string `json:"rowKey"`
}

// changeArgs names only what changes, so the other properties never pass through a browser's text fields.
type changeArgs struct {
	entityArgs
	ETag string `json:"etag"`
	// A property that is given a new value is in both.
	Remove []string   `json:"remove"`
	Add    []property `json:"add"`
}

func (c *console) get(ctx context.Context, r *request, args entityArgs) (any, error) {
	e, err := c.Router.Get(ctx, r.account, args.Table, args.PartitionKey, args.RowKey, nil)
	if err != nil {
		return nil, err
	}
	return viewEntity(e), nil
}

type comparison struct {
	// Stored is nil if there is no such entity.
	Stored *entityView `json:"stored"`
	// AlreadyMade is set if making the changes would alter nothing.
	AlreadyMade bool `json:"alreadyMade"`
}

// compare lets the page find out whether a write whose answer it lost was made.
// The page can't tell by itself, since one value has many spellings.
func (c *console) compare(ctx context.Context, r *request, args changeArgs) (any, error) {
	added, err := parseProperties(args.Add)
	if err != nil {
		return nil, err
	}
	stored, err := c.Router.Get(ctx, r.account, args.Table, args.PartitionKey, args.RowKey, nil)
	if errcode.Is(err, errcode.ResourceNotFound) {
		return comparison{}, nil
	} else if err != nil {
		return nil, err
	}
	isMissing := func(p entity.Property) bool {
		value, _ := stored.Lookup(p.Name)
		return value != p.Value
	}
	isLeft := func(p entity.Property) bool {
		return slices.Contains(args.Remove, p.Name) && !slices.ContainsFunc(added, func(a entity.Property) bool { return stored.Rules.SameName(a.Name, p.Name) })
	}
	view := viewEntity(stored)
	return comparison{&view, !slices.ContainsFunc(added, isMissing) && !slices.ContainsFunc(stored.Properties, isLeft)}, nil
}

func (c *console) insert(ctx context.Context, r *request, args changeArgs) (any, error) {
	return nil, c.write(ctx, r, args, entity.Op{Kind: entity.Insert})
}

func (c *console) edit(ctx context.Context, r *request, args changeArgs) (any, error) {
	version, err := args.version()
	if err != nil {
		return nil, err
	}
	stored, err := c.Router.Get(ctx, r.account, args.Table, args.PartitionKey, args.RowKey, nil)
	if err != nil {
		return nil, err
	}
	if len(args.Remove) > entity.MaxProperties {
		return nil, errcode.New(errcode.TooManyProperties, "An entity has at most %d properties to remove.", entity.MaxProperties)
	}
	stored.Properties = slices.DeleteFunc(stored.Properties, func(p entity.Property) bool {
		return slices.ContainsFunc(args.Remove, func(name string) bool { return stored.Rules.SameName(name, p.Name) })
	})
	if stored.Timestamp != *version {
		return nil, errcode.New(errcode.UpdateConditionNotSatisfied, "The entity has changed since it was read.")
	}
	return nil, c.write(ctx, r, args, entity.Op{Kind: entity.Replace, Entity: entity.Entity{Properties: stored.Properties}, IfMatch: version})
}

func (c *console) delete(ctx context.Context, r *request, args changeArgs) (any, error) {
	version, err := args.version()
	if err != nil {
		return nil, err
	}
	return nil, c.write(ctx, r, args, entity.Op{Kind: entity.Delete, IfMatch: version})
}

func (a changeArgs) version() (*entity.Ticks, error) {
	version, err := entity.ParseIfMatch(a.ETag)
	if err == nil && version == nil {
		err = errcode.New(errcode.InvalidInput, "A change needs the ETag of the version that it is for.")
	}
	return version, err
}

// write completes an operation with the keys and the added properties, and carries it out.
func (c *console) write(ctx context.Context, r *request, args changeArgs, op entity.Op) error {
	if err := entity.CheckKeys(args.PartitionKey, ""); err != nil {
		return fieldError{err, field{Part: "partitionKey"}}
	}
	if err := entity.CheckKeys("", args.RowKey); err != nil {
		return fieldError{err, field{Part: "rowKey"}}
	}
	added, err := parseProperties(args.Add)
	if err != nil {
		return err
	}
	op.Entity = entity.Entity{PartitionKey: args.PartitionKey, RowKey: args.RowKey, Properties: append(op.Entity.Properties, added...)}
	r.seen.Grant.LogChanges()
	_, err = c.Router.Write(ctx, r.account, args.Table, []entity.Op{op})
	return err
}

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

func viewEntity(e entity.Entity) entityView {
	view := entityView{PartitionKey: e.PartitionKey, RowKey: e.RowKey, Timestamp: e.Timestamp.String(), ETag: e.Timestamp.ETag()}
	for _, p := range e.Properties {
		view.Properties = append(view.Properties, property{p.Name, p.Value.Type().Name(), string(p.Value.AppendTo(nil))})
	}
	return view
}

func parseProperties(given []property) ([]entity.Property, error) {
	properties := make([]entity.Property, len(given))
	for i, p := range given {
		value, err := p.parseValue()
		if err != nil {
			return nil, fieldError{err, field{"value", p.Name}}
		}
		properties[i] = entity.Property{Name: p.Name, Value: value}
		// Only the name is left to be wrong.
		if err := (&entity.Entity{Properties: properties[i : i+1]}).Check(); err != nil {
			return nil, fieldError{err, field{"name", p.Name}}
		}
	}
	return properties, nil
}

// formats says how to write a value of each type.
var formats = map[entity.Type]string{
	entity.TypeString:         "any text",
	entity.TypeBoolean:        "true or false",
	entity.TypeInt32:          "a whole number from -2147483648 to 2147483647",
	entity.TypeInt64:          "a whole number from -9223372036854775808 to 9223372036854775807",
	entity.TypeDouble:         "a number like 1.5 or 2e-3",
	entity.TypeDateTime:       "a time like 2030-05-17T09:30:00Z",
	entity.TypeGUID:           "32 hex digits, like c9da6455-213d-42c9-9a79-3e9149a57833",
	entity.TypeBinary:         "base64, like AP8=",
	entity.TypeSingle:         "a number like 1.5 or 2e-3",
	entity.TypeDecimal:        "a number like 12.50",
	entity.TypeDateTimeOffset: "a time like 2030-05-17T09:30:00+02:00",
}

func (p property) parseValue() (value entity.Value, _ error) {
	typ, known := entity.ParseType("Edm." + p.Type)
	if !known {
		return value, errcode.New(errcode.InvalidInput, "The property %.80q has the unknown type %.40q.", p.Name, p.Type)
	}
	value, valid := typ.Parse(p.Value)
	if !valid {
		return value, errcode.New(errcode.InvalidInput, "The property %.80q has %.40q, which is not a valid %s. It takes %s.", p.Name, p.Value, p.Type, formats[typ])
	}
	// The page chooses a new property's type from its column, so a Double may not be what the user meant.
	if typ == entity.TypeDouble && entity.DoubleAltersDigits(p.Value) {
		return value, errcode.New(errcode.InvalidInput,
			"The property %.80q has %.40s, which a Double would round. Make it an Edm.Int64 to keep its digits, or end it with .0 to round it.", p.Name, p.Value)
	}
	return value, entity.Property{Name: p.Name, Value: value}.CheckValue()
}
