package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\ufeff"
	// x/text decodes bad input as the replacement character. notText has the same length, and is not UTF-8.
	replacement, notText = "\ufffd", "\xff\xff\xff"
)

var (
	// Decoders that ignore byte-order marks have no state, so these can be shared.
	littleUTF16 = strictDecoder{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder(), "\xfd\xff"}
	bigUTF16    = strictDecoder{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder(), "\xff\xfd"}

	markedDecoders = map[string]transform.Transformer{byteOrderMark: transform.Nop, "\xff\xfe": littleUTF16, "\xfe\xff": bigUTF16}
)

func namedDecoder(name string) (transform.Transformer, error) {
	named, err := htmlindex.Get(cmp.Or(name, "utf-8"))
	if err != nil {
		return nil, fmt.Errorf("--encoding %q is unknown: give a name such as windows-1252", name)
	}
	switch canonical, _ := htmlindex.Name(named); canonical { // It is from the same index.
	case "utf-8":
		return transform.Nop, nil
	case "utf-16le":
		return littleUTF16, nil
	case "utf-16be":
		return bigUTF16, nil
	default:
		return strictDecoder{Transformer: named.NewDecoder()}, nil
	}
}

// decode obeys a byte-order mark, or else uses the decoder. With unicode.BOMOverride, bad UTF-16 would go unreported.
func decode(raw io.Reader, decoder transform.Transformer) (io.Reader, error) {
	buffered := bufio.NewReader(raw)
	start, err := buffered.Peek(len(byteOrderMark))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for mark, marked := range markedDecoders {
		if bytes.HasPrefix(start, []byte(mark)) {
			_, _ = buffered.Discard(len(mark)) // It has been peeked at.
			return transform.NewReader(buffered, marked), nil
		}
	}
	return transform.NewReader(buffered, decoder), nil
}

// strictDecoder turns bad input into notText, so that the row which has it is reported.
type strictDecoder struct {
	transform.Transformer
	// spelled is the replacement character in UTF-16, where a file may really hold one. It is empty for other encodings.
	spelled string
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	for text, from := dst[:written], 0; ; {
		at := bytes.Index(text, []byte(replacement))
		if at < 0 {
			return written, read, err
		}
		end := at + len(replacement)
		if d.spelled != "" {
			// Decoding again, with room only up to this character, finds the end of its source.
			_, used, _ := d.Transformer.Transform(text[:end], src[from:], atEOF)
			from += used
		}
		if d.spelled == "" || from%2 == 1 || string(src[from-2:from]) != d.spelled {
			copy(text[at:], notText)
		}
		text = text[end:]
	}
}
