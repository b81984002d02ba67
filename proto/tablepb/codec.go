package tablepb

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// Codec returns a gRPC codec that writes the same bytes as the default, but uses generated code in place of
// reflection for the messages that have it. That code doesn't check that strings are UTF-8.
func Codec() encoding.CodecV2 { return codec{encoding.GetCodecV2(protocodec.Name)} }

type codec struct{ encoding.CodecV2 }

// buffers has every size from 2 KiB to 4 MiB. A pool clears the whole of a buffer that it lends,
// and gRPC's own has nothing between 32 KiB and 1 MiB, which is where batches and Raft's appends lie.
var buffers = mem.NewTieredBufferPool(2<<10, 4<<10, 8<<10, 16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10, 1<<20, 2<<20, 4<<20)

// SocketBufferBytes is how much gRPC should read or write in one system call. With its default, those take a quarter of a page's time.
const SocketBufferBytes = 128 << 10

// Encodable is a message that can encode itself without reflection.
type Encodable interface {
	SizeVT() int
	MarshalVT() ([]byte, error)
	MarshalToSizedBufferVT([]byte) (int, error)
}

// Decodable is a message that can decode itself without reflection, and keeps no hold on the bytes.
type Decodable interface {
	UnmarshalVT([]byte) error
	Reset()
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(Encodable)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	size := message.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		data := make([]byte, size)
		_, err := message.MarshalToSizedBufferVT(data)
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	data := buffers.Get(size)
	_, err := message.MarshalToSizedBufferVT(*data)
	return mem.BufferSlice{mem.NewBuffer(data, buffers)}, err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(Decodable)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	whole := data.MaterializeToBuffer(buffers)
	defer whole.Free()
	// The generated code adds to a message, and a client may receive into one again after a failed try.
	message.Reset()
	return message.UnmarshalVT(whole.ReadOnlyData())
}
