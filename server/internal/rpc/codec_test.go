package rpc

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"trestle/proto/tablepb"
)

const emptyOperation = "\x12\x00"

// UnmarshalVT skips or reads each of these, though none is valid.
var laxPrefixes = []string{"\x7b\x74", "\x78\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "\x92\x80\x80\x80\x80\x01\x00"}

func TestFieldsCannotHideBehindMalformedOnes(t *testing.T) {
	for _, prefix := range laxPrefixes {
		outer := []byte(prefix + strings.Repeat(emptyOperation, maxFields+1))
		inner := protowire.AppendString([]byte{0x12}, prefix+strings.Repeat("\x78\x00", maxFields+1))
		for depth, request := range []rawRequest{outer, inner} {
			if request.decode(&tablepb.WriteRequest{}) == nil {
				t.Errorf("%x at depth %d was decoded", prefix, depth)
			}
		}
	}
}

func decodedFields(message protoreflect.Message) (count int) {
	for field, value := range message.Range {
		switch {
		case field.Message() == nil || field.IsMap():
			count++
		case field.IsList():
			for i := range value.List().Len() {
				count += 1 + decodedFields(value.List().Get(i).Message())
			}
		default:
			count += 1 + decodedFields(value.Message())
		}
	}
	return count
}

func FuzzCountFields(f *testing.F) {
	for _, prefix := range slices.Concat(laxPrefixes, []string{""}) {
		f.Add([]byte(prefix + emptyOperation + emptyOperation))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		request := &tablepb.WriteRequest{}
		count, err := countFields(data, request.ProtoReflect().Descriptor())
		if err != nil || count > maxFields || request.UnmarshalVT(data) != nil {
			return
		}
		if decoded := decodedFields(request.ProtoReflect()); decoded > count {
			t.Fatalf("counted %d fields, but %d were decoded", count, decoded)
		}
	})
}
