package transfer

import (
	"bufio"
	"io"
	"os"
)

// input can be read from its start many times, by one reader at a time.
type input struct {
	from     io.Reader
	encoding string
	tempDir  string

	// Of these two, a regular file has the first. Anything else is copied as it is read.
	section *io.SectionReader
	copied  *scratch
}

func (in *input) open() (*bufio.Reader, error) {
	decoder, err := namedDecoder(in.encoding)
	if err != nil {
		return nil, err
	}
	raw, err := in.rewind()
	if err != nil {
		return nil, err
	}
	text, err := decode(raw, decoder)
	return bufio.NewReaderSize(text, bufferBytes), err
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
