package client

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"
)

// Typed is a table whose entities are read and written as values of type T. See [Marshal] for the mapping.
// None of its writes removes or alters a property that T does not know. It is safe for concurrent use.
type Typed[T any] struct {
	table *Table
	kinds []kindOf
}

// kindOf is one of the structs that a Typed can hold.
type kindOf struct {
	*schema
	byPointer bool
}

// NewTyped returns a view of a table, or says why T cannot be mapped. T is a struct or a pointer to one.
// For a table with several kinds of entity, T may be an interface: then give a value of each kind.
func NewTyped[T any](table *Table, kinds ...T) (*Typed[T], error) {
	if len(kinds) == 0 {
		kinds = make([]T, 1)
	}
	t := &Typed[T]{table: table}
	for _, sample := range kinds {
		typ := reflect.TypeOf(sample)
		if typ == nil {
			return nil, mappingError("%v is an interface, so NewTyped needs a value of each kind", reflect.TypeFor[T]())
		}
		kind := kindOf{byPointer: typ.Kind() == reflect.Pointer}
		if kind.byPointer {
			typ = typ.Elem()
		}
		var err error
		if kind.schema, err = schemaOf(typ); err != nil {
			return nil, err
		}
		for _, other := range t.kinds {
			if kind.kind.Name == "" || kind.kind.Name != other.kind.Name || kind.kind == other.kind {
				return nil, mappingError(`%v and %v need tags such as "Kind=order", with one property and different kinds`, other.typ, typ)
			}
		}
		t.kinds = append(t.kinds, kind)
	}
	return t, nil
}

// Get returns an entity, or fails with [ErrEntityNotFound] or [ErrWrongKind].
func (t *Typed[T]) Get(ctx context.Context, partitionKey, rowKey string) (T, error) {
	return t.GetAsOf(ctx, time.Time{}, partitionKey, rowKey)
}

// GetAsOf is [Table.GetAsOf] for a T.
func (t *Typed[T]) GetAsOf(ctx context.Context, at time.Time, partitionKey, rowKey string) (value T, err error) {
	e, err := t.table.GetAsOf(ctx, at, partitionKey, rowKey)
	if err != nil {
		return value, err
	}
	return t.decode(e)
}

// Insert adds an entity, or fails with [ErrEntityExists].
func (t *Typed[T]) Insert(ctx context.Context, value T) (Version, error) {
	e, err := t.encode(value)
	if err != nil {
		return Version{}, err
	}
	return t.table.Insert(ctx, e)
}

// Save writes back a value that was read. It fails with [ErrETagMismatch] unless the entity still has the value's ETag.
func (t *Typed[T]) Save(ctx context.Context, value T) (Version, error) {
	e, err := t.encodeWithETag(value)
	if err != nil {
		return Version{}, err
	}
	return versionOf(t.table.Update(ctx, e.PartitionKey, e.RowKey, func(stored *Entity) error {
		if e.ETag != stored.ETag && e.ETag != AnyETag {
			return fmt.Errorf("%w: %s has changed since it was read", ErrETagMismatch, nameEntity(e.PartitionKey, e.RowKey))
		}
		return t.overlay(stored, e)
	}))
}

// Put stores a value whether or not its entity exists, and whatever its ETag.
func (t *Typed[T]) Put(ctx context.Context, value T) (Version, error) {
	e, err := t.encode(value)
	if err != nil {
		return Version{}, err
	}
	return versionOf(t.table.InsertOrUpdate(ctx, e.PartitionKey, e.RowKey, func(stored *Entity) error { return t.overlay(stored, e) }))
}

// Delete removes the entity of a value that was read. It has the same condition as [Typed.Save].
func (t *Typed[T]) Delete(ctx context.Context, value T) error {
	e, err := t.encodeWithETag(value)
	if err != nil {
		return err
	}
	return t.table.Delete(ctx, e.PartitionKey, e.RowKey, e.ETag)
}

// Update is [Table.Update] for a T.
func (t *Typed[T]) Update(ctx context.Context, partitionKey, rowKey string, change func(*T) error) (T, error) {
	return t.update(ctx, partitionKey, rowKey, false, change)
}

// InsertOrUpdate is [Table.InsertOrUpdate] for a T. A missing entity starts as the first kind, with only its keys set.
func (t *Typed[T]) InsertOrUpdate(ctx context.Context, partitionKey, rowKey string, change func(*T) error) (T, error) {
	return t.update(ctx, partitionKey, rowKey, true, change)
}

func (t *Typed[T]) update(ctx context.Context, partitionKey, rowKey string, mayInsert bool, change func(*T) error) (none T, err error) {
	written, err := t.table.update(ctx, partitionKey, rowKey, mayInsert, func(stored *Entity) error {
		if first := t.kinds[0].kind; stored.ETag == "" && first.Name != "" {
			stored.Set(first.Name, first.Value)
		}
		value, err := t.decode(*stored)
		if err != nil {
			return err
		}
		if err := change(&value); err != nil {
			return err
		}
		changed, err := t.encode(value)
		if err != nil {
			return err
		}
		return t.overlay(stored, changed)
	})
	if err != nil {
		return none, err
	}
	return t.decode(written)
}

// overlay makes stored hold what a value was encoded as. A property stays just as it is, type included,
// if T does not know it or the value has it unchanged.
func (t *Typed[T]) overlay(stored *Entity, after Entity) error {
	if stored.ETag == "" {
		*stored = after
		return nil
	}
	value, err := t.decode(*stored)
	if err != nil {
		return err
	}
	before, err := t.encode(value)
	if err != nil {
		return err
	}
	if name := t.kinds[0].kind.Name; name != "" && before.Get(name) != after.Get(name) {
		return fmt.Errorf("%w: %s has %s %q, not %q", ErrWrongKind, nameEntity(stored.PartitionKey, stored.RowKey), name, before.Get(name), after.Get(name))
	}
	stored.PartitionKey, stored.RowKey = after.PartitionKey, after.RowKey
	for _, p := range before.Properties {
		if after.index(p.Name) < 0 {
			stored.Remove(p.Name)
		}
	}
	for _, p := range after.Properties {
		if stored.index(p.Name) < 0 || !reflect.DeepEqual(p.Value, before.Get(p.Name)) {
			stored.Set(p.Name, p.Value)
		}
	}
	return nil
}

func versionOf(e Entity, err error) (Version, error) { return Version{e.Timestamp, e.ETag}, err }

func (t *Typed[T]) encode(value T) (Entity, error) {
	s, v, err := structOf(reflect.ValueOf(value))
	if err != nil {
		return Entity{}, err
	}
	if !slices.ContainsFunc(t.kinds, func(k kindOf) bool { return k.typ == s.typ }) {
		return Entity{}, fmt.Errorf("%w: NewTyped was given no %v", ErrWrongKind, s.typ)
	}
	return s.marshal(addressable(v))
}

func (t *Typed[T]) encodeWithETag(value T) (Entity, error) {
	e, err := t.encode(value)
	if err == nil && e.ETag == "" {
		err = invalid("InvalidInput", "The %T has no ETag. It needs a field of type client.ETag, and to have been read whole.", value)
	}
	return e, err
}

func (t *Typed[T]) decode(e Entity) (none T, err error) {
	i := slices.IndexFunc(t.kinds, func(k kindOf) bool { return k.isKindOf(e) })
	if i < 0 {
		name := t.kinds[0].kind.Name
		return none, fmt.Errorf("%w: %s has %s %#v, which is no %v",
			ErrWrongKind, nameEntity(e.PartitionKey, e.RowKey), name, e.Get(name), reflect.TypeFor[T]())
	}
	v := reflect.New(t.kinds[i].typ)
	if err := t.kinds[i].unmarshal(e, v.Elem()); err != nil {
		return none, err
	}
	if !t.kinds[i].byPointer {
		v = v.Elem()
	}
	return v.Interface().(T), nil
}
