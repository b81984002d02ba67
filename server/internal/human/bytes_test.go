package human

import "testing"

func TestBytes(t *testing.T) {
	for text, want := range map[string]struct {
		bytes int64
		shown string
	}{"32MiB": {32 << 20, "32MiB"}, "1536KiB": {1536 << 10, "1536KiB"}, "4096": {4096, "4KiB"}, "7B": {7, "7B"}, "2TiB": {2 << 40, "2TiB"}} {
		var size Bytes
		if err := size.Set(text); err != nil || int64(size) != want.bytes || size.String() != want.shown {
			t.Errorf("%s: got %d, shown as %s, and %v", text, size, &size, err)
		}
	}
	for _, text := range []string{"", "0", "-1MiB", "32MB", "1.5GiB", "MiB", "8388608TiB"} {
		if size := new(Bytes); size.Set(text) == nil {
			t.Errorf("%q was taken for %s", text, size)
		}
	}
}
