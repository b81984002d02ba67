package transfer

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// notText is never in UTF-8. Decoders write it for bad input, so that the row which has it is reported.
const notText = 0xff

var (
	littleUTF16 = utf16Decoder{order: binary.LittleEndian}
	bigUTF16    = utf16Decoder{order: binary.BigEndian}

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
		return strictDecoder{named.NewDecoder()}, nil
	}
}

// decode goes by a byte-order mark, or else uses the decoder.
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

// strictDecoder takes each U+FFFD of a decoder for bad input.
type strictDecoder struct{ transform.Transformer }

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	copy(dst, bytes.ReplaceAll(dst[:written], []byte("\ufffd"), []byte{notText, notText, notText}))
	return written, read, err
}

// utf16Decoder tells bad input from a U+FFFD that is in the text, which that of x/text cannot.
type utf16Decoder struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (d utf16Decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		if len(src)-read < 4 && !atEOF {
			return written, read, transform.ErrShortSrc
		}
		r, size, ok := d.next(src[read:])
		if read += size; ok {
			written += utf8.EncodeRune(dst[written:], r)
		} else {
			dst[written] = notText
			written++
		}
	}
	return written, read, nil
}

func (d utf16Decoder) next(src []byte) (r rune, size int, ok bool) {
	if len(src) < 2 {
		return 0, 1, false
	}
	if r = rune(d.order.Uint16(src)); !utf16.IsSurrogate(r) {
		return r, 2, true
	}
	if len(src) >= 4 {
		if r = utf16.DecodeRune(r, rune(d.order.Uint16(src[2:]))); r != utf8.RuneError {
			return r, 4, true
		}
	}
	return 0, 2, false
}
