// Package tempfile makes temporary files that leave nothing readable on the disk.
package tempfile

import (
	"os"

	"trestle/partition/encryption"
)

// File is appended to, and read back. It is encrypted with a key that is only in memory.
type File struct {
	file   *os.File
	stream encryption.Stream
	size   int64
	buffer []byte
}

// Create makes one in dir, or in the system's temporary directory if that is "".
func Create(dir string) (*File, error) {
	file, err := os.CreateTemp(dir, ".trestle-*")
	if err != nil {
		return nil, err
	}
	// Where an open file can lose its name, not even kill -9 leaves it behind.
	_ = os.Remove(file.Name())
	return &File{file: file, stream: encryption.NewTemporaryStream()}, nil
}

func (f *File) Write(p []byte) (int, error) {
	f.buffer = append(f.buffer[:0], p...)
	f.stream.XOR(f.buffer, f.size)
	n, err := f.file.Write(f.buffer)
	f.size += int64(n)
	return n, err
}

func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	f.stream.XOR(p[:n], offset)
	return n, err
}

// Discard closes and removes the file.
func (f *File) Discard() {
	_ = f.file.Close() // Nothing in it is wanted.
	_ = os.Remove(f.file.Name())
}
