package transfer

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"trestle/proto/entity"
)

// details has a row's values in the columns beside one, and nulls where there are none.
type details [len(detailSuffixes)]parquet.Value

// number takes floats too, which pandas makes of a column of integers with nulls.
func (d *details) number(which detail, otherwise int) int {
	switch v := d[which]; {
	case v.IsNull():
		return otherwise
	case v.Kind() == parquet.Double:
		return int(v.Double())
	default:
		return int(v.Int32())
	}
}

// valueDecoder returns a value in the type that is nearest to its column's. If that type cannot hold it, the result is
// its text as a String, which may still serve for a key or a --type, and the type that refused it.
type valueDecoder func(parquet.Value, *details) (value entity.Value, refusedBy entity.Type)

// decoderOf says why, if a column cannot be a property.
func decoderOf(typ parquet.Type, element *format.SchemaElement, hasOffset bool) (valueDecoder, error) {
	if _, is := element.LogicalType.Value.(*format.Float16Type); is {
		return nil, errors.New("no type of property is a FLOAT16")
	}
	var logical format.LogicalTypeValue
	if annotation := typ.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case *format.StringType, *format.EnumType, *format.JsonType:
		return plain(func(v parquet.Value) entity.Value { return entity.String(string(v.ByteArray())) }), nil
	case *format.UUIDType:
		return plain(func(v parquet.Value) entity.Value { return entity.GUID([16]byte(v.ByteArray())) }), nil
	case *format.IntType:
		if !logical.IsSigned && logical.BitWidth >= 32 {
			return decodeUnsigned, nil
		}
	case *format.DecimalType:
		return decimalDecoder(int(logical.Scale))
	case *format.DateType:
		return timeDecoder(false, func(v parquet.Value) time.Time { return time.Unix(int64(v.Int32())*secondsPerDay, 0) }), nil
	case *format.TimestampType:
		unit := logical.Unit.Value.Duration()
		return timeDecoder(hasOffset, func(v parquet.Value) time.Time { return timeSince1970(v, unit) }), nil
	case *format.TimeType:
		return clockDecoder(logical.Unit.Value.Duration()), nil
	}
	if typ.String() == "INTERVAL" {
		return nil, errors.New("no type of property is an INTERVAL")
	}
	return physicalDecoder(typ.Kind(), hasOffset), nil
}

func physicalDecoder(kind parquet.Kind, hasOffset bool) valueDecoder {
	switch kind {
	case parquet.Boolean:
		return plain(func(v parquet.Value) entity.Value { return entity.Boolean(v.Boolean()) })
	case parquet.Int32:
		return plain(func(v parquet.Value) entity.Value { return entity.Int32(v.Int32()) })
	case parquet.Int64:
		return plain(func(v parquet.Value) entity.Value { return entity.Int64(v.Int64()) })
	case parquet.Float:
		return plain(func(v parquet.Value) entity.Value { return entity.Single(v.Float()) })
	case parquet.Double:
		return plain(func(v parquet.Value) entity.Value { return entity.Double(v.Double()) })
	case parquet.Int96:
		return timeDecoder(hasOffset, int96Time)
	default:
		return plain(func(v parquet.Value) entity.Value { return entity.Binary(v.ByteArray()) })
	}
}

// plain is the decoder of a type that holds every value.
func plain(convert func(parquet.Value) entity.Value) valueDecoder {
	return func(v parquet.Value, _ *details) (entity.Value, entity.Type) { return convert(v), 0 }
}

func clockDecoder(unit time.Duration) valueDecoder {
	return plain(func(v parquet.Value) entity.Value { return entity.String(clockText(integerOf(v), unit)) })
}

func decodeUnsigned(v parquet.Value, _ *details) (entity.Value, entity.Type) {
	n := v.Uint64()
	if v.Kind() == parquet.Int32 {
		n = uint64(v.Uint32())
	}
	if n > math.MaxInt64 {
		return entity.String(strconv.FormatUint(n, 10)), entity.TypeInt64
	}
	return entity.Int64(int64(n)), 0
}

// Arrow's widest decimals have 76 digits in 32 bytes.
const mostDecimalPlaces, mostDecimalBytes = 76, 32

func decimalDecoder(scale int) (valueDecoder, error) {
	if scale < 0 || scale > mostDecimalPlaces {
		return nil, fmt.Errorf("no Decimal has a scale of %d", scale)
	}
	return func(v parquet.Value, beside *details) (entity.Value, entity.Type) {
		var digits string
		switch {
		case v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64:
			digits = strconv.FormatInt(integerOf(v), 10)
		case len(v.ByteArray()) > mostDecimalBytes:
			return entity.Binary(v.ByteArray()), entity.TypeDecimal
		default:
			digits = signedDigits(v.ByteArray())
		}
		text := placePoint(digits, scale, beside.number(scaleDetail, scale))
		if value, ok := entity.ParseDecimal(text); ok {
			return value, 0
		}
		return entity.String(text), entity.TypeDecimal
	}, nil
}

func integerOf(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

const (
	secondsPerDay = 24 * 60 * 60
	julianDay1970 = 2440588
)

func timeSince1970(v parquet.Value, unit time.Duration) time.Time {
	n, perSecond := integerOf(v), int64(time.Second/unit)
	return time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
}

// int96Time reads the timestamp of Spark, Hive and Impala: nanoseconds within a day, and then a Julian day.
func int96Time(v parquet.Value) time.Time {
	words := v.Int96()
	return time.Unix((int64(int32(words[2]))-julianDay1970)*secondsPerDay, int64(words[1])<<32|int64(words[0]))
}

func timeDecoder(hasOffset bool, convert func(parquet.Value) time.Time) valueDecoder {
	earliest, latest := entity.MinTicks.Time(), entity.MaxTicks.Time()
	return func(v parquet.Value, beside *details) (entity.Value, entity.Type) {
		t := convert(v).Add(time.Duration(beside.number(nanosDetail, 0))).UTC()
		if t.Before(earliest) || t.After(latest) || time.Duration(t.Nanosecond())%entity.Tick != 0 {
			return entity.String(t.Format(time.RFC3339Nano)), entity.TypeDateTime
		}
		if !hasOffset {
			return entity.DateTime(entity.TicksOf(t)), 0
		}
		t = t.In(time.FixedZone("", 60*beside.number(offsetDetail, 0)))
		if value, ok := entity.DateTimeOffset(t); ok {
			return value, 0
		}
		return entity.String(t.Format(time.RFC3339Nano)), entity.TypeDateTimeOffset
	}
}

// refusal says why a type cannot hold a value that a valueDecoder has returned.
func refusal(value entity.Value, by entity.Type, header string) error {
	why := "is out of the range of the type " + by.Name()
	if _, err := parseDateTime(value.Text(), ""); by.IsTime() && errors.Is(err, errTooFine) {
		why = errTooFine.Error()
	}
	return fmt.Errorf("%.50s %s: keep it as text with --type %q", value.AppendTo(nil), why, header+"=String")
}

// textFor returns a value as the text of a key, or of another type. Bytes are taken to be text, as older writers leave it.
func textFor(typ entity.Type, value entity.Value) (string, error) {
	switch from := value.Type(); {
	case from == entity.TypeBinary && typ == entity.TypeGUID && len(value.Text()) == 16:
		value = entity.GUID([16]byte(value.Bytes()))
	case from == entity.TypeString || from == entity.TypeBinary:
		if !utf8.ValidString(value.Text()) {
			return "", errNotUTF8
		}
		return value.Text(), nil
	case value.IsFiniteFloat() && (typ.IsWhole() || typ == entity.TypeDecimal):
		return strconv.FormatFloat(value.Float(), 'f', -1, from.Bits()), nil
	}
	return string(value.AppendTo(nil)), nil
}

var errNotUTF8 = errors.New("the value is not UTF-8 text")
