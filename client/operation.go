package client

import (
	"cmp"
	"slices"
	"strings"

	"trestle/proto/tablepb"
)

// Operation is one write or check within a batch or a transaction. Each of its methods returns a new one,
// so an operation can be kept and refined.
type Operation struct {
	kind     tablepb.Operation_Kind
	table    string
	entity   Entity
	ifMatch  ETag
	ifAbsent bool

	add        []Property
	remove     []string
	conditions []string
	returns    tablepb.Operation_Returns
	// mistake is the first that was made in building it.
	mistake error
}

// Insert is [Table.Insert] for a batch.
func Insert(e Entity) Operation { return Operation{kind: tablepb.Operation_KIND_INSERT, entity: e} }

// Replace is [Table.Replace] for a batch.
func Replace(e Entity, ifMatch ETag) Operation {
	return Operation{kind: tablepb.Operation_KIND_REPLACE, entity: e, ifMatch: ifMatch}
}

// Merge is [Table.Merge] for a batch.
func Merge(e Entity, ifMatch ETag) Operation {
	return Operation{kind: tablepb.Operation_KIND_MERGE, entity: e, ifMatch: ifMatch, mistake: e.checkMergeable()}
}

// InsertOrReplace is [Table.InsertOrReplace] for a batch.
func InsertOrReplace(e Entity) Operation {
	return Operation{kind: tablepb.Operation_KIND_INSERT_OR_REPLACE, entity: e}
}

// InsertOrMerge is [Table.InsertOrMerge] for a batch.
func InsertOrMerge(e Entity) Operation {
	return Operation{kind: tablepb.Operation_KIND_INSERT_OR_MERGE, entity: e, mistake: e.checkMergeable()}
}

// Delete is [Table.Delete] for a batch.
func Delete(partitionKey, rowKey string, ifMatch ETag) Operation {
	return Operation{kind: tablepb.Operation_KIND_DELETE, entity: Entity{PartitionKey: partitionKey, RowKey: rowKey}, ifMatch: ifMatch}
}

// Patch changes an entity on the server, with no read before it, and makes the entity if it is missing.
// It may name each property once, with [Operation.Set], [Operation.Add] or [Operation.Remove].
// However often the SDK has to send it, it happens at most once.
func Patch(partitionKey, rowKey string) Operation {
	return Operation{kind: tablepb.Operation_KIND_UPDATE, entity: Entity{PartitionKey: partitionKey, RowKey: rowKey}}
}

// PatchFrom is a [Patch] that gives an entity what a struct holds. As with [Typed.Update], a field that [Marshal]
// leaves out has its property removed, and a property that has no field stays.
func PatchFrom(value any) Operation {
	e, err := Marshal(value)
	return Operation{kind: tablepb.Operation_KIND_UPDATE, entity: e, remove: e.LeftOut, mistake: err}
}

// Check writes nothing, and fails its batch or transaction unless an entity is as expected. Give it [Operation.If],
// [Operation.Where], [Operation.IfMatch] or [Operation.IfAbsent]. With [Operation.ReturnOld] it reads the entity.
func Check(partitionKey, rowKey string) Operation {
	return Operation{kind: tablepb.Operation_KIND_CHECK, entity: Entity{PartitionKey: partitionKey, RowKey: rowKey}}
}

// In names the operation's table, as [Client.Transact] needs.
func (o Operation) In(table string) Operation {
	o.table = table
	return o
}

// Key names the operation's entity. Its Table is empty without [Operation.In].
func (o Operation) Key() TableKey { return TableKey{o.table, o.entity.PartitionKey, o.entity.RowKey} }

// Set has a [Patch] set a property.
func (o Operation) Set(name string, value any) Operation {
	o.entity.Properties = append(slices.Clip(o.entity.Properties), Property{name, value})
	return o.onlyPatch("Set")
}

// Add has a [Patch] add an int, int32, int64, float64 or [Decimal] to a property. The property keeps its type, and one
// that is missing takes that of the number. A whole number can be added to any of these, and the others only to their own type.
// It fails with [ErrOverflow] or [ErrTypeMismatch]. Those tell of the stored number, so a SAS needs the permission to read too.
func (o Operation) Add(name string, number any) Operation {
	o.add = append(slices.Clip(o.add), Property{name, number})
	return o.onlyPatch("Add")
}

// Remove has a [Patch] remove properties, if the entity has them.
func (o Operation) Remove(names ...string) Operation {
	o.remove = slices.Concat(o.remove, names)
	return o.onlyPatch("Remove")
}

// IfMatch has a [Patch] or a [Check] fail as [Table.Replace] does, unless the entity exists and has an ETag, which may be [AnyETag].
func (o Operation) IfMatch(etag ETag) Operation {
	if o.ifMatch = etag; etag == "" {
		return o.failed(invalid("InvalidInput", "The ETag to match is empty."))
	}
	return o.onlyPatchOrCheck("IfMatch")
}

// IfAbsent has a [Patch] or a [Check] fail with [ErrEntityExists] if the entity exists.
func (o Operation) IfAbsent() Operation {
	o.ifAbsent = true
	return o.onlyPatchOrCheck("IfAbsent")
}

// If has any operation fail with [ErrConditionFailed] unless the stored entity matches an OData filter.
// An entity that is missing has no properties, not even its keys. Conditions add up.
func (o Operation) If(filter string) Operation {
	if strings.TrimSpace(filter) == "" {
		return o.failed(invalid("InvalidInput", "The condition is blank."))
	}
	o.conditions = append(slices.Clip(o.conditions), filter)
	return o
}

// Where is [Operation.If] for filters that are built from values.
func (o Operation) Where(filters ...Filter) Operation {
	text, err := And(filters...).Text()
	return o.failed(err).If(text)
}

// ReturnOld has a [Result] give the entity as it was before the operation.
func (o Operation) ReturnOld() Operation {
	o.returns = tablepb.Operation_RETURNS_OLD
	return o
}

// ReturnNew has a [Result] give the entity as the operation left it.
func (o Operation) ReturnNew() Operation {
	o.returns = tablepb.Operation_RETURNS_NEW
	return o
}

func (o Operation) onlyPatch(method string) Operation {
	if o.kind != tablepb.Operation_KIND_UPDATE {
		return o.failed(invalid("InvalidInput", "Only a Patch takes %s.", method))
	}
	return o
}

func (o Operation) onlyPatchOrCheck(method string) Operation {
	if o.kind != tablepb.Operation_KIND_UPDATE && o.kind != tablepb.Operation_KIND_CHECK {
		return o.failed(invalid("InvalidInput", "Only a Patch or a Check takes %s.", method))
	}
	return o
}

func (o Operation) failed(err error) Operation {
	o.mistake = cmp.Or(o.mistake, err)
	return o
}

// condition joins the conditions, unless one could reach out of its parentheses and so undo another.
func (o Operation) condition() (string, *Error) {
	if len(o.conditions) <= 1 {
		return strings.Join(o.conditions, ""), nil
	}
	for _, condition := range o.conditions {
		if !isBalanced(condition) {
			return "", invalid("InvalidInput", "The condition %.80q has a parenthesis or a quote without its pair.", condition)
		}
	}
	return "(" + strings.Join(o.conditions, ") and (") + ")", nil
}

func isBalanced(filter string) bool {
	depth, quoted := 0, false
	for i := 0; i < len(filter) && depth >= 0; i++ {
		switch c := filter[i]; {
		case c == '\'':
			quoted = !quoted
		case c == '(' && !quoted:
			depth++
		case c == ')' && !quoted:
			depth--
		}
	}
	return depth == 0 && !quoted
}

// encodeFor refuses an operation that is meant for another table.
func (o Operation) encodeFor(table string) (*tablepb.Operation, *Error) {
	if o.table != "" && !strings.EqualFold(o.table, table) {
		return nil, invalid("InvalidInput", "The operation is for the table %.80q, not %.80q. Only a transaction can span tables.", o.table, table)
	}
	return o.encode()
}

func (o Operation) encode() (*tablepb.Operation, *Error) {
	if o.mistake != nil {
		return nil, asRefusal(o.mistake)
	}
	condition, err := o.condition()
	encoded := &tablepb.Operation{Kind: o.kind, IfMatch: string(o.ifMatch), IfAbsent: o.ifAbsent, Remove: o.remove, Condition: condition, Returns: o.returns}
	err = cmp.Or(err, checkText("ETag", encoded.IfMatch), checkText("property name", o.remove...), checkText("condition", encoded.Condition))
	if err == nil {
		encoded.Entity, err = encodeEntity(o.entity)
	}
	if err == nil && len(o.add) > 0 {
		encoded.Add, err = encodeProperties(o.add)
	}
	return encoded, err
}
