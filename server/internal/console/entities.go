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
