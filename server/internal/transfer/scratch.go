package transfer

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"trestle/server/internal/tempfile"
)

// scratch is a temporary file that is appended to, and read back.
type scratch struct {
	file   *tempfile.File
	buffer *bufio.Writer
	size   int64
}

// newScratch makes one in dir, or in the system's temporary directory if that is "".
func newScratch(dir string) (*scratch, error) {
	file, err := tempfile.Create(dir)
	if err != nil {
		return nil, fmt.Errorf("make a temporary file: %w", err)
	}
	return &scratch{file: file, buffer: bufio.NewWriterSize(file, bufferBytes)}, nil
}

const bufferBytes = 64 << 10

func (s *scratch) Write(data []byte) (int, error) {
	n, err := s.buffer.Write(data)
	s.size += int64(n)
	return n, err
}

// since returns what has been written from an offset up to now.
func (s *scratch) since(offset int64) (*io.SectionReader, error) {
	return io.NewSectionReader(s.file, offset, s.size-offset), s.buffer.Flush()
}

// discard closes and removes the file. It does nothing if s is nil.
func (s *scratch) discard() {
	if s != nil {
		s.file.Discard()
	}
}

// record is text, and a number or two about it.
type record struct {
	text    []byte
	numbers [2]int
}

func (s *scratch) put(r record) error {
	head := s.buffer.AvailableBuffer()
	for _, n := range [...]int{len(r.text), r.numbers[0], r.numbers[1]} {
		head = binary.AppendUvarint(head, uint64(n))
	}
	if _, err := s.Write(head); err != nil {
		return err
	}
	_, err := s.Write(r.text)
	return err
}

// read reuses r's memory for the next record that put wrote. After the last it returns io.EOF.
func (r *record) read(from *bufio.Reader) error {
	var length int
	for _, field := range [...]*int{&length, &r.numbers[0], &r.numbers[1]} {
		n, err := binary.ReadUvarint(from)
		if err != nil {
			return err
		}
		*field = int(n)
	}
	r.text = slices.Grow(r.text[:0], length)[:length]
	_, err := io.ReadFull(from, r.text)
	return err
}
