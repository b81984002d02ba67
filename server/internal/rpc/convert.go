package rpc

import (
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/tablepb"
)

var opKinds = map[tablepb.Operation_Kind]entity.OpKind{
	tablepb.Operation_KIND_INSERT:            entity.Insert,
	tablepb.Operation_KIND_REPLACE:           entity.Replace,
	tablepb.Operation_KIND_MERGE:             entity.Merge,
	tablepb.Operation_KIND_INSERT_OR_REPLACE: entity.InsertOrReplace,
	tablepb.Operation_KIND_INSERT_OR_MERGE:   entity.InsertOrMerge,
	tablepb.Operation_KIND_DELETE:            entity.Delete,
	tablepb.Operation_KIND_UPDATE:            entity.Update,
	tablepb.Operation_KIND_CHECK:             entity.Check,
}

var opReturns = map[tablepb.Operation_Returns]entity.Returns{
	tablepb.Operation_RETURNS_OLD: entity.ReturnsOld,
	tablepb.Operation_RETURNS_NEW: entity.ReturnsNew,
}

func decodeOps(operations []*tablepb.Operation) ([]entity.Op, error) {
	ops := make([]entity.Op, len(operations))
	for i, operation := range operations {
		var err error
		if ops[i], err = decodeOp(operation); err != nil {
			return nil, errcode.From(err).At(i)
		}
	}
	return ops, nil
}

func decodeOp(operation *tablepb.Operation) (op entity.Op, err error) {
	kind, known := opKinds[operation.GetKind()]
	switch {
	case !known:
		return op, errcode.New(errcode.InvalidInput, "The operation's kind, %v, is not one that this server knows.", operation.GetKind())
	case operation.Entity == nil:
		return op, errcode.New(errcode.InvalidInput, "The operation has no entity.")
	case kind.NeedsEntity() && operation.IfMatch == "":
		return op, errcode.New(errcode.InvalidInput, "A replace, a merge or a delete needs an ETag to match, or * for any version.")
	}
	if operation.Returns != tablepb.Operation_RETURNS_UNSPECIFIED {
		if op.Returns, known = opReturns[operation.Returns]; !known {
			return op, errcode.New(errcode.InvalidInput, "What the operation returns, %v, is not something that this server knows.", operation.Returns)
		}
	}
	op.Kind, op.Condition, op.Remove = kind, operation.Condition, operation.Remove
	op.MustExist, op.MustNotExist = !kind.NeedsEntity() && operation.IfMatch != "", operation.IfAbsent
	op.Entity.PartitionKey, op.Entity.RowKey = operation.Entity.PartitionKey, operation.Entity.RowKey
	if operation.IfMatch != "" {
		if op.IfMatch, err = entity.ParseIfMatch(operation.IfMatch); err != nil {
			return op, err
		}
	}
	if op.Add, err = decodeProperties(operation.Add); err == nil && kind != entity.Delete && kind != entity.Check {
		op.Entity.Properties, err = decodeProperties(operation.Entity.Properties)
	}
	return op, err
}

func decodeProperties(encoded []*tablepb.Property) ([]entity.Property, error) {
	properties := make([]entity.Property, len(encoded))
	for i, property := range encoded {
		value, err := decodeValue(property)
		if err != nil {
			return nil, err
		}
		properties[i] = entity.Property{Name: property.Name, Value: value}
	}
	return properties, nil
}

func decodeValue(property *tablepb.Property) (none entity.Value, err error) {
	switch v := property.Value.(type) {
	case *tablepb.Property_StringValue:
		return entity.String(v.StringValue), nil
	case *tablepb.Property_BoolValue:
		return entity.Boolean(v.BoolValue), nil
	case *tablepb.Property_Int32Value:
		return entity.Int32(v.Int32Value), nil
	case *tablepb.Property_Int64Value:
		return entity.Int64(v.Int64Value), nil
	case *tablepb.Property_DoubleValue:
		return entity.Double(v.DoubleValue), nil
	case *tablepb.Property_DatetimeValue:
		// Far outside these years, ticks would overflow and could land on a valid time.
		if !v.DatetimeValue.IsValid() {
			return none, errcode.New(errcode.OutOfRangeInput, "The property %.255q must be a time in the years 1601 to 9999.", property.Name)
		}
		return entity.DateTime(entity.TicksOf(v.DatetimeValue.AsTime())), nil
	case *tablepb.Property_GuidValue:
		if len(v.GuidValue) != 16 {
			return none, errcode.New(errcode.InvalidInput, "The Guid %.255q has %d bytes; it needs 16.", property.Name, len(v.GuidValue))
		}
		return entity.GUID([16]byte(v.GuidValue)), nil
	case *tablepb.Property_BinaryValue:
		return entity.Binary(v.BinaryValue), nil
	case *tablepb.Property_SingleValue:
		return entity.Single(v.SingleValue), nil
	case *tablepb.Property_DecimalValue:
		if value, ok := entity.ParseDecimal(v.DecimalValue); ok {
			return value, nil
		}
		return none, errcode.New(errcode.InvalidInput,
			"The Decimal %.255q has %.60q; it needs up to %d digits and no exponent, as in -12.50.", property.Name, v.DecimalValue, entity.MaxDecimalDigits)
	case *tablepb.Property_DatetimeOffsetValue:
		if value, ok := entity.ParseDateTimeOffset(v.DatetimeOffsetValue); ok {
			return value, nil
		}
		return none, errcode.New(errcode.InvalidInput,
			"The DateTimeOffset %.255q has %.60q; it needs a time in the years 1601 to 9999 with an offset of at most 14 hours, as in 2024-05-17T09:30:00+02:00.",
			property.Name, v.DatetimeOffsetValue)
	default:
		return none, errcode.New(errcode.InvalidInput, "The property %.255q has no value.", property.Name)
	}
}
