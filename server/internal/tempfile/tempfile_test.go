package tempfile

import (
	"io"
	"strings"
	"testing"

	"trestle/test/must"
)

func TestOnlyItsMakerCanReadIt(t *testing.T) {
	file := must.Get(Create(t.TempDir()))
	defer file.Discard()
	part := []byte("a secret ")
	for range 5 {
		must.Get(file.Write(part))
	}
	content := func(from io.ReaderAt) string { return string(must.Get(io.ReadAll(io.NewSectionReader(from, 2, 100)))) }
	must.Equal(t, content(file), strings.Repeat("a secret ", 5)[2:])
	must.Equal(t, strings.Contains(content(file.file), "secret"), false)
}
