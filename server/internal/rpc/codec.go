package rpc

import (
	"errors"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"trestle/proto/errcode"
	"trestle/proto/tablepb"
)

// maxFields bounds the memory that decoding takes: a field of two bytes can become a struct of a hundred.
// The fullest valid write, 100 updates that each set 252 DateTimes and remove 252 properties, has about 152,000.
const maxFields = 160_000

// rawRequest is a request that has been received but not yet decoded.
type rawRequest []byte

// codec leaves a rawRequest as it came, and an answer as it is.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if a, ok := v.(*answer); ok {
		return a.buffers(), nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if raw, ok := v.(*rawRequest); ok {
		*raw = data.Materialize()
		return nil
	}
	return c.CodecV2.Unmarshal(data, v)
}

// table returns what tablepb.TableOf would, and decodes nothing else.
func (r rawRequest) table(m *method) (string, error) {
	if !tablepb.IsTransaction(m.fullName) {
		return tableIn(r, m.request)
	}
	list := m.request.Fields().Get(0)
	var tables []string
	err := eachValue(r, m.request, list, func(item []byte) error {
		if len(tables) == tablepb.MaxTransactionItems {
			return nil
		}
		table, err := tableIn(item, list.Message())
		tables = append(tables, table)
		return err
	})
	return tablepb.JoinTables(tables), err
}

func tableIn(data []byte, message protoreflect.MessageDescriptor) (string, error) {
	var table []byte
	err := eachValue(data, message, message.Fields().ByName("table"), func(value []byte) error {
		table = value
		return nil
	})
	return string(table), err
}

// eachValue visits the bytes of each occurrence of a field, which may be nil.
func eachValue(data []byte, message protoreflect.MessageDescriptor, field protoreflect.FieldDescriptor, visit func([]byte) error) error {
	for field != nil && len(data) > 0 {
		number, wireType, length := protowire.ConsumeField(data)
		if length < 0 {
			return notValid(message, protowire.ParseError(length))
		}
		if number == field.Number() && wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeBytes(data[tagLength:])
			if err := visit(value); err != nil {
				return err
			}
		}
		data = data[length:]
	}
	return nil
}

func notValid(message protoreflect.MessageDescriptor, cause error) error {
	return errcode.New(errcode.InvalidInput, "The request is not a valid %s: %v.", message.Name(), cause)
}

func (r rawRequest) decode(v any) error {
	descriptor := v.(proto.Message).ProtoReflect().Descriptor()
	if len(r) > maxFields {
		switch count, err := countFields(r, descriptor); {
		case err != nil:
			return notValid(descriptor, err)
		case count > maxFields:
			return errcode.New(errcode.InvalidInput, "The request has more than %d fields, which no valid one has.", maxFields)
		}
	}
	if err := v.(tablepb.Decodable).UnmarshalVT(r); err != nil {
		return notValid(descriptor, err)
	}
	return nil
}

// countFields counts the fields of an encoded message, nested ones included. It refuses whatever
// UnmarshalVT, which is laxer, might read another way, since fields could hide there.
func countFields(data []byte, message protoreflect.MessageDescriptor) (int, error) {
	count := 0
	for len(data) > 0 && count <= maxFields {
		number, wireType, tagLength := protowire.ConsumeTag(data)
		if tagLength < 0 {
			return 0, protowire.ParseError(tagLength)
		}
		if wireType == protowire.StartGroupType {
			return 0, errors.New("it has a group")
		}
		data = data[tagLength:]
		length := protowire.ConsumeFieldValue(number, wireType, data)
		if length < 0 {
			return 0, protowire.ParseError(length)
		}
		count++
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && wireType == protowire.BytesType {
			nested, _ := protowire.ConsumeBytes(data)
			within, err := countFields(nested, field.Message())
			if err != nil {
				return 0, err
			}
			count += within
		}
		data = data[length:]
	}
	return count, nil
}
