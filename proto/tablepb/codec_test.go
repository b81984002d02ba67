package tablepb

import "testing"

func BenchmarkMarshal40KiB(b *testing.B) {
	codec, message := Codec(), &Call{Request: make([]byte, 40<<10)}
	for b.Loop() {
		data, err := codec.Marshal(message)
		if err != nil {
			b.Fatal(err)
		}
		data.Free()
	}
}
