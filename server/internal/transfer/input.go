package transfer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// input can be read from its start many times, by one reader at a time.
type input struct {
	from     io.Reader
	format   Format
	encoding string
	tempDir  string
	// onlyText is set where the other formats would be refused.
	onlyText bool
	// rows is how many the present reading has passed.
	rows atomic.Int64

	// Of these two, a regular file has the first. Anything else is copied as it is read.
	section *io.SectionReader
	copied  *scratch
	// converted has a workbook's rows.
	converted *scratch
	// unpacking is the latest reading of a compressed file.
	unpacking *unpacker
}

// open starts a reading of text.
func (in *input) open() (*bufio.Reader, error) {
	decoder, err := namedDecoder(in.encoding)
	if err != nil {
		return nil, err
	}
	raw, err := in.start()
	if err != nil {
		return nil, err
	}
	in.rows.Store(0)
	if _, packed := in.format.split(); packed != nil {
		in.unpacking = &unpacker{compression: packed, packed: countingReader{from: raw}, rows: &in.rows}
		unpacked := bufio.NewReaderSize(in.unpacking, bufferBytes)
		// The reading meets any error again.
		if first, _ := unpacked.Peek(tarMarkAt + len(tarMarks[0])); isPacked(first) {
			return nil, errors.New("the file unpacks to an archive or another compressed file, not to text: unpack it first")
		}
		raw = unpacked
	}
	text, err := decode(raw, decoder)
	return bufio.NewReaderSize(text, bufferBytes), err
}

// whole is for a format that is read from its end.
func (in *input) whole() (*io.SectionReader, error) {
	raw, err := in.start()
	if err != nil {
		return nil, err
	}
	whole := in.section
	if whole == nil {
		if _, err := io.Copy(io.Discard, raw); err != nil {
			return nil, err
		}
		if whole, err = in.copied.since(0); err != nil {
			return nil, err
		}
	}
	if whole.Size() == 0 {
		return nil, errEmpty
	}
	return whole, nil
}

// signatures serve only to explain a file that is not what its name or --format says.
var signatures = []struct{ start, format, is, advice string }{
	{"\x1f\x8b\x08", ".gz", "compressed with gzip", "end its name or --format with .gz, as in csv.gz"},
	{"\x28\xb5\x2f\xfd", ".zst", "compressed with Zstandard", "end its name or --format with .zst, as in csv.zst"},
	{"PAR1\x15", "parquet", "Parquet", "give --format parquet"},
	{"PK\x03\x04", "xlsx", "a workbook or another ZIP archive", "give --format xlsx, or unpack it"},
	{"\xd0\xcf\x11\xe0", "xls", "a workbook that has a password, or is in the old .xls format", "save it as .xlsx with no password"},
}

const tarMarkAt = 257

var tarMarks = []string{"ustar\x0000", "ustar  \x00"}

func isPacked(first []byte) bool {
	for _, s := range signatures {
		if bytes.HasPrefix(first, []byte(s.start)) {
			return true
		}
	}
	return len(first) > tarMarkAt && slices.Contains(tarMarks, string(first[tarMarkAt:]))
}

// start returns the file's bytes, unless they are plainly of another format.
func (in *input) start() (io.Reader, error) {
	raw, err := in.rewind()
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(raw, bufferBytes)
	first, err := buffered.Peek(len("PAR1\x15"))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, s := range signatures {
		if bytes.HasPrefix(first, []byte(s.start)) && !strings.HasSuffix(string(in.format), s.format) {
			if in.onlyText {
				s.advice = "only plain text is taken here, so save it as that, or use trestle import"
			}
			return nil, fmt.Errorf("the file is %s: %s", s.is, s.advice)
		}
	}
	return buffered, nil
}

func (in *input) rewind() (io.Reader, error) {
	if in.section == nil && in.copied == nil {
		if err := in.prepare(); err != nil {
			return nil, err
		}
	}
	if in.section != nil {
		return io.NewSectionReader(in.section, 0, in.section.Size()), nil
	}
	seen, err := in.copied.since(0)
	return io.MultiReader(seen, io.TeeReader(in.from, in.copied)), err
}

func (in *input) prepare() (err error) {
	if file, ok := in.from.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			start, err := file.Seek(0, io.SeekCurrent)
			in.section = io.NewSectionReader(file, start, info.Size()-start)
			return err
		}
	}
	// A terminal can be read past its end, but a MultiReader cannot.
	in.from = io.MultiReader(in.from)
	in.copied, err = newScratch(in.tempDir)
	return err
}
